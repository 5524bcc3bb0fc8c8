"""The count of distinct rows, against a Counter."""

import random
from collections import Counter

import pyarrow as pa
import pytest

from etl.engines.duck.tally import Tally


@pytest.mark.parametrize("values", [1, 2, 5, 1000])  # the last overflows a 64-bit key
def test_entries_and_counts(values):
    rng, names = random.Random(values), list("abcdefgh")
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    pool = [
        {n: rng.choice([None, *map(str, range(values - 1))]) for n in names} for _ in range(900)
    ]
    batches = [rng.choices(pool, k=size) for size in (1, 2000, 300)]
    (tally := Tally(names)).begin(schema)
    entries = [e for rows in batches for e in tally.count(pa.RecordBatch.from_pylist(rows, schema))]
    rows, table = [row for rows in batches for row in rows], tally.table()
    assert table.select(names).take(entries).to_pylist() == rows
    expected = Counter(map(str, rows))
    assert table["rows"].to_pylist() == [expected[str(r)] for r in table.select(names).to_pylist()]
