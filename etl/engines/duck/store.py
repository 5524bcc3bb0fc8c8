"""Sorting events on disk with Arrow.

DuckDB's own partitioned copy, sort and Parquet writer handle every cell of a wide row. Here one
number stands for all the columns that repeat, which is several times faster.
"""

import tempfile
from base64 import b64encode
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.engines.duck.runs import ROW, Runs, take, whole
from etl.engines.duck.tally import Tally
from etl.engines.store import DESCRIBING, FATE, OWN, TALLIED, EventStore, Intake, with_descriptor
from etl.sql import one_of, union

if TYPE_CHECKING:
    from etl.engines.duck.engine import DuckDB

ROWS_PER_GROUP, LONG_ROWS_PER_BATCH = 245_760, 2048


class ArrowStore(EventStore):
    def __init__(self, engine: DuckDB) -> None:
        self._engine, self._folder = engine, Path(tempfile.mkdtemp(dir=engine.scratch))
        self._runs, self._entries = Runs(self._folder), 0
        self._noted: list[Path] = []

    def add(self, intakes: Sequence[Intake]) -> None:
        engine = self._engine
        for intake in intakes:
            number, fixed = len(self._noted), intake.fixed
            self._noted.append(self._folder / f"noted-{number}.parquet")
            tally = Tally([name for name in (*FATE, *intake.keys) if name not in fixed])
            fetched = f"SELECT COLUMNS(lambda c: NOT {one_of('c', fixed)}) FROM ({intake.query})"
            size = LONG_ROWS_PER_BATCH if intake.has_long_rows else None
            engine.stream(fetched, partial(self._take_in, tally), size)
            engine.load("counted", counted := tally.table())
            constants = "".join(f", {fixed[key]} AS {key}" for key in intake.keys if key in fixed)
            engine.table(
                f"tally_{number}",
                f"""SELECT {", ".join(TALLIED)}, rows, entry + {self._entries} AS entry
                    FROM ({intake.describe(f"(SELECT *{constants} FROM counted)")})""",
            )
            self._entries += len(counted)
        engine.view("tally", union(f"FROM tally_{n}" for n in range(len(self._noted))))
        engine.open_parquet("noted_entries", self._noted)
        engine.view("noted", "FROM noted_entries JOIN tally USING (entry)")

    def sizes(self) -> dict[int, int]:
        return self._runs.sizes()

    def write(self, files: Mapping[Path, range], schema: pa.Schema) -> None:
        described = self._engine.arrow(
            f"""SELECT {", ".join(DESCRIBING)}, descriptor, coalesce(place, 0) AS place
                FROM tally LEFT JOIN (SELECT entry, descriptor, place FROM {with_descriptor("tally")})
                    USING (entry)
                ORDER BY entry"""
        ).combine_chunks()
        with ThreadPoolExecutor(self._engine.threads) as pool:
            list(pool.map(partial(self._write, described, schema), files, files.values()))

    def _take_in(self, tally: Tally, batches: pa.RecordBatchReader) -> None:
        tally.begin(batches.schema)
        own = [name for name in OWN if name in batches.schema.names]
        with pq.ParquetWriter(self._noted[-1], ROW, write_statistics=False) as noted:
            for batch in filter(len, batches):
                entries = pa.array(tally.count(batch) + self._entries)
                rows = batch.select(own).append_column("entry", entries)
                if batch["noted"].true_count:
                    noted.write(whole([rows.filter(batch["noted"])]))
                self._runs.add(rows.append_column("bucket", batch["bucket"]))
        self._runs.flush()

    def _write(self, described: pa.Table, schema: pa.Schema, file: Path, buckets: range) -> None:
        table = schema.empty_table()
        if rows := self._runs.read(buckets):
            order = _in_order(rows, described["place"].to_numpy()[rows["entry"].to_numpy()])
            entries = take(rows["entry"], order).dictionary_encode()
            used = described.take(entries.dictionary)
            columns = [
                take(rows[name], order) if name in OWN else _spread(used[name], entries.indices)
                for name in schema.names
            ]
            table = pa.table(columns, schema.names)
        file.parent.mkdir(parents=True, exist_ok=True)
        options = {
            "use_dictionary": [c.name for c in table.schema if pa.types.is_dictionary(c.type)],
            "write_statistics": ["subject_id", "time"],
            "store_schema": False,
            "write_batch_size": 20_000,
        }
        with pq.ParquetWriter(file, table.schema, **options) as writer:
            writer.write_table(table, ROWS_PER_GROUP)
            writer.add_key_value_metadata({"ARROW:schema": b64encode(schema.serialize())})


def _spread(values: pa.ChunkedArray, indices: pa.Array) -> pa.Array:
    if values.null_count == len(values) or not pa.types.is_string(values.type):
        return take(values, indices)
    words = values.combine_chunks().dictionary_encode()
    spread = pc.take(words.indices, indices, boundscheck=False)
    return pa.DictionaryArray.from_arrays(spread, words.dictionary, safe=False)


def _in_order(events: pa.Table, places: np.ndarray) -> np.ndarray:
    """By subject, then time with nulls first, then place."""
    times = events["time"].cast(pa.int64()).fill_null(-(2**60)).to_numpy()
    by_time = np.argsort(4 * times + places)
    subjects = events["subject_id"].combine_chunks().dictionary_encode()
    rank = subjects.dictionary.to_numpy().argsort().argsort()[subjects.indices.to_numpy()]
    return by_time[np.sort(rank[by_time] << 32 | np.arange(len(rank))) & (2**32 - 1)]
