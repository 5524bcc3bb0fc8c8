"""Each person's risks, from their history up to a day."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from model.bundle import Bundle
from model.lives import NEVER
from pipelines import progress
from pipelines.outputs import STAYS, new_file
from pipelines.sampling import check_total
from pipelines.starts import Starts

SCHEMA = pa.schema(
    {"source_id": pa.string(), "token": pa.string(), "risk": pa.float32()}, {"notice": STAYS}
)


def write_risks(
    bundle: Bundle, starts: Starts, days: int, futures: int | None, seed: int, out: Path
) -> None:
    with (
        progress.step("risks") as update,
        new_file(out) as draft,
        pq.ParquetWriter(draft, SCHEMA, use_dictionary=["source_id", "token"]) as writer,
    ):
        for done, table in risk_tables(bundle, starts, days, futures, seed):
            writer.write_table(table)
            update(done / len(starts.lives), "")


def risk_tables(
    bundle: Bundle, starts: Starts, days: int, futures: int | None, seed: int
) -> Iterator[tuple[int, pa.Table]]:
    """How many people are done, and the risks of the latest. With `futures`, by simulation."""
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
