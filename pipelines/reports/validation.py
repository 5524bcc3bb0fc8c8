"""The validation folder: report.html, summary.json and metrics.csv, fit to leave the site."""

import csv
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from etl.summary import Row
from model.bundle import Bundle
from model.evaluation import Discrimination, Estimate
from model.vocabulary import DEATH
from pipelines.build import Build
from pipelines.disclosure import is_small, publishable, rounded, shown
from pipelines.outputs import new_folder
from pipelines.reports.render import render
from pipelines.reports.wording import calibration_verdict, findings, headline
from pipelines.training import cohort_settings
from pipelines.validation import Validation
from pipelines.workspace import write_json, write_text

REPORT_KIND = "validation report"
FORMAT = 1
ESTIMATES = ("auc", "baseline_auc", "lead", "predicted_over_observed")
COLUMNS = (
    *("token", "title", "status", "at_risk", "cases", "predicted", "observed"),
    *(name + end for name in ESTIMATES for end in ("", "_low", "_high")),
    "calibration",
)
DISEASES_CHARTED = 30


def write_validation_report(
    build: Build, bundle: Bundle, result: Validation, out: Path
) -> dict[str, Any]:
    metrics = _metrics(build, bundle, result)
    summary = _summary(build, bundle, result, metrics)
    with new_folder(out, REPORT_KIND) as draft:
        write_json(draft / "summary.json", summary)
        with (draft / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(metrics)
        page = render("validation.html", summary=summary, metrics=metrics, charts=_charts(metrics))
        write_text(draft / "report.html", page)
    return summary


def _metrics(build: Build, bundle: Bundle, result: Validation) -> list[Row]:
    evaluation, site, rows = result.evaluation, build.site, []
    for i, outcome in enumerate(bundle.vocabulary.outcomes):
        if not bundle.vocabulary.learnt[i]:
            continue
        calibration, cases = evaluation.calibration[i], int(evaluation.cases[i])
        row: Row = dict.fromkeys(COLUMNS) | {
            "token": outcome.token,
            "title": outcome.title.lstrip("=+-@\t\r"),  # a spreadsheet would run it
            "status": "too few cases" if result.recorded[i] else "not recorded",
            "at_risk": rounded(evaluation.at_risk[i]),
            "cases": shown(cases),
        }
        if result.recorded[i] and not is_small(evaluation.at_risk[i]):
            row["predicted"] = round(calibration.predicted, 1)
            row["observed"] = None if is_small(cases) else round(calibration.observed, 1)
        if discrimination := evaluation.discrimination.get(i):
            row["status"] = "judged"
            estimates = dict(vars(discrimination))
            if outcome.token != DEATH or site.cohort.deaths_complete:
                estimates["predicted_over_observed"] = calibration.ratio
                row["calibration"] = calibration_verdict(_plain(calibration.ratio))
            for name, estimate in estimates.items():
                row |= dict(
                    zip(
                        [name, f"{name}_low", f"{name}_high"],
                        _plain(estimate).values(),
                        strict=True,
                    )
                )
        rows.append(row)
    return rows


def _summary(
    build: Build, bundle: Bundle, result: Validation, metrics: list[Row]
) -> dict[str, Any]:
    evaluation, origin = result.evaluation, bundle.origin
    people = publishable({row["left_out"] or "scored": row["people"] for row in result.attrition})
    diseases = [row for row in metrics if row["token"] != DEATH]
    total = evaluation.total_calibration
    if any(row["cases"] is None for row in diseases):
        total = replace(total, observed=rounded(total.observed) or 0)
    enough = evaluation.cases[:-1].sum() >= build.site.cohort.min_cases and total.observed
    summary = {
        "format": FORMAT,
        "site": build.site.name,
        "kind": "internal" if result.at_home else "external",
        "people_scored": people.pop("scored", 0),
        "people_left_out": people,
        "diseases": {
            status: sum(row["status"] == status for row in diseases)
            for status in ("judged", "too few cases", "not recorded")
        },
        **_means(evaluation.mean_discrimination),
        "predicted_over_observed": _plain(total.ratio) if enough else None,
        "death": next((row for row in metrics if row["token"] == DEATH), None),
        "known_token_share": round(result.known_share, 2),
        "bridged_token_share": round(result.bridged_share, 2),
        "cohort": cohort_settings(build),
        "changed_tolerances": build.site.gates.changed(),
        "extract_fingerprint": build.fingerprint,
        "castalia_version": version("castalia"),
        "bundle": {
            **{
                name: origin[name]
                for name in ("site", "population", "created_at", "training_end", "weights_sha256")
            },
            "changed_tolerances": origin["changed_tolerances"],
            "token_rules": origin["token_rules"],
            "ages": [bundle.reach.youngest, bundle.reach.oldest - 1],
        },
    }
    return {"verdict": headline(summary), "findings": findings(summary), **summary}


def _means(mean: Discrimination | None) -> dict[str, Any]:
    return {f"mean_{name}": mean and _plain(getattr(mean, name)) for name in ESTIMATES[:3]}


def _plain(estimate: Estimate) -> dict[str, float]:
    return {name: round(value, 4) for name, value in asdict(estimate).items()}


def _charts(metrics: list[Row]) -> dict[str, str]:
    judged = [row for row in metrics if row["status"] == "judged"]
    if not judged:
        return {}
    from pipelines.reports import charts

    commonest = sorted(judged, key=lambda row: -row["cases"])[:DISEASES_CHARTED]
    labelled = [
        row | {"label": f"{row['token']} {row['title']}".removeprefix("death ")}
        for row in commonest
    ]
    counted = [row for row in judged if row["calibration"] and row["predicted"]]
    drawn: dict[str, str] = {
        "auc": charts.against_diagonal(
            judged,
            ("baseline_auc", "AUC of age and sex alone"),
            ("auc", "AUC of the model"),
            log=False,
        ),
        "intervals": charts.auc_intervals(sorted(labelled, key=lambda row: -row["auc"])),
    }
    if counted:
        axes = ("predicted", "Predicted cases"), ("observed", "Observed cases")
        drawn["calibration"] = charts.against_diagonal(counted, *axes, log=True)
    return drawn
