"""The data report: what became of a site's people and rows, and what the gates said."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from etl.summary import Row, Summary, total
from pipelines.build import FAILED_REPORT, GATES, REPORT, STAGES, Build
from pipelines.disclosure import SMALLEST_COUNT, is_small, publishable, rounded
from pipelines.lineage import lineage
from pipelines.reports.bars import stacked_bars
from pipelines.reports.render import render
from pipelines.training import cohort_settings
from pipelines.workspace import write_text

FEWEST_ROWS_NAMED = 20


def write_data_report(build: Build, last_gate: str) -> Path:
    """A failed build gets a file of its own, so that the last good one keeps its report."""
    verdicts = list(build.verdicts(last_gate))
    reached = STAGES[: STAGES.index(GATES[verdicts[-1].gate]) + 1]
    events, tokens, splits = (build[name].summary if name in reached else None for name in STAGES)
    assert events
    page = render(
        "data.html",
        site=build.site,
        verdicts=verdicts,
        smallest=SMALLEST_COUNT,
        made_from=lineage(build),
        absent=events.facts["absent_tables"],
        has_deaths=total(events.counts["rows"], kind="death", dropped=None) > 0,
        people=publishable(_people(events, splits)),
        rows=publishable(_rows(events, tokens)),
        tokens=tokens and _tokens(tokens),
        splits=splits and splits.facts,
        cohort=splits and cohort_settings(build),
    )
    file = build.folder / (REPORT if verdicts[-1].passed else FAILED_REPORT)
    write_text(file, page)
    if verdicts[-1].passed:
        (build.folder / FAILED_REPORT).unlink(missing_ok=True)
    return file


def _parts(rows: list[Row], name: Callable[[Row], str], count: str = "rows") -> dict[str, int]:
    parts: Counter[str] = Counter()
    for row in rows:
        parts[name(row)] += row[count]
    return dict(parts.most_common())


def _grouped(
    rows: list[Row], by: str, name: Callable[[Row], str], count: str = "rows"
) -> dict[str, Any]:
    groups = dict.fromkeys(row[by] for row in rows)
    return {group: _parts([r for r in rows if r[by] == group], name, count) for group in groups}


def _fate(row: Row) -> str:
    if row["dropped"]:
        return f"dropped: {row['dropped']}" + (
            f" ({row['unreadable']})" if row.get("unreadable") else ""
        )
    detail = row.get("changed") or row.get("sex")
    return f"kept: {detail}" if detail else "kept"


def _short(row: Row, column: str) -> str:
    """These columns can hold free text, so only what is common and shaped like a code is shown."""
    is_code = row["rows"] >= FEWEST_ROWS_NAMED and re.fullmatch(
        r"[\w@+|:.-]{1,20}|ruled out|cause of death", row[column] or ""
    )
    return row[column] if is_code else "other" if row[column] else "none"


def _people(events: Summary, splits: Summary | None) -> dict[str, Any]:
    def use(row: Row) -> str:
        return row["left_out"] or (
            "scored" if row["split"] == "longitudinal" else "at risk in training"
        )

    listed = events.counts["people"]
    people: dict[str, Any] = {
        "listed": _parts(listed, _fate, "people"),
        "dropped": total(listed, "people") - total(listed, "people", dropped=None),
    }
    people |= {name: count for name, count in events.facts.items() if name.endswith("_not_found")}
    if splits:
        people["splits"] = _grouped(splits.counts["people"], "split", use, "people")
        people |= {
            name: splits.facts[name] for name in ("never_followed", "deaths_outside_follow_up")
        }
    return people


def _rows(events: Summary, tokens: Summary | None) -> dict[str, Any]:
    rows: dict[str, Any] = {"tables": _grouped(events.counts["rows"], "source_table", _fate)}
    if tokens:
        diagnoses = tokens.counts["diagnoses"]
        rows["routes"] = _parts(diagnoses, lambda row: row["route"] or row["dropped"])
        rows["fates"] = _parts(diagnoses, _fate)
        rows["statuses"] = _parts(
            tokens.counts["statuses"],
            lambda row: " / ".join(_short(row, c) for c in ("record_type", "status")),
        )
        rows["vocabularies"] = _parts(
            tokens.counts["vocabularies"], lambda row: _short(row, "vocabulary")
        )
        rows["lifestyle"] = {
            row["item"]: {"usable": row["usable"], "unusable": row["rows"] - row["usable"]}
            for row in (*tokens.counts["lifestyle"], *tokens.counts.get("measurements", []))
        }
    return rows


def _tokens(summary: Summary) -> dict[str, Any]:
    def blurred(name: str) -> list[Row]:
        return [
            row | {"rows": rounded(row["rows"])}
            for row in summary.counts[name]
            if not is_small(row["rows"])
        ]

    return {
        "unmapped": blurred("unmapped"),
        "by_year": stacked_bars(blurred("by_year"), "year", "kind"),
        "by_age": stacked_bars(blurred("by_age"), "age", "sex"),
    }
