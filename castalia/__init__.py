"""From a health system's records to a validated disease-trajectory model."""

from castalia.api import build, check, demo, export, import_delphi, init, train, ui, validate
from castalia.futures import predict, predict_history, sample
from castalia.results import (
    Built,
    Checked,
    Demo,
    Imported,
    Predicted,
    Proposed,
    Risk,
    Sampled,
    Trained,
    Validated,
)
from pipelines.errors import CastaliaError, GateFailed, InputError

__all__ = [
    "Built", "CastaliaError", "Checked", "Demo", "GateFailed", "Imported", "InputError", "Predicted",
    "Proposed", "Risk", "Sampled", "Trained", "Validated", "build", "check", "demo", "export",
    "import_delphi", "init", "predict", "predict_history", "sample", "train", "ui", "validate",
]  # fmt: skip
