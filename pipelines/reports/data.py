"""The data report: what became of a site's people and rows, and what the gates said."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from etl.summary import Row, Summary
from pipelines.build import GATES, STAGES, Build
from pipelines.disclosure import SMALLEST_COUNT, is_small, publishable, rounded
from pipelines.reports.render import render
from pipelines.training import cohort_settings
from pipelines.workspace import write_text

REPORT, FAILED_REPORT = "data-report.html", "data-report-failed.html"


def write_data_report(build: Build, last_gate: str) -> Path:
    """A failed build gets a file of its own, so that the last good one keeps its report."""
    verdicts = list(build.verdicts(last_gate))
    reached = STAGES[: STAGES.index(GATES[verdicts[-1].gate]) + 1]
    sections = {"events": _events, "tokens": _tokens, "splits": _splits}
    page = render(
        "data.html",
        site=build.site,
        verdicts=verdicts,
        smallest=SMALLEST_COUNT,
        fingerprint=build.fingerprint,
        cohort=cohort_settings(build) if "splits" in reached else None,
        **{
            name: sections[name](build[name].summary) if name in reached else None
            for name in STAGES
        },
    )
    file = build.folder / (REPORT if verdicts[-1].passed else FAILED_REPORT)
    write_text(file, page)
    if verdicts[-1].passed:
        (build.folder / FAILED_REPORT).unlink(missing_ok=True)
    return file


def _parts(
    rows: list[Row], name: Callable[[Row], str], count: str = "rows"
) -> dict[str, int | None]:
    parts: Counter[str] = Counter()
    for row in rows:
        parts[name(row)] += row[count]
    return publishable(dict(parts.most_common()))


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
    return f"kept: {row['changed']}" if row.get("changed") else "kept"


def _events(summary: Summary) -> dict[str, Any]:
    return {
        "people": _parts(summary.counts["people"], _fate, "people"),
        "rows": _grouped(summary.counts["rows"], "source_table", _fate),
        "absent": summary.facts["absent_tables"],
    }


def _tokens(summary: Summary) -> dict[str, Any]:
    from pipelines.reports.charts import stacked_bars

    def chart(name: str, x: str, colour: str, title: str) -> str:
        rows = [
            row | {"rows": rounded(row["rows"])}
            for row in summary.counts[name]
            if not is_small(row["rows"])
        ]
        return stacked_bars(rows, x, colour, title) if rows else ""

    diagnoses = summary.counts["diagnoses"]
    return {
        "routes": _parts(diagnoses, lambda row: row["route"] or row["dropped"]),
        "fates": _parts(diagnoses, _fate),
        "unmapped": [row | {"rows": rounded(row["rows"])} for row in summary.counts["unmapped"]],
        "lifestyle": {
            row["item"]: publishable(
                {"usable": row["usable"], "unusable": row["rows"] - row["usable"]}
            )
            for row in summary.counts["lifestyle"]
        },
        "by_year": chart("by_year", "year", "kind", "Events"),
        "by_age": chart("by_age", "age", "sex", "First diagnoses"),
    }


def _splits(summary: Summary) -> dict[str, Any]:
    def fate(row: Row) -> str:
        used = "scored" if row["split"] == "longitudinal" else "at risk in training"
        return row["left_out"] or used

    return {
        "people": _grouped(summary.counts["people"], "split", fate, "people"),
        "diseases": summary.facts["trainable_diseases"],
        "late_deaths": rounded(summary.facts["deaths_outside_follow_up"]),
    }
