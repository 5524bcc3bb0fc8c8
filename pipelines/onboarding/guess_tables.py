"""Which of some unfamiliar tables hold people and diagnoses, going by their headings."""

import re
import tempfile
from pathlib import Path
from typing import Any

from etl.extract import Table
from etl.extract.containers import Container
from etl.extract.files import open_parquet
from etl.extract.parts import Part, Request
from etl.extract.table import column_name
from etl.extract.text import find_header, read_head
from pipelines.errors import InputError
from pipelines.workspace import Workspace

# For each role, patterns of headings from the likeliest down.
HEADINGS = {
    "id": [
        "^(person|patient|subject|pat|member)(_?(id|num|no|number|key))?$",
        "^(id|eid|mrn|pid|pnr)$",
        "_id$",
        "^(hosp|hospital|nhs|case|record|chart)_?(no|nr|num|number)$",
    ],
    "sex": ["^(sex|gender)$", "(^|_)(sex|gender)(_|$)"],
    "birth": ["^dob$", "birth_?(date|dt|day)|date_?of_?birth", "^(born|birth)$"],
    "birth_year": ["birth_?year|year_?of_?birth|^yob$", "^anchor_year$"],
    "age": ["^anchor_age$"],
    "death": ["^dod$", "death_?(date|dt)|date_?of_?death", "^(died|death)$"],
    "code": [
        r"^(icd|dx|diag)\w*?_?(code|cd)_?\d*$",
        r"^(icd_?\d*|dx_?\d*|diagnosis_?\d*|diag_?\d*|code)$",
    ],
    "system_column": ["^(icd_?version|code_?system|dx_?type)$"],
    "date": [
        "disch\\w*(time|date|dt)|thru_dt",
        "^(diagnosis|diag|dx|event|visit)_?(date|dt|time)$",
        "date|_dt$|time$",
    ],
}


def guess_tables(
    container: Container, encoding: str, workspace: Workspace
) -> dict[str, dict[str, Any]]:
    """Settings by the name of their table in the site file; a #number marks one of a list."""
    with tempfile.TemporaryDirectory(dir=workspace.folder("sites")) as scratch:
        tables = {
            name: _headings(parts[0], encoding, scratch)
            for name, parts in container.tables().items()
            if parts
        }
    people = next(
        (
            n
            for n, own in tables.items()
            if _find(own, "id")
            and _find(own, "sex")
            and (_find(own, "birth") or _find(own, "birth_year"))
        ),
        None,
    )
    guessed: dict[str, dict[str, Any]] = {}
    if people:
        births = ["birth"] if _find(tables[people], "birth") else ["birth_year", "age"]
        guessed["tables.people"] = {"table": people} | _roles(
            tables[people], "id", "sex", *births, "death"
        )
    for name, own in tables.items():
        if (
            people
            and _find(own, "code")
            and not re.search("proc|lab|drug|medic|measure", name.lower())
        ):
            guess = {"table": name} | _roles(own, "id", "date", "system_column")
            codes = next(
                found for p in HEADINGS["code"] if (found := [h for h in own if re.search(p, h)])
            )
            guess["code"] = codes[0] if len(codes) == 1 else codes
            guess |= {} if "date" in guess else _dated_elsewhere(own, guess.get("id"), tables)
            if "id" in guess and "date" in guess:
                guessed[f"tables.diagnoses#{len(guessed)}"] = guess
    if len(guessed) < 2:
        has_sex = any(_find(own, "sex") and not _find(own, "id") for own in tables.values())
        lacking = "id beside the sex" if has_sex else "people with id, sex and birth"
        lacking = "diagnoses with id, code and date" if people else lacking
        raise InputError(
            f"{container.label} is not OMOP, i2b2, PCORnet, Danish registers, MEDS or Delphi's files, and"
            f" its headings show no {lacking}."
            " Describe its tables in a site file by hand: see docs/sources/tables.md."
        )
    return guessed


def _headings(part: Part, encoding: str, scratch: str) -> list[str]:
    request = Request(
        Table("", {}, {"*": "text"}), Path(tempfile.mkdtemp(dir=scratch)), encoding, rows=10
    )
    readable = part.readable(request)
    if readable.form != "text":
        return [*map(column_name, open_parquet(readable.path).schema_arrow.names)]
    with readable.path.open("rb") as stream:
        head = read_head(stream, readable.path, encoding)
    _, _, headings = find_header(
        head, part.label, lambda row: len(_roles([*map(column_name, row)], *HEADINGS))
    )
    return [*map(column_name, headings)]


def _find(headings: list[str], role: str) -> str | None:
    others = [h for h in headings if role != "date" or not re.search("birth|death|update", h)]
    return next((h for pattern in HEADINGS[role] for h in others if re.search(pattern, h)), None)


def _roles(headings: list[str], *roles: str) -> dict[str, Any]:
    return {role: heading for role in roles if (heading := _find(headings, role))}


def _dated_elsewhere(
    own: list[str], person: str | None, tables: dict[str, list[str]]
) -> dict[str, Any]:
    for name, other in tables.items():
        keys = [
            h
            for h in own
            if h in other and h != person and re.search("(id|key|no|num)$", h) and "seq" not in h
        ]
        if keys and (date := _find(other, "date")):
            return {"date": date, "join": {"table": name, "on": keys}} | (
                {} if person else _roles(other, "id")
            )
    return {}
