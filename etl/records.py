"""Dated rows in the one shape that every source gives them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from etl.engines.store import DESCRIBING, FATE, OPTIONAL, OWN, Intake

RECORD_COLUMNS = {
    "source_id": "VARCHAR",
    "source_table": "VARCHAR",
    "kind": "VARCHAR",  # death, period (of follow-up), diagnosis, visit, measurement, drug, ...
    "time": "TIMESTAMP",
    "known_at": "TIMESTAMP",  # where the row is known only later, as a billing code is
    "end_time": "TIMESTAMP",
    "code": "VARCHAR",  # VOCABULARY/code, else OMOP/concept id, else LOCAL/source value
    "source_value": "VARCHAR",  # the code as the site wrote it, where nothing names its system
    "concept_id": "BIGINT",  # the standard OMOP concept
    "numeric_value": "DOUBLE",
    "text_value": "VARCHAR",
    "value_concept_id": "BIGINT",
    "unit": "VARCHAR",
    "visit_id": "VARCHAR",
    "record_type": "VARCHAR",
    "status": "VARCHAR",
    "unreadable": "VARCHAR",  # the column that makes the row unusable
    "dropped": "VARCHAR",  # any other reason why it is
    "changed": "VARCHAR",  # what was done to the row that a user should hear of
}
CONSTANT = re.compile(r"NULL|CAST\(NULL AS \w+\)|'[^']*'")
LARGEST_FLOAT32 = 3.4e38


@dataclass(frozen=True)
class Lookup:
    """How DESCRIBING follows from some keys, so that it is worked out once for each combination."""

    keys: Mapping[str, str]  # SQL for each, over the rows
    given: Mapping[str, str]  # SQL for DESCRIBING, over the keys and what `join` adds to them
    join: Callable[[str], str] = lambda rows: rows  # must keep each row once

    def describe(self, rows: str) -> str:
        return f"SELECT r.*, {_typed(DESCRIBING, self.given)} FROM {self.join(f'{rows} r')}"


@dataclass(frozen=True)
class Records:
    rows: str  # what follows FROM
    given: Mapping[str, str]  # SQL for those of RECORD_COLUMNS that the lookup does not give
    lookup: Lookup
    has_long_rows: bool = False  # as notes and vectors are

    @property
    def query(self) -> str:
        """Of all RECORD_COLUMNS."""
        described = self.lookup.describe(f"({self.each_row()})")
        return f"SELECT {', '.join(RECORD_COLUMNS)} FROM ({described})"

    def each_row(self, *further: str) -> str:
        """A query that has the lookup's keys in place of DESCRIBING."""
        own = _typed((name for name in RECORD_COLUMNS if name not in DESCRIBING), self.given)
        keys = (f"{sql} AS {name}" for name, sql in self.lookup.keys.items())
        return f"SELECT {', '.join([own, *keys, *further])} FROM {self.rows}"

    def intake(self, judged: str) -> Intake:
        """`judged` is `each_row`, with subject_id, bucket and noted."""
        keys = self.lookup.keys
        number = f"CAST(IF(abs(numeric_value) < {LARGEST_FLOAT32}, numeric_value, NULL) AS FLOAT)"
        columns = [f"{number} AS {c}" if c == "numeric_value" else c for c in (*OWN, *FATE, *keys)]
        absent = {name: "NULL" for name in OPTIONAL if name not in self.given}
        return Intake(
            f"SELECT {', '.join(columns)}, bucket, noted FROM ({judged})",
            [*keys],
            self.lookup.describe,
            absent | {name: sql for name, sql in keys.items() if CONSTANT.fullmatch(sql)},
            self.has_long_rows,
        )


def _typed(names: Iterable[str], given: Mapping[str, str]) -> str:
    assert given.keys() <= RECORD_COLUMNS.keys()
    return ", ".join(f"CAST({given.get(n, 'NULL')} AS {RECORD_COLUMNS[n]}) AS {n}" for n in names)
