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


@dataclass(frozen=True)
class StoredReport:
    summary: Row
    metrics: dict[str, Row]  # by token, as text
    weights: str

    @classmethod
    def load(cls, folder: Path) -> "StoredReport":
        try:
            summary = read_json(folder / SUMMARY)
            if summary["format"] > FORMAT:
                raise InputError(
                    f"{folder} is a report of format {summary['format']}. Upgrade Castalia."
                )
            with (folder / METRICS).open(encoding="utf-8", newline="") as file:
                metrics = {row["token"]: row for row in csv.DictReader(file)}
            for row in metrics.values():
                estimate_in(row, "auc")
            return cls(summary, metrics, summary["bundle"]["weights_sha256"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{folder} is not a folder as `castalia validate` wrote it.") from None


def estimate_in(row: Row, name: str) -> Estimate | None:
    cells = [row.get(column) for column in interval_columns(name)]
    return None if cells[0] in (None, "") else Estimate(*map(float, cells))  # type: ignore[arg-type]
