"""Any tables, long or wide, as the site file describes them."""

from collections.abc import Mapping
from datetime import date
from fnmatch import fnmatchcase
from typing import Any

import pyarrow as pa

from etl.extract import Kind, Reader, Rows, Table
from etl.extract.reader import raw_of
from etl.records import Records
from etl.settings import Site
from etl.sources.base import (
    NO_PARTNER,
    Queries,
    Source,
    coded,
    one_row_each,
    people,
    records,
    sex_of,
)  # fmt: skip
from etl.sources.tables.options import (
    Deaths,
    Described,
    Diagnoses,
    Measurements,
    Options,
    People,
    Periods,
)  # fmt: skip
from etl.sql import first_reason, identifier, literal, one_of

SYSTEMS = {"icd10": "ICD10", "icd9cm": "ICD9CM", "icd8": "ICD8", "snomed": "SNOMED"}
FIELDS = Table("the list of fields", {"field_id": "integer", "title": "text"},
               aliases={"field_id": ("fieldid",), "title": ("field",)}, raw_tabs=True)  # fmt: skip
NOT_A_DATE = "TIMESTAMP '1000-01-01 00:00:00'"  # carries an unreadable cell through UNPIVOT


def tables(site: Site) -> list[Table]:
    options = site.options
    described = [
        options.people,
        *options.diagnoses,
        *options.measurements,
        *options.periods,
        *options.deaths,
    ]
    return [
        Table(name, {}) for d in described for name in (d.table, d.join and d.join.table) if name
    ]


def read(reader: Reader) -> Queries:
    options: Options = reader.site.options
    everyone, lives = _people(reader, options.people)
    lives += [_periods(reader, table) for table in options.periods]
    lives += [_deaths(reader, table) for table in options.deaths]
    found = [_diagnoses(reader, table, n) for n, table in enumerate(options.diagnoses)]
    found += [_measurements(reader, table, n) for n, table in enumerate(options.measurements)]
    return Queries(options.people.table, everyone, lives, found)


def _sql(setting: str | int | date | None) -> str:
    return identifier(setting) if isinstance(setting, str) else literal(setting)


def _open(
    reader: Reader,
    table: Described,
    needed: Mapping[object, Kind],
    wide: Mapping[str, Kind] | None = None,
) -> Rows:
    """The rows, with the joined table's columns where they lack them, and `left_out`."""
    named = {column: kind for column, kind in needed.items() if isinstance(column, str)}
    keys: dict[str, Kind] = dict.fromkeys(table.join.on if table.join else (), "id")
    columns: dict[str, Kind] = {
        **dict.fromkeys(table.skip, "text"),
        **named,
        table.id: "id",
        **keys,
    }
    is_people = isinstance(table, People)
    rows = reader.read(
        Table(table.table, keys, {**(wide or {}), **columns}, needed=True, lookup=is_people)
    )
    lacking = {name: kind for name, kind in columns.items() if name not in rows.present}
    sql, reasons, present = str(rows), {}, rows.present
    if table.join and lacking:
        wanted: dict[str, Kind] = {**lacking, table.id: "id"}
        other = reader.read(Table(table.join.table, keys, wanted, needed=True, lookup=is_people))
        if table.id in present & other.present:  # else one person's row could date another's
            keys = {**keys, table.id: "id"}
        own, taken = (
            [c for name in names for c in (identifier(name), raw_of(name))]
            for names in (present, lacking)
        )
        on = list(map(identifier, keys))
        sql = f"""(SELECT {", ".join(own)} FROM {rows}) LEFT JOIN ({one_row_each(other, on, taken)})
            USING ({", ".join(on)})"""
        reasons[NO_PARTNER], present = "is_single IS NOT TRUE", present | other.present
    if rows and (missing := [name for name in columns if name not in present]):
        reader.problems.append(f"The table {table.table} lacks the column {', '.join(missing)}.")
    skipped = {
        f"skipped by {c}": one_of(f"lower({identifier(c)})", (str(v).lower() for v in values))
        for c, values in table.skip.items()
    }
    return Rows(
        f"SELECT *, {first_reason(skipped | reasons)} AS left_out FROM {sql}", rows.columns, present
    )


def _records(
    rows: Rows,
    table: Described,
    kind: str,
    *needed: object,
    but: Any = (),
    **given: str,
) -> Records:
    fault = rows.unreadable(table.id, *(c for c in needed if isinstance(c, str)), but=but)
    shared = {
        "source_id": _sql(table.id),
        "dropped": "left_out",
        "unreadable": f"IF(left_out IS NULL, {fault}, NULL)",
    }
    return records(rows, table.table, kind=literal(kind), **shared | given)


def _people(reader: Reader, p: People) -> tuple[str, list[Records]]:
    numbers = [p.birth_year, p.age, p.birth_month, p.birth_day]
    kinds: dict[object, Kind] = dict.fromkeys([p.birth, p.death, p.entry, p.exit], "time")
    rows = _open(reader, p, {**kinds, **dict.fromkeys(numbers, "integer"), p.sex: "text"})
    year = f"{_sql(p.birth_year)} - {_sql(p.age or 0)}"
    birth = _sql(p.birth) if p.birth else (year, _sql(p.birth_month), _sql(p.birth_day))
    everyone = people(
        rows,
        _sql(p.id),
        sex_of(_sql(p.sex), p.female, p.male),
        rows.unreadable(p.id),
        birth,
        dropped="left_out",
    )
    found = []
    if p.death:
        dead = Rows(
            f"SELECT * FROM {rows} WHERE {_sql(p.death)} IS NOT NULL", rows.columns, rows.present
        )
        found.append(_records(dead, p, "death", time=_sql(p.death)))
    if p.entry:
        found.append(
            _records(rows, p, "period", p.entry, time=_sql(p.entry), end_time=_sql(p.exit))
        )
    return f"SELECT DISTINCT * FROM ({everyone})" if p.repeated else everyone, found


def _unpivot(rows: Rows, cells: Mapping[str, str]) -> Rows:
    """A row for each filled cell, as `slot` and `cell`."""
    kept = {name: kind for name, kind in rows.columns.items() if name not in cells}
    columns = [c for name in kept for c in (identifier(name), raw_of(name))]
    columns += [f"{value} AS {identifier(name)}" for name, value in cells.items()]
    listed = ", ".join(map(identifier, cells))
    sql = f"""SELECT * FROM (SELECT left_out, {", ".join(columns)}
        FROM {rows}) UNPIVOT (cell FOR slot IN ({listed}))"""
    return Rows(sql, kept, rows.present - cells.keys())


def _with_codes(reader: Reader, rows: Rows, codes: Mapping[str, str], name: str) -> Rows:
    reader.engine.load(name, pa.table({"slot": list(codes), "slot_code": list(codes.values())}))
    return Rows(f"SELECT * FROM {rows} JOIN {name} USING (slot)", rows.columns, rows.present)


def _diagnoses(reader: Reader, d: Diagnoses, number: int) -> Records:
    dates = d.dates | (_first_report_fields(reader, d) if d.fields else {})
    wide: dict[str, Kind] = (
        dict.fromkeys(dates, "time") if dates else {c: "text" for c in d.code if "*" in c}
    )
    single: dict[object, Kind] = {
        c: "text" for c in [*d.code, d.system_column] if c and "*" not in c
    }
    rows = _open(
        reader, d, {**single, **dict.fromkeys([d.date, *d.dates], "time"), d.visit: "id"}, wide
    )
    taken = {d.id, d.date, d.visit, d.system_column, *d.skip, *(d.join.on if d.join else ())}
    patterned = {c for c in rows.present - taken if any(fnmatchcase(c, p) for p in d.code)}
    slots = sorted(patterned | (rows.present & {*dates, *d.code}))
    if not slots:
        if rows:
            reader.problems.append(
                f"The table {d.table} has none of the columns that should hold diagnoses."
            )
        return records("(SELECT 1) WHERE FALSE", d.table)
    time, code, faults = _sql(d.date), _sql(slots[0]), {}
    if dates:
        cells = {c: f"IF({raw_of(c)} IS NULL, {identifier(c)}, {NOT_A_DATE})" for c in slots}
        absent = Rows(
            rows.sql,
            {c: k for c, k in rows.columns.items() if c in slots or c not in dates},
            rows.present,
        )
        rows = _with_codes(reader, _unpivot(absent, cells), dates, f"diagnosis_slots_{number}")
        time, code = "cell", "slot_code"
        faults = {"unreadable": f"IF(cell = {NOT_A_DATE}, slot, {rows.unreadable(d.id)})"}
    elif len(slots) > 1:
        rows, code = _unpivot(rows, {c: identifier(c) for c in slots}), "cell"
    vocabulary = literal(SYSTEMS.get(d.system or ("icd10" if dates else "")))
    if d.system_column:
        version = f"regexp_replace(upper({_sql(d.system_column)}), 'ICD|CM|[^0-9A-Z]', '', 'g')"
        vocabulary = f"CASE ltrim({version}, '0') WHEN '9' THEN 'ICD9CM' WHEN '10' THEN 'ICD10' END"
    placeholder = first_reason(
        {"a placeholder, not a date": one_of(f"CAST({time} AS DATE)", d.not_dates)}
    )
    return _records(
        rows, d, "diagnosis", d.date, time=time, visit_id=_sql(d.visit), **coded(vocabulary, code),
        dropped=f"coalesce(left_out, {placeholder})", **faults,
    )  # fmt: skip


def _first_report_fields(reader: Reader, d: Diagnoses) -> dict[str, str]:
    assert d.fields
    rows = reader.engine.rows(
        f"""SELECT 'p' || field_id AS name, substr(title, 6, 3) AS category
            FROM {reader.read_file(FIELDS, d.fields)}
            WHERE regexp_matches(title, '^Date [A-Z][0-9]{{2}} first reported')"""
    )
    return {row["name"]: row["category"] for row in rows}


def _measurements(reader: Reader, m: Measurements, number: int) -> Records:
    numbers: list[str] = [m.value] if m.value else list(m.values)
    rows = _open(
        reader,
        m,
        {m.date: "time", m.code: "text", m.unit: "text", **dict.fromkeys(numbers, "number")},
    )
    given = {"time": _sql(m.date), "unit": _sql(m.unit)}
    if m.value:
        given |= coded("NULL", _sql(m.code)) | {
            "numeric_value": _sql(m.value),
            "text_value": raw_of(m.value),
        }
    else:
        cells = {c: f"coalesce(CAST({identifier(c)} AS VARCHAR), {raw_of(c)})" for c in m.values}
        rows = _with_codes(reader, _unpivot(rows, cells), m.values, f"measurement_slots_{number}")
        number_ = "read_number(cell)"
        given |= {
            "code": "slot_code",
            "numeric_value": number_,
            "text_value": f"IF({number_} IS NULL, cell, NULL)",
        }
    return _records(rows, m, "measurement", m.date, but=numbers, **given)


def _periods(reader: Reader, p: Periods) -> Records:
    rows = _open(reader, p, {p.start: "time", p.end: "time"})
    return _records(rows, p, "period", p.start, time=_sql(p.start), end_time=_sql(p.end))


def _deaths(reader: Reader, d: Deaths) -> Records:
    return _records(_open(reader, d, {d.date: "time"}), d, "death", d.date, time=_sql(d.date))


SOURCE = Source(tables, read, [], Options)
