"""The jobs: each target, with what it needs."""

from typing import Any

import dagster as dg

STAGES = ["events", "tokens", "splits"]
SELECTIONS = {
    "build": [*STAGES, "data_report"],
    "train": [*STAGES, "vocabulary", "bundle"],
    "validate": [*STAGES, "outcomes", "validation_report"],
    "predict": ["events", "tokens", "predictions"],
}


def job(name: str, assets: list[str]) -> Any:
    return dg.define_asset_job(name, assets, executor_def=dg.in_process_executor)
