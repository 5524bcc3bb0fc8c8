"""Sorting events on disk with Arrow, for the DuckDB engine.

DuckDB's own partitioned copy, sort and Parquet writer handle every cell of a wide row, most of
them NULL or one of a few words. Here such columns are dictionaries, which is several times faster.
"""

from base64 import b64encode
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

BYTES_PER_RUN = 48_000_000
ROWS_PER_GROUP = 245_760
MOSTLY_DISTINCT = ("text_value", "visit_id")
UNWRITTEN = 2**16 - 1  # the bucket of rows that have none
WORDS = pa.dictionary(pa.int32(), pa.string())


class Runs:
    """Rows in files, each of which is in order of `bucket`."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._folder, self._threads = folder, threads
        self._buckets: dict[Path, np.ndarray] = {}  # where each bucket starts, in each file

    @property
    def files(self) -> list[Path]:
        return list(self._buckets)

    def add(self, batches: Iterable[pa.RecordBatch]) -> None:
        with ThreadPoolExecutor(self._threads) as pool:
            waiting: deque[Future[None]] = deque()
            for rows in _runs(batches):
                self._buckets[file := self._folder / f"{len(self._buckets)}.arrow"] = np.zeros(0)
                waiting.append(pool.submit(self._spill, rows, file))
                if len(waiting) > self._threads:
                    waiting.popleft().result()
            for future in waiting:
                future.result()

    def write(self, files: Mapping[Path, range], schema: pa.Schema) -> None:
        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(lambda file: self._write(file, files[file], schema), files))

    def _spill(self, rows: pa.Table, file: Path) -> None:
        bucket = rows["bucket"].fill_null(UNWRITTEN).to_numpy().astype(np.uint16)
        order = np.argsort(bucket, kind="stable")
        columns = [_take(_compact(name, rows[name]), order) for name in rows.column_names]
        run = pa.record_batch(columns, rows.column_names)
        with pa.ipc.new_file(file, run.schema) as writer:
            writer.write(run)
        self._buckets[file] = np.append(0, np.bincount(bucket[bucket != UNWRITTEN]).cumsum())

    def _write(self, file: Path, buckets: range, schema: pa.Schema) -> None:
        pieces = []
        for run, starts in self._buckets.items():
            start, stop = starts.take([buckets.start, buckets.stop], mode="clip")
            if start < stop:
                rows = pa.ipc.open_file(pa.memory_map(str(run))).get_batch(0)
                pieces.append(rows.select([*schema.names, "place"])[start:stop])
        table = schema.empty_table()
        if pieces:
            table = pa.Table.from_batches(pieces)
            order = _in_order(table)
            table = pa.table([_take(table[name], order) for name in schema.names], schema.names)
        words = [column.name for column in table.schema if column.type == WORDS]
        file.parent.mkdir(parents=True, exist_ok=True)
        options = {
            "use_dictionary": words,
            "write_statistics": ["subject_id", "time"],
            "store_schema": False,
        }
        with pq.ParquetWriter(file, table.schema, **options) as writer:
            writer.write_table(table, ROWS_PER_GROUP)
            writer.add_key_value_metadata({"ARROW:schema": b64encode(schema.serialize())})


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(batch.get_total_buffer_size() for batch in held) > BYTES_PER_RUN:
            yield pa.Table.from_batches(held)
            held = []
    if held:
        yield pa.Table.from_batches(held)


def _compact(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_string(column.type) or name in MOSTLY_DISTINCT:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), WORDS)])
    return column.dictionary_encode()


def _take(column: pa.ChunkedArray, order: np.ndarray) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(column), column.type)
    return pc.take(column.combine_chunks(), order, boundscheck=False)


def _in_order(events: pa.Table) -> np.ndarray:
    """By subject, then time with nulls first, then `place`."""
    times = events["time"].cast(pa.int64()).fill_null(-(2**60)).to_numpy()
    by_time = np.argsort(4 * times + events["place"].to_numpy())
    subjects = events["subject_id"].combine_chunks().dictionary_encode()
    rank = subjects.dictionary.to_numpy().argsort().argsort()[subjects.indices.to_numpy()]
    return by_time[np.sort(rank[by_time] << 32 | np.arange(len(rank))) & (2**32 - 1)]
