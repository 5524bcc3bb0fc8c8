"""OMOP CDM 5.x."""

from dataclasses import dataclass, field

import pyarrow as pa

from etl.concepts import CONCEPT
from etl.extract import Kind, Reader, Rows, Table
from etl.extract.reader import SQL_TYPES
from etl.records import Lookup, Records
from etl.sources.base import AWAITS_VISIT, Queries, Source, people, records, sex_of
from etl.sql import first_reason, literal

FIRST_LOCAL_CONCEPT = 2_000_000_000

PERSON = Table(
    "person",
    {"person_id": "id", "gender_concept_id": "integer", "year_of_birth": "integer"},
    {"month_of_birth": "integer", "day_of_birth": "integer", "birth_datetime": "time"},
    needed=True,
    lookup=True,
)

# What a column is for, and how it is read.
ROLES: dict[str, Kind] = {
    "date": "time", "datetime": "time", "end_date": "time", "end_datetime": "time",
    "concept": "integer", "source_concept": "integer", "source_value": "text", "type": "integer",
    "status": "integer", "visit": "id", "number": "number", "text": "text", "source_text": "text",
    "value_concept": "integer", "unit_concept": "integer", "unit": "text",
}  # fmt: skip
DESCRIBING_ROLES = (
    "concept", "source_concept", "source_value", "type", "status", "value_concept", "unit_concept",
    "unit",
)  # fmt: skip
BILLED_KINDS = ("diagnosis", "observation", "measurement", "procedure")
VALUES = {
    "number": "value_as_number",
    "text": "value_as_string",
    "source_text": "value_source_value",
    "value_concept": "value_as_concept_id",
    "unit_concept": "unit_concept_id",
    "unit": "unit_source_value",
}


@dataclass(frozen=True)
class Dated:
    """A table of dated rows. OMOP names their columns by one pattern; `extra` has the rest."""

    name: str
    kind: str
    prefix: str
    dated: str
    ended: str | None = None
    extra: dict[str, str] = field(default_factory=dict)
    required: tuple[str, ...] = ("date", "concept")

    @property
    def roles(self) -> dict[str, str]:
        ends = {"end_date": f"{self.ended}_date", "end_datetime": f"{self.ended}_datetime"}
        return {
            "date": f"{self.dated}_date",
            "datetime": f"{self.dated}_datetime",
            **(ends if self.ended else {}),
            "concept": f"{self.prefix}_concept_id",
            "source_concept": f"{self.prefix}_source_concept_id",
            "source_value": f"{self.prefix}_source_value",
            "type": f"{self.prefix}_type_concept_id",
            "visit": "visit_occurrence_id",
            **self.extra,
        }

    @property
    def table(self) -> Table:
        required = {self.roles[role]: ROLES[role] for role in self.required}
        optional = {column: ROLES[role] for role, column in self.roles.items()}
        return Table(
            self.name, {"person_id": "id", **required}, optional, needed=self.kind == "diagnosis"
        )


VISITS = Dated("visit_occurrence", "visit", "visit", "visit_start", "visit_end",
               required=("date", "end_date", "visit"))  # fmt: skip
DATED = (
    Dated("condition_occurrence", "diagnosis", "condition", "condition_start", "condition_end",
          {"status": "condition_status_concept_id"}),
    Dated("observation", "observation", "observation", "observation", extra=VALUES),
    Dated("measurement", "measurement", "measurement", "measurement", extra=VALUES),
    Dated("procedure_occurrence", "procedure", "procedure", "procedure", "procedure_end"),
    Dated("drug_exposure", "drug", "drug", "drug_exposure_start", "drug_exposure_end",
          {"number": "quantity", "unit": "dose_unit_source_value"}),
    Dated("device_exposure", "device", "device", "device_exposure_start", "device_exposure_end",
          {"number": "quantity"}),
    Dated("specimen", "specimen", "specimen", "specimen",
          extra={**VALUES, "number": "quantity"}),
    Dated("note", "note", "note", "note", required=("date",),
          extra={"concept": "note_class_concept_id", "text": "note_text"}),
    VISITS,
    Dated("visit_detail", "visit", "visit_detail", "visit_detail_start", "visit_detail_end"),
    Dated("death", "death", "death", "death", required=("date",)),
    Dated("observation_period", "period", "period", "observation_period_start",
          "observation_period_end", required=("date", "end_date")),
)  # fmt: skip


# The date is the required field, so it wins where the two disagree.
MOMENT = "IF({0}date_ IS NULL OR CAST({0}date_ AS DATE) = CAST({0}datetime_ AS DATE), {0}datetime_, {0}date_)"
START, END = MOMENT.format(""), MOMENT.format("end_")
EVERY_ROW = {
    "source_id": "person_id",
    "time": START,
    "unreadable": "unreadable",
    "changed": "changed",
}


def read(reader: Reader) -> Queries:
    codes = reader.site.codes
    if not (reader.parts(CONCEPT) or codes.source_values or codes.map):
        reader.problems.append(
            f"{reader.extract.main.label} has no table concept, so nothing says what the codes are."
            " Point `vocabulary` in the site file to a folder that has it, or declare the code"
            ' system of condition_source_value under [codes], as in source_values = "icd10".'
        )
    billing_types = pa.array(sorted(set(codes.billing_types)), pa.int64())
    reader.engine.load("billing_types", pa.table({"billing_type": billing_types}))
    persons = reader.read(PERSON)
    found = {table.name: (table, reader.read(table.table)) for table in DATED}
    lives = [_lives(*found.pop(name)) for name in ("death", "observation_period")]
    return Queries(
        PERSON.name,
        _people(persons),
        lives,
        [
            _records(table, rows)
            for table, rows in found.values()
            if rows or table.kind == "diagnosis"
        ],
        "SELECT code, concept_name AS description FROM concepts",
        f"""SELECT person_id AS source_id, visit_ AS visit_id, {END} AS visit_end,
                coalesce({START}, {END}) AS visit_start
            FROM ({_by_role(*found[VISITS.name])})""",
    )


def _people(persons: Rows) -> str:
    # birth_datetime only fills in what the three numbers leave out.
    fills = "month_of_birth IS NULL AND coalesce(year_of_birth = year(birth_datetime), TRUE)"
    birth = (
        "coalesce(nullif(year_of_birth, 0), year(birth_datetime))",
        f"IF({fills}, month(birth_datetime), nullif(month_of_birth, 0))",
        f"IF({fills}, day(birth_datetime), nullif(day_of_birth, 0))",
    )
    unreadable = persons.unreadable("person_id", but=["birth_datetime"])
    return people(
        persons, "person_id", sex_of("CAST(gender_concept_id AS VARCHAR)"), unreadable, birth
    )


def _by_role(dated: Dated, rows: Rows) -> str:
    """Any dated table with the same columns, named by their roles."""
    roles = dated.roles
    dated_by = {roles["date"]: f"coalesce({roles['date']}, {roles['datetime']})"}
    # A record is worth keeping without these, unless its end is what dates others.
    spare = ["datetime", "end_datetime", "number"] + ["end_date"] * (
        "end_date" not in dated.required
    )
    but = [roles[role] for role in spare if role in roles]
    columns = ", ".join(f"{roles.get(role, _nothing(role))} AS {role}_" for role in ROLES)
    return f"""
        SELECT person_id, {columns},
            {rows.unreadable("person_id", but=but, **dated_by)} AS unreadable,
            {rows.passed_over(*but)} AS changed,
            {f"{roles['number']}_unreadable" if "number" in roles else "NULL"} AS number_text
        FROM {rows}"""


def _lives(dated: Dated, rows: Rows) -> Records:
    typed = f"({_by_role(dated, rows)})"
    return records(typed, dated.name, kind=literal(dated.kind), end_time=END, **EVERY_ROW)


def _records(dated: Dated, rows: Rows) -> Records:
    held = {role for role, column in dated.roles.items() if column in rows.present}
    text = "coalesce(text_, number_text, IF(number_ IS NULL, source_text_, NULL))"
    given = dict(EVERY_ROW)
    for name, sql, roles in [
        ("end_time", END, {"end_date", "end_datetime"}),
        ("numeric_value", "number_", {"number"}),
        ("text_value", text, {"text", "number", "source_text"}),
        ("visit_id", "nullif(visit_, '0')", {"visit"}),
    ]:
        if roles & held:
            given[name] = sql
    typed = f"({_by_role(dated, rows)})"
    keys = {f"{role}_": f"{role}_" if role in held else _nothing(role) for role in DESCRIBING_ROLES}
    if {"source_concept", "source_value"} <= held:
        # Where a concept names its system, the source value is left out: it may be new in every row.
        typed += f""" LEFT JOIN (SELECT concept_id AS named_id FROM concepts
            WHERE code IS NOT NULL AND concept_id BETWEEN 1 AND {FIRST_LOCAL_CONCEPT - 1})
            ON named_id = source_concept_"""
        keys["source_value_"] = "IF(named_id <> concept_, NULL, source_value_)"
    if dated.kind in BILLED_KINDS:
        typed += " LEFT JOIN billing_types ON billing_type = type_"
        given["known_at"] = f"IF(billing_type IS NOT NULL, {END}, NULL)"
        given["dropped"] = first_reason(
            {AWAITS_VISIT: "billing_type IS NOT NULL AND visit_ <> '0'"}
        )
    return Records(typed, given, _lookup(dated, keys), has_long_rows=dated.kind == "note")


def _lookup(dated: Dated, keys: dict[str, str]) -> Lookup:
    named_by = "coalesce(nullif(source_concept_, 0), nullif(concept_, 0))"
    return Lookup(
        keys,
        {
            "source_table": literal(dated.name),
            "kind": literal(dated.kind),
            "code": f"""coalesce(named.code, 'OMOP/' || {named_by},
                'LOCAL/' || coalesce(source_value_, {literal(dated.name)}))""",
            "source_value": "source_value_",
            "concept_id": "nullif(concept_, 0)",
            "value_concept_id": "nullif(value_concept_, 0)",
            "unit": "coalesce(units.concept_code, unit_, 'OMOP/' || nullif(unit_concept_, 0))",
            "record_type": "type_",
            "status": "nullif(status_, 0)",
        },
        lambda rows: (
            f"""concepts named RIGHT JOIN {rows} ON named.concept_id = {named_by}
            LEFT JOIN (SELECT concept_id, concept_code FROM concepts WHERE vocabulary_id = 'UCUM') units
                ON units.concept_id = unit_concept_"""
        ),
    )


def _nothing(role: str) -> str:
    return f"CAST(NULL AS {SQL_TYPES[ROLES[role]]})"


SOURCE = Source(lambda _: [PERSON, *(dated.table for dated in DATED)], read, signs=[DATED[0].table])
