"""Where events wait between the one pass over an extract and their sorted files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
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
OWN = ("subject_id", "time", "end_time", "numeric_value", "text_value", "visit_id")
TEXT_BYTES_PER_EVENT = 100


class EventStore(ABC):
    @abstractmethod
    def add(self, query: str, has_long_rows: bool = False) -> None:
        """Keeps rows of OWN, TALLIED, `noted` and `bucket`, which is NULL if they are dropped.

        Of all rows so far, the view `tally` then has each value of TALLIED with its count `rows`,
        and the view `noted` those that were noted.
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
