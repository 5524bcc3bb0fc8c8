"""Each person's risks, from their history up to a day."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from etl.duration import Duration
from model.bundle import Bundle
from model.lives import NEVER
from pipelines import progress
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.outputs import STAYS, check_file, new_file
from pipelines.questions import Asker, Question, answer
from pipelines.sampling import check_total
from pipelines.starts import Starts

if TYPE_CHECKING:
    from pipelines.configs import Prediction

SCHEMA = pa.schema(
    {"source_id": pa.string(), "token": pa.string(), "risk": pa.float32()}, {"notice": STAYS}
)
ASKED = SCHEMA.append(pa.field("seen", pa.bool_())).append(pa.field("nearest", pa.string()))
Tables = Iterator[tuple[int, pa.Table]]  # how many people are done, and the risks of the latest


def predict_site(
    build: Build, bundle: Bundle, asked: Prediction, out: Path
) -> tuple[dict[str, int], list[str]]:
    """Returns how many people were predicted or left out, and what a user should know."""
    at, text = build.day_or_end(asked.at), build.site.text
    days = (Duration.parse(asked.horizon).after(at) - at).days
    check_file(out, build.input_files())
    bundle.reach.check_horizon(days, "Choose a shorter horizon.")
    model = asked.text_model or (text.model if "model" in text.model_fields_set else None)
    questions = Asker(bundle, build.site.validation.all_groups, model).questions(asked.ask)
    starts = Starts.of_site(build, bundle, at)
    tables = risk_tables(bundle, starts, days, asked.futures, asked.seed, questions)
    _write(tables, len(starts.lives), ASKED if questions else SCHEMA, out)
    notes = [*map(str, questions)]
    if lacking := starts.lacking():
        notes.append(f"The bundle reads these, and nobody here has any: {', '.join(lacking)}.")
    return {row["left_out"] or "predicted": row["people"] for row in starts.attrition}, notes


def _write(tables: Tables, people: int, schema: pa.Schema, out: Path) -> None:
    with (
        progress.step("risks") as update,
        new_file(out) as draft,
        pq.ParquetWriter(draft, schema, use_dictionary=["source_id", "token", "nearest"]) as writer,
    ):
        for done, table in tables:
            writer.write_table(table)
            update(done / people, "")


def risk_tables(
    bundle: Bundle,
    starts: Starts,
    days: int,
    futures: int | None,
    seed: int,
    questions: list[Question],
) -> Tables:
    """Of the `questions`, else of every outcome. With `futures`, by simulation."""
    if questions and futures:
        raise InputError("What is asked for by `ask` cannot be simulated. Leave out `futures`.")
    if questions:
        return _answers(bundle, starts, days, questions)
    return _every_outcome(bundle, starts, days, futures, seed)


def _every_outcome(
    bundle: Bundle, starts: Starts, days: int, futures: int | None, seed: int
) -> Tables:
    from model.risk import PEOPLE_PER_BATCH, model_risks
    from model.sampling import simulated_risks

    vocabulary, network = bundle.vocabulary, bundle.network
    check_total(len(starts.age) * (futures or 0))
    tokens = pa.array(vocabulary.tokens)
    for people, lives in starts.lives.batches(PEOPLE_PER_BATCH):
        age = starts.age[people]
        if futures:
            risks = simulated_risks(network, lives, age, days, futures, seed << 32 | int(people[0]))
        else:
            risks = model_risks(network, lives, age, 0 * age, np.full(len(age), days))
        risks[vocabulary.impossible[lives.sex + 1]] = 0
        still_free = lives.onsets(possible_only=False) == NEVER
        person, outcome = np.nonzero(still_free & vocabulary.learnt)
        columns = [
            starts.source_ids.take(people[person]),
            tokens.take(outcome),
            risks[person, outcome],
        ]
        yield people[-1] + 1, pa.table(columns, schema=SCHEMA)


def _answers(bundle: Bundle, starts: Starts, days: int, questions: list[Question]) -> Tables:
    from model.risk import PEOPLE_PER_BATCH

    rows = [{"token": q.token, "seen": not q.nearest, "nearest": q.nearest} for q in questions]
    asked = pa.Table.from_pylist(rows, ASKED)
    had = np.column_stack([starts.have_had(question.codes) for question in questions])
    for people, lives in starts.lives.batches(PEOPLE_PER_BATCH):
        risks = answer(bundle, questions, lives, starts.age[people], days)
        person, question = np.nonzero(~had[people])
        columns = {name: asked[name].take(question) for name in ("token", "seen", "nearest")}
        columns |= {
            "source_id": starts.source_ids.take(people[person]),
            "risk": risks[person, question],
        }
        yield people[-1] + 1, pa.table(columns, schema=ASKED)
