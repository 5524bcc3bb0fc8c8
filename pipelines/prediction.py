"""Each person's risks, from their history up to a day."""

from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from etl.duration import Duration
from etl.scoring import under_observation
from etl.summary import Row
from model.bundle import Bundle
from model.lives import NEVER, Lives, first_ages
from pipelines import progress
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.outputs import check_file, new_file

SCHEMA = pa.schema({"source_id": pa.string(), "token": pa.string(), "risk": pa.float32()})


def predict(build: Build, bundle: Bundle, at: date, horizon: Duration, out: Path) -> list[Row]:
    """Writes the risks, and returns how many people were left out for each reason."""
    from model.risk import PEOPLE_PER_BATCH, model_risks

    check_file(out, build.extract_files())
    days = (horizon.after(at) - at).days
    bundle.reach.check_horizon(days, "Choose a shorter horizon.")
    with build.reading("tokens") as engine:
        _check_within_data(build, at)
        scored = under_observation(engine, at, (bundle.reach.youngest, bundle.reach.oldest))
    if not len(scored.people):
        raise InputError(
            f"Nobody of the bundle's ages is alive and followed at {build.site.name} on {at}."
        )

    vocabulary, age = bundle.vocabulary, scored.people["age"].to_numpy()
    lives, tokens = Lives.from_tables(vocabulary, scored.history), pa.array(vocabulary.tokens)
    source_ids = scored.people["source_id"].combine_chunks()
    with (
        progress.step(f"{build.site.name}: risks") as update,
        new_file(out) as draft,
        pq.ParquetWriter(draft, SCHEMA, use_dictionary=["source_id", "token"]) as writer,
    ):
        for people, batch in lives.batches(PEOPLE_PER_BATCH):
            start = np.zeros(len(people))
            risks = model_risks(bundle.network, batch, age[people], start, start + days)
            risks[vocabulary.impossible[batch.sex + 1]] = 0
            still_free = first_ages(batch.history, risks.shape[1]) == NEVER
            person, outcome = np.nonzero(still_free & vocabulary.learnt)
            columns = [
                source_ids.take(people[person]),
                tokens.take(outcome),
                risks[person, outcome],
            ]
            writer.write_table(pa.table(columns, schema=SCHEMA))
            update((people[-1] + 1) / len(lives), "")
    return scored.attrition


def _check_within_data(build: Build, at: date) -> None:
    """A month that is not yet complete will do: only its past is needed."""
    last = build["tokens"].summary.facts["last_diagnosis_month"]
    if at > (end := build.site.cohort.data_end or date.fromisoformat(last)):
        raise InputError(
            f"The data of {build.site.name} end on {end}, so nobody is under observation on {at}."
            " Choose an earlier day, or set data_end under [cohort] if they are complete until then."
        )
