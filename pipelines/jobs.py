"""The jobs: each target, with what it needs."""

from pipelines.build import STAGES

SELECTIONS = {
    "build": [*STAGES, "data_report"],
    "train": [*STAGES, "vocabulary", "bundle"],
    "validate": [*STAGES, "outcomes", "validation_report"],
    "predict": ["events", "tokens", "predictions"],
    "sample": ["events", "tokens", "samples"],
    "burden": ["events", "tokens", "burden_report"],
    "study": [*STAGES, "vocabulary", "outcomes", "study_report"],
    "forecast": ["events", "forecast_report"],
    "refresh": [
        *STAGES,
        "vocabulary",
        "outcomes",
        "drift",
        "candidate",
        "promotion",
        "external_validations",
    ],
}
