"""Rows on disk, from which any range of buckets can be read."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.engines.store import TEXT_BYTES_PER_EVENT

# Every shard reads a piece of every run, so runs grow with their number.
BYTES_PER_RUN, MOST_BYTES_PER_RUN = 16_000_000, 250_000_000
NO_BUCKET = 2**16 - 1
ROW = pa.schema(
    {
        "subject_id": pa.int64(),
        "time": pa.timestamp("us"),
        "end_time": pa.timestamp("us"),
        "numeric_value": pa.float32(),
        "text_value": pa.string(),
        "visit_id": pa.string(),
        "entry": pa.int32(),
    }
)


class Runs:
    """Each file is in order of `bucket`, and leaves out the rows that have none, and empty columns."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: list[pa.RecordBatch] = []
        self._bytes = 0
        self._starts: dict[Path, np.ndarray] = {}  # where each bucket starts, in each file
        self._sizes = np.zeros(NO_BUCKET + 1)

    def add(self, batch: pa.RecordBatch) -> None:
        self._held.append(batch)
        self._bytes += batch.get_total_buffer_size()
        if self._bytes > min(BYTES_PER_RUN * (1 + len(self._starts) / 5), MOST_BYTES_PER_RUN):
            self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        rows, self._held, self._bytes = pa.Table.from_batches(self._held), [], 0
        bucket = rows["bucket"].fill_null(NO_BUCKET).to_numpy().astype(np.uint16)
        counts = np.bincount(bucket, minlength=NO_BUCKET + 1)
        self._sizes += counts
        filled = [name for name in rows.column_names if rows[name].null_count < len(rows)]
        if "text_value" in filled:
            lengths = pc.binary_length(rows["text_value"]).fill_null(0).to_numpy()
            self._sizes += np.bincount(bucket, lengths, NO_BUCKET + 1) / TEXT_BYTES_PER_EVENT
        starts = np.append(0, np.trim_zeros(counts[:NO_BUCKET], "b").cumsum())
        order = np.argsort(bucket, kind="stable")[: starts[-1]]
        run = pa.record_batch(
            {name: take(rows[name], order) for name in filled if name != "bucket"}
        )
        file = self._folder / f"{len(self._starts)}.arrow"
        with pa.ipc.new_file(file, run.schema) as writer:
            writer.write(run)
        self._starts[file] = starts

    def sizes(self) -> dict[int, int]:
        return {int(b): int(self._sizes[b]) for b in np.flatnonzero(self._sizes[:NO_BUCKET])}

    def read(self, buckets: range) -> pa.Table | None:
        pieces = []
        for file, starts in self._starts.items():
            start, stop = starts.take([buckets.start, buckets.stop], mode="clip")
            if start < stop:
                # Copied at once: a mapped file counts as memory for as long as it is open.
                run = pa.ipc.open_file(pa.memory_map(str(file))).get_batch(0)
                pieces.append(pa.concat_batches([run[start:stop]]))
        return whole(pieces) if pieces else None


def whole(pieces: list[pa.RecordBatch]) -> pa.Table:
    """With all the columns of ROW."""
    tables = [ROW.empty_table(), *map(pa.table, pieces)]
    return pa.concat_tables(tables, promote_options="default")


def take(column: pa.ChunkedArray, order: np.ndarray | pa.Array) -> pa.Array:
    if column.null_count == len(column):
        return pa.nulls(len(order), column.type)
    return pc.take(column.combine_chunks(), order, boundscheck=False)
