"""Sorting events with Spark."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from etl.engines.store import (
    OWN,
    TALLIED,
    TEXT_BYTES_PER_EVENT,
    EventStore,
    Intake,
    with_descriptor,
)
from etl.sql import union

if TYPE_CHECKING:
    from etl.engines.spark.engine import Spark


class SparkStore(EventStore):
    def __init__(self, engine: Spark) -> None:
        self._engine = engine
        self._tables: list[str] = []

    def add(self, intakes: Sequence[Intake]) -> None:
        engine, tallied = self._engine, ", ".join(TALLIED)
        self._tables.append(f"staged_{len(self._tables)}")
        columns = f"{', '.join(OWN)}, {tallied}, bucket, noted"
        described = (intake.describe(f"({intake.query})") for intake in intakes)
        engine.table(self._tables[-1], union(f"SELECT {columns} FROM ({d})" for d in described))
        engine.view("staged", union(f"SELECT * FROM {table}" for table in self._tables))
        engine.view("tally", f"SELECT {tallied}, count(*) AS rows FROM staged GROUP BY {tallied}")
        engine.view("noted", "SELECT * FROM staged WHERE noted")

    def sizes(self) -> dict[int, int]:
        rows = self._engine.rows(
            f"""SELECT bucket,
                    count(*) + coalesce(sum(bit_length(text_value)), 0) // {8 * TEXT_BYTES_PER_EVENT} AS size
                FROM staged WHERE bucket IS NOT NULL GROUP BY bucket"""
        )
        return {row["bucket"]: row["size"] for row in rows}

    def write(self, files: Mapping[Path, range], schema: pa.Schema) -> None:
        pairs = [(bucket, shard) for shard, own in enumerate(files.values()) for bucket in own]
        columns = [pa.array([pair[i] for pair in pairs], pa.int32()) for i in (0, 1)]
        self._engine.load("shards", pa.table(columns, ["bucket", "shard"]))
        self._engine.write_shards(
            f"SELECT * FROM {with_descriptor('staged')} JOIN shards USING (bucket)",
            ["subject_id", "time", "place"],
            list(files),
            schema,
        )
