"""What a source must say: how its tables become people and their dated records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from etl.extract import Reader
from etl.settings import Codes, Reading

TableFiles = Mapping[str, list[Path]]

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
    "changed": "VARCHAR",  # what was done to the row that a user should hear of
}


@dataclass(frozen=True)
class Queries:
    """A source's tables in the shared shapes."""

    # source_id, sex, birth_year, birth_month, birth_day, unreadable
    people: str
    people_table: str
    records: str  # RECORD_COLUMNS
    descriptions: str = "SELECT '' AS code, '' AS description WHERE FALSE"
    # The ICD-10 codes that map to each standard concept.
    concept_links: str = "SELECT 0 AS concept_id, '' AS icd_code WHERE FALSE"
    absent: list[str] = field(default_factory=list)  # tables that would have been read


@dataclass(frozen=True)
class Source:
    find: Callable[[Reading, Codes], TableFiles]
    read: Callable[[Reader, TableFiles, Codes], Queries]


def record_columns(**given: str) -> str:
    """A select list of RECORD_COLUMNS, NULL for those not given."""
    assert given.keys() <= RECORD_COLUMNS.keys()
    return ", ".join(
        f"CAST({given.get(name, 'NULL')} AS {type_}) AS {name}"
        for name, type_ in RECORD_COLUMNS.items()
    )
