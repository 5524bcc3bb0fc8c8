"""A table's parts as one query with the columns and types that a source asks for."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

import pyarrow as pa

from etl.engines.base import CsvLayout, Engine
from etl.errors import ExtractError
from etl.extract.containers import Extract
from etl.extract.dates import Dates, find_dates, parse_time
from etl.extract.files import File, open_parquet
from etl.extract.parts import Coverage, Part, Readable, Request
from etl.extract.table import Kind, Table
from etl.extract.text import find_header, first_rows, read_head
from etl.settings import Site
from etl.sql import first_reason, identifier, literal, one_of, union

SQL_TYPES = {"id": "VARCHAR", "text": "VARCHAR", "integer": "BIGINT", "number": "DOUBLE",
             "time": "TIMESTAMP", "raw": "VARCHAR"}  # fmt: skip
NEEDS_NO_PARSING = {
    "id": pa.types.is_integer,
    "text": pa.types.is_integer,
    "integer": pa.types.is_signed_integer,
    "number": lambda stored: pa.types.is_floating(stored) or pa.types.is_integer(stored),
    "time": lambda stored: pa.types.is_timestamp(stored) or pa.types.is_date(stored),
    "raw": lambda stored: True,
}
WORDS_FOR_NOTHING = ("", "NA", "N/A", "NAN", "NAT", "NULL", "NONE", ".")
ROWS_FOR_DATES = 1000

_scans = count()


@dataclass(frozen=True)
class Rows:
    """A query with a table's columns, NULL where absent, less its empty rows; and `batch`.

    Beside each column `x` stands `x_unreadable`: its text, where that is not of its kind.
    """

    sql: str
    columns: Mapping[str, Kind]
    present: frozenset[str]  # the columns that some part holds; none if the table is absent

    def __bool__(self) -> bool:
        return bool(self.present)

    def __str__(self) -> str:
        return f"({self.sql})"

    def unreadable(self, *needed: str, but: Sequence[str] = (), **filled: str) -> str:
        """SQL for the name of a row's first column that cannot be read, or is `needed` and empty.

        `filled` gives, for a column, another expression that must not be NULL.
        """
        faults = {
            c: f"{raw_of(c)} IS NOT NULL"
            for c in self.columns
            if c in self.present and c not in but
        }
        for name, value in ({column: identifier(column) for column in needed} | filled).items():
            faults[name] = f"{raw_of(name)} IS NOT NULL OR {value} IS NULL"
        return first_reason(faults)

    def passed_over(self, *columns: str) -> str:
        """SQL for a note on the first of these that cannot be read, in a row that is kept."""
        return first_reason(
            {f"{c} unreadable": f"{raw_of(c)} IS NOT NULL" for c in columns if c in self.present}
        )


def raw_of(column: str) -> str:
    return identifier(f"{column}_unreadable")


@dataclass(frozen=True)
class _Stored:
    """How a part holds its table. Parts that agree are read together."""

    form: str
    columns: tuple[tuple[str, Kind, str, pa.DataType], ...]  # name, kind, SQL, stored type
    layout: CsvLayout | None = None
    batch: str = ""


class Reader:
    """Problems with tables and columns are gathered, so that a user hears of all at once."""

    def __init__(
        self, engine: Engine, site: Site, extract: Extract, sample_rows: int | None = None
    ) -> None:
        self.engine, self.site, self.extract, self.sample_rows = engine, site, extract, sample_rows
        self.problems: list[str] = []
        self.absent: list[str] = []
        self.dates: dict[str, Dates] = {}
        self.coverage: set[Coverage] = set()

    def parts(self, table: Table) -> list[Part]:
        try:
            return self.extract.find(table)
        except ExtractError as error:
            self.problems.append(str(error))
            return []

    def read(self, table: Table, batch: Callable[[Part], str] = lambda _: "") -> Rows:
        """`batch` names the group that a part belongs to, such as its year."""
        if not (parts := self.parts(table)):
            self.absent.append(table.name)
            if table.needed and not any(
                f"table {table.name} " in problem for problem in self.problems
            ):
                self.problems.append(f"{self.extract.main.label} has no table {table.name}.")
        return self._select(table, parts, batch)

    def read_file(self, table: Table, file: Path) -> Rows:
        """A file that the site file names."""
        rows = self._select(
            replace(table, lookup=True, users_own=True),
            [File(file, PurePosixPath(file.name))],
            lambda _: "",
        )
        self.raise_problems()
        return rows

    def read_lines(self, table: Table) -> list[str]:
        """Of a small file that is not a table."""
        if not (parts := self.parts(table)):
            self.problems.append(f"{self.extract.main.label} has no {table.name}.")
            return []
        with (file := self._fetch(replace(table, lookup=True), parts[0], 1).path).open(
            "rb"
        ) as stream:
            return read_head(stream, file, self.site.encoding, -1).splitlines()

    def nothing(self, table: Table) -> Rows:
        return self._select(table, [], lambda _: "")

    def raise_problems(self) -> None:
        if self.problems and not self.sample_rows:
            raise ExtractError("\n".join(dict.fromkeys(self.problems)))

    def _select(self, table: Table, parts: Sequence[Part], batch: Callable[[Part], str]) -> Rows:
        groups, times = defaultdict(list), []
        for part in parts:
            try:
                readable = self._fetch(table, part, len(parts))
                stored, seen = self._inspect(table, part, readable)
            except ExtractError as error:
                self.problems.append(str(error))
                continue
            groups[replace(stored, batch=batch(part))].append(readable)
            times += seen
        dates = self.dates[table.name] = find_dates(times, self.site)
        held = {name: kind for stored in groups for name, kind, _, _ in stored.columns}
        columns = table.columns | held
        queries = [
            self._typed(columns, s, self._open(s, files), dates) for s, files in groups.items()
        ]
        nothing = self._typed(columns, _Stored("", ()), "(SELECT 1)", dates)
        return Rows(union(queries or [nothing]), columns, frozenset(held))

    def _fetch(self, table: Table, part: Part, parts: int) -> Readable:
        rows = None if table.lookup or not self.sample_rows else max(self.sample_rows // parts, 500)
        folder = Path(tempfile.mkdtemp(dir=self.engine.scratch))
        readable = part.readable(Request(table, folder, self.site.encoding, rows))
        self.coverage.add(readable.coverage)
        return readable

    def _inspect(self, table: Table, part: Part, readable: Readable) -> tuple[_Stored, list[str]]:
        """How the part is stored, and some of its dates that are text."""
        headings, sample, layout = self._head(table, part, readable)
        found: dict[str, tuple[Kind, str, pa.DataType, str]] = {}
        for heading, column in sorted(
            zip(headings, sample.schema, strict=True), key=lambda h: table.rank(h[0])
        ):
            if wanted := table.wants(heading):
                name, kind = wanted
                if name not in found:
                    found[name] = kind, identifier(column.name), column.type, column.name
                elif table.rank(heading) == table.rank(
                    headings[sample.column_names.index(found[name][3])]
                ):
                    raise ExtractError(f"{part.label} has more than one column named {name}.")
        times = [
            value
            for kind, _, type_, stored_as in found.values()
            if kind == "time" and not NEEDS_NO_PARSING[kind](type_)
            for value in sample[stored_as].cast(pa.string()).drop_null().to_pylist()
            if value.strip().upper() not in WORDS_FOR_NOTHING
        ]
        for heading, value in part.partition.items():
            if (wanted := table.wants(heading)) and wanted[0] not in found:
                text = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
                found[wanted[0]] = wanted[1], literal(text), pa.string(), ""
        if missing := [
            " or ".join([n, *table.aliases.get(n, ())]) for n in table.required if n not in found
        ]:
            raise ExtractError(
                f"The table {table.name} lacks the column {', '.join(missing)} (in {part.label})."
            )
        return _Stored(
            readable.form, tuple((name, *about[:3]) for name, about in found.items()), layout
        ), times

    def _head(
        self, table: Table, part: Part, readable: Readable
    ) -> tuple[list[str], pa.Table, CsvLayout | None]:
        """The headings, and the first rows under the names that the engine will know them by."""
        if readable.form in ("delta", "query"):
            self._open_table("head", readable)
            sample = self.engine.arrow(f"SELECT * FROM head LIMIT {ROWS_FOR_DATES}")
            return sample.column_names, sample, None
        if readable.form == "parquet":
            file = open_parquet(readable.path)
            sample = file.schema_arrow.empty_table()
            kinds = ((table.wants(column.name), column.type) for column in sample.schema)
            if any(
                want and want[1] == "time" and not NEEDS_NO_PARSING["time"](t) for want, t in kinds
            ):
                sample = pa.table(next(file.iter_batches(ROWS_FOR_DATES), sample))
            return sample.column_names, sample, None
        encoding = None if table.users_own else self.site.encoding
        with readable.path.open("rb") as stream:
            head = read_head(stream, readable.path, encoding)
        above, delimiter, headings = find_header(head, part.label, table.count_known)
        quoted = not (table.raw_tabs and delimiter == "\t" and '"' not in head.split("\n")[above])
        # Without a header that line holds values, so none of its text is used as a name.
        names = [f"column_{i}" for i in range(len(headings))]
        layout = CsvLayout(tuple(names), delimiter, quoted, above, encoding or "utf-8")
        rows = first_rows(head, layout, ROWS_FOR_DATES)
        return (
            headings,
            pa.table(
                [pa.array([row[i] for row in rows], pa.string()) for i in range(len(names))], names
            ),
            layout,
        )

    def _open(self, stored: _Stored, parts: list[Readable]) -> str:
        scan, files = f"scan_{next(_scans)}", [part.path for part in parts]
        if stored.layout:
            self.engine.open_csv(scan, files, stored.layout)
        elif stored.form == "parquet":
            self.engine.open_parquet(scan, files)
        else:
            for number, part in enumerate(parts):
                self._open_table(f"{scan}_{number}", part)
            columns = ", ".join(sql for _, _, sql, _ in stored.columns if sql.startswith('"'))
            self.engine.view(
                scan, union(f"SELECT {columns or '*'} FROM {scan}_{n}" for n in range(len(parts)))
            )
        return scan

    def _open_table(self, name: str, part: Readable) -> None:
        if part.query:
            self.engine.view(name, part.query)
        else:
            self.engine.open_delta(name, part.path)

    def _typed(self, columns: Mapping[str, Kind], stored: _Stored, scan: str, dates: Dates) -> str:
        held = {name: (sql, type_) for name, _, sql, type_ in stored.columns}
        values, flags = [], [f"{literal(stored.batch)} AS batch"]
        for name, kind in columns.items():
            (sql, type_), value = held.get(name, ("NULL", None)), identifier(name)
            unreadable = "CAST(NULL AS VARCHAR)"
            if type_ is None or NEEDS_NO_PARSING[kind](type_):
                values.append(f"CAST({sql} AS {SQL_TYPES[kind]}) AS {value}")
            else:
                text, raw = _as_text(sql, type_), identifier(f"{name}_raw")
                values += [
                    f"{self._parsed(text, kind, stored, dates)} AS {value}",
                    f"{text} AS {raw}",
                ]
                if kind != "text":
                    nothing = one_of(f"upper(trim({raw}))", WORDS_FOR_NOTHING)
                    unreadable = f"""IF({value} IS NULL AND {raw} IS NOT NULL,
                        IF({nothing}, NULL, {raw}), NULL)"""
            flags.append(f"{value}, {unreadable} AS {raw_of(name)}")
        filled = " OR ".join(f"{sql} IS NOT NULL" for sql, _ in held.values()) or "FALSE"
        return f"SELECT {', '.join(flags)} FROM (SELECT {', '.join(values)} FROM {scan} WHERE {filled})"

    def _parsed(self, text: str, kind: Kind, stored: _Stored, dates: Dates) -> str:
        if kind == "text" and not stored.layout:
            return f"nullif(trim({text}), '')"
        if kind == "time":
            return parse_time(text, dates, self.site)
        if kind == "number":
            # 1,234 may be a thousand, unless the file has the semicolons that a decimal comma calls for.
            is_decimal = f"NOT regexp_matches({text}, '[1-9][0-9]*,[0-9]{{3}}([^0-9]|$)')"
            if stored.layout and stored.layout.delimiter == ";":
                is_decimal = "TRUE"
            text = f"IF(contains({text}, ',') AND {is_decimal}, replace({text}, ',', '.'), {text})"
        return f"read_{kind}({text})"


def _as_text(sql: str, stored: pa.DataType) -> str:
    """SAS and data frames hold the code 1 as 1.0. A double is exact only up to 2 to the 53."""
    if not (pa.types.is_floating(stored) or pa.types.is_decimal(stored)):
        return f"CAST({sql} AS VARCHAR)"
    whole, text = f"CAST(try_cast({sql} AS BIGINT) AS VARCHAR)", f"CAST({sql} AS VARCHAR)"
    if pa.types.is_decimal(stored):
        return f"IF({sql} = floor({sql}), coalesce({whole}, {text}), {text})"
    # Through a decimal, because the engines differ on when to write an exponent.
    return f"""CASE WHEN isnan({sql}) THEN NULL WHEN abs({sql}) >= {2**53} THEN '9.0E+15'
        WHEN {sql} = floor({sql}) THEN {whole}
        ELSE rtrim(CAST(try_cast({text} AS DECIMAL(38, 20)) AS VARCHAR), '0') END"""
