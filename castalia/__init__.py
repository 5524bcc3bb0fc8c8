"""From a health system's records to a validated disease-trajectory model."""

from castalia.api import (
    Built,
    Demo,
    Predicted,
    Trained,
    Validated,
    build,
    demo,
    export,
    predict,
    train,
    ui,
    validate,
)
from pipelines.errors import CastaliaError, GateFailed, InputError

__all__ = [
    "Built", "CastaliaError", "Demo", "GateFailed", "InputError", "Predicted", "Trained",
    "Validated", "build", "demo", "export", "predict", "train", "ui", "validate",
]  # fmt: skip
