"""A site file from a look at the extract. What the data settle is set; what they leave open is said."""

import os
import re
import textwrap
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import tomlkit

from etl.code_evidence import code_system_evidence, count_short_icd9
from etl.events import all_tables
from etl.extract.containers import Container, open_container
from etl.settings import Reading, is_catalog
from etl.sources import SOURCES
from etl.splits import resolve_cutoff
from etl.summary import Row, total
from pipelines.errors import InputError
from pipelines.onboarding.guess_tables import guess_tables
from pipelines.onboarding.trial import Trial, trial_build
from pipelines.site import as_site
from pipelines.workspace import Workspace

CLEAR_SHARE = 0.9
MOST_NAMED = 30
SHIFTED_PAST = 2100
LEAST_SHARE_OF_A_SYSTEM = 0.01
GUESSED = (
    "Guessed from the headings: check each line. Date billing codes by the end of their visit."
)
EXAMPLES = {"date_order": "dmy", "two_digit_years_from": 1930, "day_numbers": "sas"}
QUESTIONS = {
    "date_order": 'Dates such as 01/02/2020 are "dmy" or "mdy". Say which.',
    "two_digit_years_from": "Some years have two digits. Give the first of the 100 years they lie in.",
    "day_numbers": 'Some dates are numbers of days, as "sas" or "excel" count them. Say which.',
}


@dataclass
class Draft:
    """Lines of a site file, by table. One that is not `active` is written as a comment."""

    lines: dict[str, list[str]] = field(default_factory=lambda: {"": []})

    def add(self, table: str, key: str, value: Any, why: str = "", active: bool = True) -> None:
        if isinstance(value, dict):
            (inline := tomlkit.inline_table()).update(value)
            value = inline
        line = f"{key} = {tomlkit.item(value).as_string()}"
        self.lines.setdefault(table, []).extend(
            [f"# {why}"] * bool(why) + [line if active else f"# {line}"]
        )

    def __str__(self) -> str:
        def heading(table: str) -> list[str]:
            name, _, number = table.partition("#")
            return [f"[[{name}]]" if number else f"[{name}]"] * bool(name)

        return (
            "\n\n".join("\n".join(heading(table) + lines) for table, lines in self.lines.items())
            + "\n"
        )


def propose(file: Path, reading: Reading, workspace: Workspace) -> tuple[Draft, list[str]]:
    """The site file, and what would still stop a build."""
    if is_catalog(reading.path):
        raise InputError("Write the site file for a catalog by hand, then run `castalia check`.")
    draft = Draft()
    with closing(open_container(reading.path, reading.schemas)) as container:
        source = reading.source or _recognise(container)
        draft.add("", "name", re.sub(r"[^\w.-]+", "-", file.stem).strip(".-")[:64] or "site")
        draft.add("", "source", source)
        draft.add("", "path", _relative(reading.path, file))
        for key, value in reading.model_dump(
            by_alias=True, exclude_defaults=True, include={"schemas", "encoding"}
        ).items():
            draft.add("", key, value)
        if source == "tables":
            for table, settings in guess_tables(container, reading.encoding, workspace).items():
                for number, (key, value) in enumerate(settings.items()):
                    draft.add(
                        table,
                        key,
                        value,
                        GUESSED * (not number),
                    )

    # Codes can be judged only once dates can be read, so a step that sets anything is tried anew.
    steps = [_settle_dates, _settle_codes]
    while True:
        settings = _settings(draft)
        with trial_build(workspace, as_site(settings, file)) as trial:
            while steps and settings == _settings(draft):
                steps.pop(0)(draft, trial, file)
            if settings == _settings(draft):
                return draft, _finish(draft, trial)


def _settings(draft: Draft) -> dict[str, Any]:
    return {key: value for key, value in tomlkit.parse(str(draft)).unwrap().items() if value != {}}


def _recognise(container: Container) -> str:
    found = [name for name, source in SOURCES.items() if any(map(container.find, source.signs))]
    if len(found) > 1:
        raise InputError(
            f"{container.label} could be {' or '.join(found)}. Say which with --source."
        )
    return found[0] if found else "tables"


def _relative(path: Path | str, file: Path) -> str:
    if isinstance(path, str):
        return path
    relative = Path(os.path.relpath(path, file.parent))
    return (path if relative.parts[:3] == ("..",) * 3 else relative).as_posix()


def _settle_dates(draft: Draft, trial: Trial, file: Path) -> None:
    tables = trial.reader.dates.values()
    undecided, orders = (
        {key for dates in tables for key in dates.undecided},
        {d.order for d in tables} - {None},
    )
    if "date_order" in undecided and len(orders) == 1:
        undecided.remove("date_order")
        draft.add(
            "", "date_order", orders.pop(), "A number over 12 in some of the dates shows this."
        )
    for key in sorted(undecided):
        draft.add("", key, EXAMPLES[key], QUESTIONS[key], active=False)


def _settle_codes(draft: Draft, trial: Trial, file: Path) -> None:
    if "tokens" not in trial.summaries:
        return
    engine, site = trial.reader.engine, trial.site
    evidence = code_system_evidence(engine)
    coded = [row for row in evidence if row["fitting"] >= CLEAR_SHARE * row["rows"]]
    nine, ten = total(coded, "only_icd9"), total(coded, "only_icd10")
    systems = [
        name
        for name, rows in [("icd9cm", nine), ("icd10", ten)]
        if rows > LEAST_SHARE_OF_A_SYSTEM * (nine + ten)
    ]
    if "icd10" in systems and (other := _lookalike(coded, ten)):
        why = f"The codes could be ICD-10 or {other}, which spells other diseases alike. If ICD-10:"
        draft.add("codes", "source_values", "icd10", why, active=False)
    elif systems:
        why = f"Of the sampled codes that nothing names, {nine:,} fit only ICD-9-CM and {ten:,} only ICD-10."
        draft.add("codes", "source_values", systems[0] if len(systems) == 1 else "mixed", why)
        worded = [
            row["record_type"]
            for row in evidence
            if row["words"] >= CLEAR_SHARE * row["all_rows"] and row["record_type"]
        ]
        if worded:
            types = [int(name) if name.isdigit() else name for name in worded]
            draft.add(
                "codes",
                "exclude_types",
                types,
                "Rows of these types hold words, not diagnosis codes.",
            )
    elif (fitting := total(evidence, "fitting")) > (unnamed := total(evidence)) / 2:
        nine, ten = total(evidence, "only_icd9"), total(evidence, "only_icd10")
        why = f"{fitting:,} of {unnamed:,} sampled codes fit a system. If it is theirs, map the others:"
        draft.add("codes", "source_values", "icd9cm" if nine > ten else "icd10", why, active=False)
    if short := count_short_icd9(engine):
        why = f"{short:,} sampled ICD-9-CM codes lack last digits. Map those whose longer forms agree."
        draft.add("codes", "short_icd9", True, why)
    if engine.count("diagnoses WHERE vocabulary = 'ICD8'"):
        folders = [file.parent, *([site.path] if isinstance(site.path, Path) else [])]
        found = [
            f
            for folder in folders
            for name in ("*icd8*.t*", "10654_2023_1027*")
            for f in sorted(folder.glob(name))
        ]
        why = "ICD-8 needs the map of Pedersen et al. 2023, doi:10.1007/s10654-023-01027-y."
        draft.add(
            "codes",
            "icd8_map",
            _relative(found[0], file) if found else "icd8.tsv",
            why,
            active=bool(found),
        )


def _lookalike(evidence: list[Row], icd10_rows: int) -> str | None:
    if total(evidence, "padded") > LEAST_SHARE_OF_A_SYSTEM * icd10_rows:
        return "Read"
    return "ICPC" if total(evidence, "not_icpc") <= LEAST_SHARE_OF_A_SYSTEM * icd10_rows else None


def _note_unread(draft: Draft, trial: Trial) -> None:
    extract = trial.reader.extract
    read = {part.label for table in all_tables(trial.site) for part in trial.reader.parts(table)}
    found = (part for parts in extract.main.tables().values() for part in parts)
    if unread := sorted({part.place.name for part in found if part.label not in read}):
        names = ", ".join(unread[:MOST_NAMED]) + ", ..." * (len(unread) > MOST_NAMED)
        draft.lines[""] += textwrap.wrap(
            f"Not read: {names}", initial_indent="# ", subsequent_indent="#   ", width=100
        )


def _finish(draft: Draft, trial: Trial) -> list[str]:
    _note_unread(draft, trial)
    facts = trial.summaries["tokens"].facts if "tokens" in trial.summaries else {}
    if trial.site.source == "delphi-bin" and facts:
        _propose_ages(draft, trial)
    elif (last := facts.get("last_diagnosis_month")) and last.year > SHIFTED_PAST:
        why = (
            "Dates run far into the future, so they are shifted and no calendar day suits everyone."
        )
        draft.add("cohort", "cutoff", {"after": "entry", "by": "1y"}, why)
        draft.add("cohort", "data_end", date(last.year + 5, 12, 31))
    elif end := trial.data_end or facts.get("data_end"):
        why = "From a sample. Left out, both are found from all the data, and move on with each delivery."
        draft.add("cohort", "data_end", end, why, active=False)
        draft.add("cohort", "cutoff", resolve_cutoff(trial.site.cohort, end), active=False)
    return [message for message, _ in trial.problems()]


def _propose_ages(draft: Draft, trial: Trial) -> None:
    oldest = trial.reader.engine.value("SELECT max(age_days) FROM tokens") / 365.25
    why = "If all who live are followed to one age, say so. Else each diagnosis is followed for two years."
    draft.add("delphi-bin", "followed_to_age", round(oldest), why, active=False)
    draft.add(
        "cohort",
        "cutoff",
        {"age": min(60, int(0.75 * oldest))},
        "The files have ages and no calendar.",
    )
