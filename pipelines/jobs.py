"""The jobs: each target, with what it needs."""

STAGES = ["events", "tokens", "splits"]
SELECTIONS = {
    "build": [*STAGES, "data_report"],
    "train": [*STAGES, "vocabulary", "bundle"],
    "validate": [*STAGES, "outcomes", "validation_report"],
    "predict": ["events", "tokens", "predictions"],
    "sample": ["events", "tokens", "samples"],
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
