"""A table's files as one query with the columns and types that a source asks for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from etl.engines.base import CsvLayout, Engine
from etl.errors import ExtractError
from etl.extract.dates import date_formats, date_order
from etl.extract.files import is_parquet
from etl.extract.layout import column_name, find_layout, read_sample
from etl.settings import Reading
from etl.sql import first_reason, identifier, literal, one_of, union

Kind = Literal["id", "text", "integer", "number", "time"]

SQL_TYPES = {"id": "VARCHAR", "text": "VARCHAR", "integer": "BIGINT", "number": "DOUBLE",
             "time": "TIMESTAMP"}  # fmt: skip
NEEDS_NO_PARSING = {
    "id": pa.types.is_integer,
    "text": pa.types.is_integer,
    "integer": pa.types.is_signed_integer,
    "number": lambda stored: pa.types.is_floating(stored) or pa.types.is_integer(stored),
    "time": lambda stored: pa.types.is_timestamp(stored) or pa.types.is_date(stored),
}
WORDS_FOR_NOTHING = ("", "NA", "N/A", "NAN", "NAT", "NULL", "NONE")

_scans = count()


@dataclass(frozen=True)
class Table:
    name: str
    required: Mapping[str, Kind]
    optional: Mapping[str, Kind] = field(default_factory=dict)
    raw_tabs: bool = False  # when tab-separated, a quote is an ordinary character

    @property
    def columns(self) -> dict[str, Kind]:
        return {**self.optional, **self.required}


@dataclass(frozen=True)
class _Stored:
    """How some of a table's files hold it. Files that agree are read together."""

    columns: tuple[tuple[str, pa.DataType], ...]
    layout: CsvLayout | None = None
    date_order: str | None = None


class Reader:
    def __init__(self, engine: Engine, reading: Reading) -> None:
        self.engine, self.reading = engine, reading

    def select(self, table: Table, files: Sequence[Path]) -> str:
        """A query with the table's columns, NULL where absent, less its empty rows.

        Beside each column `x` stands `x_unreadable`: its text, where that is not of its kind.
        """
        groups = defaultdict(list)
        for file in files:
            groups[self._inspect(table, file)].append(file)
        return union(self._typed(table, stored, group) for stored, group in groups.items())

    def _inspect(self, table: Table, file: Path) -> _Stored:
        if is_parquet(file):
            columns = tuple((column.name, column.type) for column in _parquet_schema(file))
            stored = _Stored(columns, date_order=self.reading.date_order)
        else:
            sample = read_sample(file, self.reading.encoding)
            layout = find_layout(file, sample, table.columns, self.reading.encoding, table.raw_tabs)
            columns = tuple((name, pa.string()) for name in layout.columns)
            stored = _Stored(columns, layout, self.reading.date_order or date_order(sample))
        present = {column_name(name) for name, _ in columns}
        if missing := [name for name in table.required if name not in present]:
            raise ExtractError(
                f"The table {table.name} lacks the column {', '.join(missing)} (in {file})."
            )
        return stored

    def _typed(self, table: Table, stored: _Stored, files: Sequence[Path]) -> str:
        scan = f"scan_{next(_scans)}"
        if stored.layout:
            self.engine.open_csv(scan, files, stored.layout)
        else:
            self.engine.open_parquet(scan, files)
        held = {column_name(name): (identifier(name), type_) for name, type_ in stored.columns}
        values, flags, filled = [], [], []
        for name, kind in table.columns.items():
            value, unreadable = identifier(name), "CAST(NULL AS VARCHAR)"
            if name not in held:
                values.append(f"CAST(NULL AS {SQL_TYPES[kind]}) AS {value}")
            elif NEEDS_NO_PARSING[kind](held[name][1]):
                values.append(f"CAST({held[name][0]} AS {SQL_TYPES[kind]}) AS {value}")
            else:
                text, raw = f"CAST({held[name][0]} AS VARCHAR)", identifier(f"{name}_raw")
                values += [f"{_parsed(text, kind, stored)} AS {value}", f"{text} AS {raw}"]
                nothing = one_of(f"upper(trim({raw}))", WORDS_FOR_NOTHING)
                unreadable = (
                    f"IF({value} IS NULL AND {raw} IS NOT NULL, IF({nothing}, NULL, {raw}), NULL)"
                )
            flags.append(f"{value}, {unreadable} AS {identifier(f'{name}_unreadable')}")
            if name in held:
                filled.append(f"{held[name][0]} IS NOT NULL")
        rows = f"SELECT {', '.join(values)} FROM {scan} WHERE {' OR '.join(filled)}"
        return f"SELECT {', '.join(flags)} FROM ({rows})"


def unreadable_column(table: Table, needed: Mapping[str, str], but: Sequence[str] = ()) -> str:
    """SQL for the name of a row's first column that cannot be read, or is `needed` and empty.

    `needed` maps a column to the expression that must not be NULL.
    """
    faults = {
        name: f"{identifier(f'{name}_unreadable')} IS NOT NULL"
        for name in table.columns
        if name not in but
    }
    for name, expression in needed.items():
        faults[name] += f" OR {expression} IS NULL"
    return first_reason(faults)


def passed_over(columns: Sequence[str]) -> str:
    """SQL for a note on the first of these columns that cannot be read, in a row that is kept."""
    return first_reason(
        {f"{c} unreadable": f"{identifier(f'{c}_unreadable')} IS NOT NULL" for c in columns}
    )


def _parsed(text: str, kind: Kind, stored: _Stored) -> str:
    if kind == "text":
        return f"nullif(trim({text}), '')"
    if kind == "time":
        return f"read_time({text}, [{', '.join(map(literal, date_formats(stored.date_order)))}])"
    if kind == "id":
        text = f"nullif({text}, 'NA')"
    if kind == "number":
        # 1,234 may be a thousand, unless the file has the semicolons that a decimal comma calls for.
        is_decimal = f"NOT regexp_matches({text}, '[1-9][0-9]*,[0-9]{{3}}([^0-9]|$)')"
        if stored.layout and stored.layout.delimiter == ";":
            is_decimal = "TRUE"
        text = f"IF(contains({text}, ',') AND {is_decimal}, replace({text}, ',', '.'), {text})"
    return f"read_{kind}({text})"


def _parquet_schema(file: Path) -> pa.Schema:
    try:
        return pq.read_schema(file)
    except pa.ArrowInvalid:
        raise ExtractError(f"{file} is not whole Parquet. It may have been cut off.") from None
