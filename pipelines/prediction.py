"""Each person's risks, from their history up to a day."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from model.bundle import Bundle
from model.lives import NEVER
from pipelines import progress
from pipelines.errors import InputError
from pipelines.outputs import STAYS, new_file
from pipelines.questions import Question, answer
from pipelines.sampling import check_total
from pipelines.starts import Starts

SCHEMA = pa.schema(
    {"source_id": pa.string(), "token": pa.string(), "risk": pa.float32()}, {"notice": STAYS}
)
ASKED = SCHEMA.append(pa.field("seen", pa.bool_())).append(pa.field("nearest", pa.string()))
Tables = Iterator[tuple[int, pa.Table]]  # how many people are done, and the risks of the latest


def write_risks(
    bundle: Bundle,
    starts: Starts,
    days: int,
    futures: int | None,
    seed: int,
    questions: list[Question],
    out: Path,
) -> None:
    schema, repeated = ASKED if questions else SCHEMA, ["source_id", "token", "nearest"]
    with (
        progress.step("risks") as update,
        new_file(out) as draft,
        pq.ParquetWriter(draft, schema, use_dictionary=repeated) as writer,
    ):
        for done, table in risk_tables(bundle, starts, days, futures, seed, questions):
            writer.write_table(table)
            update(done / len(starts.lives), "")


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
