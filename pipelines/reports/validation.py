"""The validation report's page. It is drawn from the summary and the metrics, and nothing else."""

import base64
import hashlib
from importlib.resources import files

from etl.summary import Row
from pipelines.reports import charts
from pipelines.reports.render import render
from pipelines.reports.tables import flat

DISEASES_CHARTED = 30
RISK_AXES = ("predicted", "Predicted risk"), ("observed", "Observed risk")


def validation_page(summary: Row, metrics: list[Row]) -> str:
    script = (files("pipelines.reports") / "templates/table.js").read_text(encoding="utf-8")
    return render(
        "validation.html",
        summary=summary,
        metrics=metrics,
        charts=_charts(summary, [row for row in metrics if row["status"] == "judged"]),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _charts(summary: Row, judged: list[Row]) -> dict[str, str]:
    """One that has no data is empty."""
    commonest = sorted(judged, key=lambda row: -row["cases"])[:DISEASES_CHARTED]
    labelled = [
        row | {"label": f"{row['token']} {row['title']}".removeprefix("death ")}
        for row in commonest
    ]
    moved = [row for row in judged if row["home_auc"]]
    drawn: dict[str, str] = {
        "auc": charts.against_diagonal(
            judged,
            ("baseline_auc", "AUC of age and sex alone"),
            ("auc", "AUC of the model"),
            log=False,
        ),
        "cases": charts.against_diagonal(
            [row for row in judged if row["calibration"] and row["predicted"]],
            ("predicted", "Predicted cases"),
            ("observed", "Observed cases"),
            log=True,
        ),
        "intervals": charts.intervals(
            sorted(labelled, key=lambda row: -row["auc"]),
            "auc",
            "AUC within age and sex",
            "baseline_auc",
        ),
        "risks": charts.against_diagonal(summary["calibration"], *RISK_AXES, log=True),
        "home": charts.against_diagonal(
            moved, ("home_auc", "AUC at home"), ("auc", "AUC here"), log=False
        ),
        "shift": charts.points(
            [row for row in moved if row["incidence_ratio"]],
            ("incidence_ratio", "Incidence here over that in training"),
            ("change_from_home", "Change in AUC"),
        ),
    }
    for name, title in [("by_gap", "Gap, in years"), ("by_horizon", "Horizon, in years")]:
        rows = [
            {"years": row["years"], "by": by} | flat({"auc": row[key]})
            for row in summary[name]
            for by, key in [("the model", "auc"), ("age and sex", "baseline_auc")]
            if row[key]
        ]
        drawn[name] = charts.lines(rows, ("years", title), ("auc", "Mean AUC"), "by")
    for name, group in summary["groups"].items():
        drawn[f"risks {name}"] = charts.against_diagonal(group["calibration"], *RISK_AXES, log=True)
        floor = -0.2 * max((row["benefit"] for row in group["decisions"]), default=0)
        drawn[f"decisions {name}"] = charts.lines(
            [row for row in group["decisions"] if row["benefit"] >= floor],
            ("threshold", "Risk at which to act"),
            ("benefit", "Net benefit for 1,000 people"),
            "act on",
        )
    return drawn
