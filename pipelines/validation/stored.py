"""A validation folder, read back."""

import csv
from dataclasses import dataclass
from pathlib import Path

from etl.summary import Row
from model.evaluation.estimates import Estimate
from pipelines.errors import InputError
from pipelines.reports.tables import interval_columns
from pipelines.workspace import read_json

FORMAT = 2
SUMMARY, METRICS = "summary.json", "metrics.csv"
NEED_HOME = (*interval_columns("change_from_home"), "home_auc", "prevalence_ratio")
POOLED_FIGURES = {
    "mean_auc": "Mean AUC within age and sex",
    "mean_lead": "Lead over age and sex",
    "predicted_over_observed": "Predicted over observed",
}


@dataclass(frozen=True)
class StoredReport:
    summary: Row
    metrics: dict[str, Row]  # by token, as text
    weights: str
    window: tuple[str, str]  # the gap, and its length

    @classmethod
    def load(cls, folder: Path) -> StoredReport:
        try:
            summary = read_json(folder / SUMMARY)
            if summary["format"] > FORMAT:
                raise InputError(
                    f"{folder} is a report of format {summary['format']}. Upgrade Castalia."
                )
            with (folder / METRICS).open(encoding="utf-8-sig", newline="") as file:
                metrics = {row["token"]: row for row in csv.DictReader(file)}
            for row in metrics.values():
                estimate_in(row, "auc")
            for name in POOLED_FIGURES:
                summary[name] = summary[name] and Estimate(**summary[name])
            if {
                "site",
                "kind",
                "people_scored",
                "diseases",
                "extract_fingerprint",
            } - summary.keys():
                raise KeyError
            window = summary["cohort"]["gap"], summary["cohort"]["window"]
            return cls(summary, metrics, summary["bundle"]["weights_sha256"], window)
        except FileNotFoundError as error:
            raise InputError(f"{folder} is not a report: there is no {error.filename}.") from None
        except OSError, ValueError, KeyError, TypeError:
            raise InputError(f"{folder} is not a folder as `castalia validate` wrote it.") from None


def estimate_in(row: Row, name: str) -> Estimate | None:
    cells = [row.get(column) for column in interval_columns(name)]
    return None if cells[0] in (None, "") else Estimate(*map(float, cells))  # type: ignore[arg-type]
