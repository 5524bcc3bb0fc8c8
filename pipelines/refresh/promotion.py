"""Changing a site's current model."""

from typing import TYPE_CHECKING

from model.bundle import Bundle, describe
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.refresh.ledger import Entry, Ledger

if TYPE_CHECKING:
    from pipelines.refresh.comparison import Comparison

DECISIONS = ("promoted", "held back", "refused")


def compare_models(build: Build, ledger: Ledger, candidate: int, other: int) -> "Comparison":
    from pipelines.refresh.comparison import compare

    for model in (candidate, other):
        ledger.check_model(model)
    return compare(build, Bundle.load(ledger.bundle(candidate)), Bundle.load(ledger.bundle(other)))


def propose(build: Build, ledger: Ledger, model: int, reason: str = "", **details: str) -> Entry:
    """Records what becomes of a candidate. A person's `reason` decides only what the data leave open."""
    with ledger.lock:
        ledger.check_model(model)
        if (current := ledger.current) in (None, model):
            describe(ledger.bundle(model))
            why = "It is the current model." if current else "There was no model before it."
            ledger.note("promoted", f"{why} {reason}".strip(), model, **details)
        else:
            assert current
            found = compare_models(build, ledger, model, current)
            decision, why = found.decision, f"Against model {current}: {found.reason}"
            if reason:
                decision = "promoted" if decision == "held back" else decision
                why += f" Proposed by hand: {reason}"
            ledger.note(decision, why, model, against=current, **found.figures, **details)
        return ledger.entries(*DECISIONS)[-1]


def roll_back(ledger: Ledger, model: int | None, reason: str) -> Entry:
    """To the model before the current one, or to any that has been current."""
    with ledger.lock:
        if model is None:
            if len(ledger.reigns) < 2:
                raise InputError(f"{ledger.site} has no earlier model to go back to.")
            model = ledger.reigns[-2]
        ledger.check_model(model)
        if model == ledger.current:
            raise InputError(f"Model {model} is the current one.")
        if model not in {entry.model for entry in ledger.entries("promoted")}:
            raise InputError(f"Model {model} was never the current one. Promote it instead.")
        describe(ledger.bundle(model))
        ledger.note("rolled back", f"From model {ledger.current}. {reason}".strip(), model)
        return ledger.entries("rolled back")[-1]
