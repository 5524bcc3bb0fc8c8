"""From a health system's records to a validated disease-trajectory model."""

from castalia.api import build, check, demo, export, init, predict, train, ui, validate
from castalia.results import Built, Checked, Demo, Predicted, Proposed, Trained, Validated
from pipelines.errors import CastaliaError, GateFailed, InputError

__all__ = [
    "Built", "CastaliaError", "Checked", "Demo", "GateFailed", "InputError", "Predicted", "Proposed",
    "Trained", "Validated", "build", "check", "demo", "export", "init", "predict", "train", "ui",
    "validate",
]  # fmt: skip
