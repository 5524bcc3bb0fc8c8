"""Counting rows by their values, batch after batch."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


class Tally:
    """Each distinct row of some columns gets a number, its entry. No hash stands in for a value."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._numbers: dict[str, dict[object, int]] = {name: {None: 0} for name in columns}
        self._entries: dict[bytes, int] = {}  # by the numbers of their values
        self._rows: list[pa.RecordBatch] = []
        self._counts = np.zeros(0, np.int64)

    def begin(self, schema: pa.Schema) -> None:
        self._rows.append(pa.RecordBatch.from_pylist([], schema).select([*self._numbers]))

    def count(self, batch: pa.RecordBatch) -> np.ndarray:
        """Returns each row's entry."""
        encoded = {
            name: batch[name].dictionary_encode("encode")
            for name in self._numbers
            if batch[name].null_count < len(batch)
        }
        which, examples = _distinct_rows([*encoded.values()], len(batch))
        numbers = np.zeros((len(examples), len(self._numbers)), np.int32)
        for place, (name, known) in enumerate(self._numbers.items()):
            if column := encoded.get(name):
                own = np.array(_number(column.dictionary.to_pylist(), known))
                numbers[:, place] = own[column.indices.to_numpy()[examples]]
        keys = numbers.view(f"V{numbers[0].nbytes}").ravel().tolist()
        entries = np.array(_number(keys, self._entries), np.int32)
        if len(new := examples[entries >= len(self._counts)]):
            self._rows.append(batch.select([*self._numbers]).take(new))
            self._counts = np.append(self._counts, np.zeros(len(new), np.int64))
        self._counts[entries] += np.bincount(which)
        return entries.take(which)

    def table(self) -> pa.Table:
        """With the columns `rows` and `entry`."""
        table = pa.Table.from_batches(self._rows).append_column("rows", pa.array(self._counts))
        return table.append_column("entry", pa.array(np.arange(len(table))))


def _number(values: list, known: dict) -> list[int]:
    return [known.setdefault(value, len(known)) for value in values]


def _distinct_rows(columns: list[pa.DictionaryArray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Which distinct row each row is, and a row for each of those."""
    key, possible = np.zeros(rows, np.int64), 1
    for column in columns:
        if (size := len(column.dictionary)) > 1:
            if possible * size >= 2**63:
                key, possible = (
                    pa.array(key).dictionary_encode().indices.to_numpy().astype(int),
                    rows,
                )
            key, possible = key * size + column.indices.to_numpy(), possible * size
    distinct = pa.array(key).dictionary_encode()
    which, examples = distinct.indices.to_numpy(), np.empty(len(distinct.dictionary), np.int32)
    examples[which] = np.arange(rows, dtype=np.int32)
    return which, examples
