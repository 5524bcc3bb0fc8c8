"""Where events wait between the one pass over an extract and their sorted files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

# What an event is, as opposed to whose it is and when. Few combinations of these occur, so each
# gets a number, and whatever depends on them alone is worked out once for that number.
DESCRIBING = (
    "source_table", "kind", "code", "source_value", "concept_id", "value_concept_id", "unit",
    "record_type", "status",
)  # fmt: skip
FATE = ("dropped", "unreadable", "changed")
TALLIED = (*DESCRIBING, *FATE)
OPTIONAL = ("end_time", "numeric_value", "text_value", "visit_id")
OWN = ("subject_id", "time", *OPTIONAL)
TEXT_BYTES_PER_EVENT = 100


@dataclass(frozen=True)
class Intake:
    """Rows of OWN, FATE, some `keys`, `noted`, and `bucket`, which is NULL if they are dropped."""

    query: str
    keys: Sequence[str]
    describe: Callable[[str], str]  # adds DESCRIBING to any rows that have the keys
    fixed: Mapping[str, str]  # keys that have one value, and columns that are NULL: SQL for each
    has_long_rows: bool


class EventStore(ABC):
    @abstractmethod
    def add(self, intakes: Sequence[Intake]) -> None:
        """Of all rows so far, the view `tally` then counts the `rows` for values of TALLIED, and
        the view `noted` has OWN and TALLIED of those that were noted.
        """

    @abstractmethod
    def sizes(self) -> dict[int, int]:
        """Of each bucket, in events; long texts count as more."""

    @abstractmethod
    def write(self, files: Mapping[Path, range], schema: pa.Schema) -> None:
        """Each row to the file that has its bucket, numbered by the table `descriptors`.

        A file is in order of subject_id, time with nulls first, and the descriptor's `place`.
        """


def with_descriptor(rows: str) -> str:
    same = " AND ".join(f"r.{name} IS NOT DISTINCT FROM d.{name}" for name in DESCRIBING)
    return f"(SELECT r.*, descriptor, place FROM {rows} r JOIN descriptors d ON {same})"
