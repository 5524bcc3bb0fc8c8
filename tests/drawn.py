"""Extracts drawn as small tables, and built without Dagster."""

import csv
import json
import tomllib
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq
from deltalake import DeltaTable

from pipelines.build import STAGES, Build
from pipelines.site import load_site
from pipelines.workspace import Workspace

EXAMPLES = Path(__file__).parents[1] / "examples"

# An OMOP table's short name here, its real name, and the prefixes of its concept and date columns.
DATED = {
    "condition": ("condition_occurrence", "condition", "condition_start"),
    "observation": ("observation", "observation", "observation"),
    "measurement": ("measurement", "measurement", "measurement"),
    "procedure": ("procedure_occurrence", "procedure", "procedure"),
    "drug": ("drug_exposure", "drug", "drug_exposure_start"),
    "visit": ("visit_occurrence", "visit", "visit_start"),
    "death": ("death", "death", "death"),
    "period": ("observation_period", "period", "observation_period_start"),
}
TWO_PEOPLE = """
    person | sex | born
    1      | F   | 1950-01-01
    2      | M   | 1960-01-01
"""
ONE_DIAGNOSIS = """
    person | date       | code
    1      | 2001-01-01 | ICD10/A00
"""
ANYTHING_PASSES = {"max_unmapped": 1.0, "max_implausible": 1.0, "max_unknown_people": 1.0}


def rows(drawing):
    if not isinstance(drawing, str):
        return drawing
    header, *lines = (
        [cell.strip() for cell in line.split("|")] for line in drawing.strip().splitlines()
    )
    return [dict(zip(header, line, strict=True)) for line in lines]


def write_csv(file, table, header=()):
    file.parent.mkdir(parents=True, exist_ok=True)
    table = rows(table)
    with file.open("w", newline="", encoding="utf-8") as out:
        writer = csv.DictWriter(
            out, list(dict.fromkeys([*header, *(k for row in table for k in row)]))
        )
        writer.writeheader()
        writer.writerows(table)


def write_omop(folder, person=TWO_PEOPLE, condition=ONE_DIAGNOSIS, concept=(), **tables):
    """A column `code`, as in ICD10/I21.0, stands for a source concept and its row in `concept`."""
    concepts = {}

    def dated(short, row):
        _, prefix, start = DATED[short]
        end = start.replace("start", "end")
        names = {
            "person": "person_id",
            "date": f"{start}_date",
            "datetime": f"{start}_datetime",
            "end": f"{end}_date",
            "concept": f"{prefix}_concept_id",
            "source_concept": f"{prefix}_source_concept_id",
            "source_value": f"{prefix}_source_value",
            "type": f"{prefix}_type_concept_id",
            "status": f"{prefix}_status_concept_id",
            "visit": "visit_occurrence_id",
            "value": "value_as_number",
            "answer": "value_as_concept_id",
            "unit": "unit_source_value",
        }
        row = {"concept": 0} | row
        if code := row.pop("code", None):
            row["source_concept"] = concepts.setdefault(code, 9000 + len(concepts))
        return {names.get(column, column): value for column, value in row.items()}

    def listed(row):
        year, month, day = [*str(row["born"]).split("-"), "", ""][:3]
        sex = {"F": 8532, "M": 8507}.get(row["sex"], 0)
        return {"person_id": row["person"], "gender_concept_id": sex, "year_of_birth": year,
                "month_of_birth": month, "day_of_birth": day}  # fmt: skip

    header = ["person_id", "gender_concept_id", "year_of_birth"]
    write_csv(folder / "person.csv", [listed(row) for row in rows(person)], header)
    for short, table in ({"condition": condition} | tables).items():
        if short in DATED:
            header = dated(
                short, {"person": "", "date": ""} | ({"end": ""} if short == "period" else {})
            )
            write_csv(
                folder / f"{DATED[short][0]}.csv", [dated(short, r) for r in rows(table)], header
            )
        else:
            write_csv(folder / f"{short}.csv", table)
    named = [
        dict(
            zip(["vocabulary_id", "concept_code"], code.split("/", 1), strict=True),
            concept_id=number,
        )
        for code, number in concepts.items()
    ]
    write_csv(
        folder / "concept.csv",
        named + list(rows(concept)),
        ["concept_id", "vocabulary_id", "concept_code"],
    )


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return str(value) if isinstance(value, date) else json.dumps(value, default=str)


class Site:
    """A folder with a site file, its extract and its workspace."""

    def __init__(self, folder):
        self.folder, self.file = folder, folder / "site.toml"
        self.extract, self.workspace = folder / "extract", folder / "workspace"
        self.settings = {
            "name": "test",
            "source": "omop",
            "path": "extract",
            "gates": ANYTHING_PASSES,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self.set()

    def set(self, **settings):
        self.settings |= settings
        self.file.write_text("".join(f"{k} = {toml(v)}\n" for k, v in self.settings.items()))
        return self

    def omop(self, **tables):
        write_omop(self.extract, **tables)
        return self

    def tables(self, **drawings):
        for name, drawing in drawings.items():
            write_csv(self.extract / f"{name}.csv", drawing)
        return self

    def example(self, name, **changes):
        text = (EXAMPLES / f"{name}.toml").read_text().replace('"../', f'"{EXAMPLES}/../')
        return self.set(**{"gates": {}} | tomllib.loads(text) | changes)

    def build(self, last="splits"):
        build = Build(Workspace(self.workspace), load_site(self.file))
        for stage in STAGES[: STAGES.index(last) + 1]:
            if not build[stage].is_built:
                build.make(stage)
        build.demand(last)
        return build

    def table(self, name):
        """A Delta table's rows, read by delta-rs, with `person` for the source id."""
        stage = "tokens" if name in ("tokens", "subjects", "follow_up") else "splits"
        build = self.build(stage)
        subjects, found = (
            DeltaTable(path).to_pyarrow_table(engine="datafusion").to_pylist()
            for path in (build["tokens"].data / "subjects", build[stage].data / name)
        )
        person = {row["subject_id"]: row["source_id"] for row in subjects}
        return [row | {"person": person[row["subject_id"]]} for row in found]

    def tokens(self, table="tokens"):
        """As 'person day token', without the sexes."""
        found = (row for row in self.table(table) if not row["token"].startswith("sex_"))
        return sorted(f"{row['person']} {row['day']} {row['token']}" for row in found)

    def events(self):
        files = sorted((self.build("events")["events"].data / "meds" / "data").rglob("*.parquet"))
        return [row for file in files for row in pq.read_table(file).to_pylist()]

    def counts(self, stage, name, by, count="rows"):
        totals = {}
        for row in self.build(stage)[stage].summary.counts[name]:
            totals[row[by]] = totals.get(row[by], 0) + row[count]
        return totals


def lines(drawing):
    return sorted(" ".join(line.split()) for line in drawing.strip().splitlines())
