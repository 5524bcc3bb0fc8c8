"""From a health system's records to a validated disease-trajectory model."""

from castalia.analyses import burden, explain, pool, similar, study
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
    "Proposed", "Risk", "Sampled", "Trained", "Validated", "build", "burden", "check", "demo",
    "explain", "export", "import_delphi", "init", "pool", "predict", "predict_history", "sample",
    "similar", "study", "train", "ui", "validate",
]  # fmt: skip
