"""From a health system's records to a validated disease-trajectory model."""

from castalia.analyses import burden, explain, forecast, pool, similar, study
from castalia.api import build, check, demo, export, import_delphi, init, train, ui, validate
from castalia.futures import predict, predict_history, sample
from castalia.results import (
    Built,
    Checked,
    Compared,
    Decided,
    Demo,
    Erasure,
    Imported,
    Model,
    Predicted,
    Proposed,
    Pruned,
    Rebuilt,
    Refreshed,
    Risk,
    Sampled,
    Trained,
    Validated,
)
from castalia.upkeep import (
    compare,
    erase,
    models,
    promote,
    prune,
    rebuild,
    record,
    refresh,
    rollback,
)
from pipelines.errors import CastaliaError, GateFailed, InputError

__all__ = [
    "Built", "CastaliaError", "Checked", "Compared", "Decided", "Demo", "Erasure", "GateFailed",
    "Imported", "InputError", "Model", "Predicted", "Proposed", "Pruned", "Rebuilt", "Refreshed",
    "Risk", "Sampled", "Trained", "Validated", "build", "burden", "check", "compare", "demo",
    "erase", "explain", "export", "forecast",
    "import_delphi", "init", "models", "pool", "predict",
    "predict_history", "promote", "prune", "rebuild", "record", "refresh", "rollback", "sample",
    "similar", "study", "train", "ui", "validate",
]  # fmt: skip
