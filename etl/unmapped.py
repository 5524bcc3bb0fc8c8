"""The diagnoses that reached no ICD-10 category, as a list for a user to fill in."""

import csv
import re
from pathlib import Path

import pyarrow.parquet as pq

from etl.engines import Engine
from etl.mapping import UNMAPPED
from etl.summary import Summary, total

NOT_MAPPED = "not mapped"
FILE = "unmapped.parquet"
CODE_SHAPED = re.compile(r"([A-Za-z][\w|-]{1,19}/)?[A-Z]{0,3}\d[\dA-Z.-]{0,17}")
FEWEST_PEOPLE_SHOWN = 5


def list_unmapped(engine: Engine, folder: Path, summary: Summary) -> None:
    """From `diagnoses`. The whole list may hold free text, so it stays with the person-level data."""
    rows = (
        f"dropped = '{NOT_MAPPED}'"
        if total(summary.counts["diagnoses"], dropped=NOT_MAPPED)
        else "FALSE"
    )
    engine.table(
        "unmapped",
        f"""SELECT label, min(description) AS description, min(route) AS route, min(vocabulary) AS vocabulary,
                count(DISTINCT subject_id) AS people, count(*) AS rows
            FROM (SELECT * FROM diagnoses WHERE {rows}) LEFT JOIN (SELECT code, description
            FROM codes) USING (code)
            GROUP BY label""",
    )
    engine.write_parquet("SELECT * FROM unmapped ORDER BY people DESC, label", folder / FILE)
    common = engine.rows(
        f"""SELECT label, route, people, rows FROM unmapped WHERE people >= {FEWEST_PEOPLE_SHOWN}
            ORDER BY people DESC, label LIMIT 25"""
    )
    summary.counts["unmapped"] = [
        row | {"label": row["label"] if CODE_SHAPED.fullmatch(row["label"]) else None}
        for row in common
    ]
    summary.facts["why_unmapped"] = _commonest_cause(engine)


def write_worksheet(stage: Path, out: Path) -> None:
    """A CSV file that, with its column icd10 filled in, is a code map."""

    def as_text(cell: str | None) -> str:
        return "'" * bool(
            re.match(r"[=+\-@\t\r']|0\d*$|\d{12,}$|\d+\.\d*0$|\d+E\d+$", cell or "")
        ) + (cell or "")

    with out.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["code", "icd10", "people", "rows", "description", "why"])
        for row in pq.read_table(stage / FILE).to_pylist():
            writer.writerow(
                [
                    as_text(row["label"]),
                    "",
                    row["people"],
                    row["rows"],
                    as_text(row["description"]),
                    row["route"],
                ]
            )


def _commonest_cause(engine: Engine) -> str:
    causes = engine.rows(
        "SELECT route, vocabulary FROM unmapped GROUP BY 1, 2 ORDER BY sum(rows) DESC, 1, 2 LIMIT 1"
    )
    if not causes:
        return ""
    route, vocabulary = causes[0].values()
    if route != UNMAPPED:
        return f"mostly: {route}"
    if vocabulary and re.fullmatch(r"[A-Za-z][\w|-]{1,19}", vocabulary):
        return f"mostly {vocabulary} codes"
    return "mostly codes that are empty, or whose system nothing names"
