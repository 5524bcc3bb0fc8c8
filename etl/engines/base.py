"""What an engine must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from etl.engines.store import EventStore
from etl.errors import ExtractError
from etl.summary import Row

NOT_IN_DELTA_PATHS = "[]^|"
NULL_WORDS = ("", "NULL", "\\N")
LONGEST_LINE_BYTES = 2_000_000
# Its groups are the year, month, day and time of day. A zone may follow, and is ignored.
ISO_TIME = (
    "^([1-9][0-9]{3})[-/ ]([0-9]{1,2})[-/ ]([0-9]{1,2})"
    "(?:(?:T| +)([0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?)"
    " ?(?:Z|[A-Z]{3,4}|[-+][0-9]{2}(?::?[0-9]{2})?)?)?$"
)

OUT_OF_MEMORY = "The engine ran out of memory or disk. Raise `memory` under [engine]."
DISK_FULL = "The disk that holds the workspace is full."
OTHER_ENCODING = "{file} is not in the encoding that `encoding` names in the site file."
BAD_LINE = (
    "{file}: {line} does not have the header's columns, leaves a quote open"
    f" or is over {LONGEST_LINE_BYTES:,} bytes. The file may have been cut off."
)
DAMAGED = "{file} cannot be read ({cause}). It may be cut off or damaged."


@dataclass(frozen=True)
class CsvLayout:
    columns: tuple[str, ...]
    delimiter: str
    quoted: bool
    lines_above_header: int
    encoding: str


def guarded[Method: Callable[..., Any]](method: Method) -> Method:
    """An engine's own errors can quote values, so none leaves it: each becomes an `ExtractError`."""

    @wraps(method)
    def without_values(engine: Engine, *arguments: Any) -> Any:
        try:
            return method(engine, *arguments)
        except engine.errors as error:
            message = engine.without_values(error)
        # Raised out here so that the original is not chained to it: Dagster stores whole chains.
        raise ExtractError(message)

    return cast(Method, without_values)


def unsorted(events: str, window: str) -> str:
    """The rows that come before the row above them by subject_id, then time with nulls first."""
    return f"""(SELECT subject_id, time, lag(subject_id) OVER ({window}) AS subject_above,
            lag(time) OVER ({window}) AS time_above FROM {events})
        WHERE subject_id < subject_above OR subject_id = subject_above
            AND (time < time_above OR time IS NULL AND time_above IS NOT NULL)"""


class Engine(ABC):
    """Runs SQL written in DuckDB's dialect, with these functions added:

    - `read_id(text)`, `read_integer(text)`, `read_number(text)`, `read_iso_time(text)` and
      `read_time(text, strptime formats)`: the value, or NULL where the text is not one;
    - `read_text(cell)`: a CSV cell with plain line ends and no padding, or NULL if it is blank;
    - `add_months_to(timestamp, months)`;
    - `stable_hash(text)`: the first 60 bits of its MD5.
    """

    scratch: Path  # for copies of its inputs; emptied on closing
    errors: tuple[type[Exception], ...]

    @abstractmethod
    def without_values(self, error: Exception) -> str:
        """What to say of one of `errors`."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def view(self, name: str, query: str) -> None:
        """Name a query."""

    @abstractmethod
    def table(self, name: str, query: str) -> None:
        """Run a query once and keep its rows."""

    def table_by_shard(self, name: str, query: str) -> None:
        """As `table`, for a query over `events` that may as well run on each shard by itself.

        So it groups by nothing wider than a person, and joins only small tables.
        """
        self.table(name, query)

    @abstractmethod
    def event_store(self) -> EventStore: ...

    @abstractmethod
    def load(self, name: str, rows: pa.Table) -> None: ...

    @abstractmethod
    def arrow(self, query: str) -> pa.Table: ...

    @abstractmethod
    def open_csv(self, name: str, files: Sequence[Path], layout: CsvLayout) -> None:
        """Every column as text."""

    @abstractmethod
    def open_parquet(self, name: str, files: Sequence[Path]) -> None:
        """With a column `file_key` added, which differs from file to file."""

    @abstractmethod
    def open_delta(self, name: str, folder: Path) -> None: ...

    @abstractmethod
    def write_parquet(self, query: str, file: Path, schema: pa.Schema | None = None) -> None:
        """One file, in the query's order, that Arrow reads back with `schema`."""

    @abstractmethod
    def write_delta(self, query: str, folder: Path) -> None: ...

    @abstractmethod
    def count_unsorted(self, files: Sequence[Path]) -> int:
        """How many of their rows are `unsorted`."""

    def rows(self, query: str) -> list[Row]:
        return self.arrow(query).to_pylist()

    def row(self, query: str) -> Row:
        return self.rows(query)[0]

    def value(self, query: str) -> Any:
        return self.arrow(query)[0][0].as_py()

    def count(self, rows: str) -> int:
        """`rows` is what follows FROM."""
        return self.value(f"SELECT count(*) FROM {rows}")
