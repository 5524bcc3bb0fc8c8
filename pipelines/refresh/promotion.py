"""Changing a site's current model."""

from typing import TYPE_CHECKING

from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.refresh.erasure import lost_training_people
from pipelines.refresh.ledger import DECISIONS, Entry, Ledger

if TYPE_CHECKING:
    from pipelines.refresh.comparison import Comparison


def compare_models(build: Build, ledger: Ledger, candidate: int, other: int) -> Comparison:
    from pipelines.refresh.comparison import compare

    return compare(build, ledger.load(candidate), ledger.load(other))


def propose(build: Build, ledger: Ledger, model: int, reason: str = "", **details: str) -> Entry:
    """Records what becomes of a candidate. A person's `reason` decides only what the data leave open."""
    with ledger.lock:
        ledger.check_model(model)
        ledger.origin(model)
        if why := _unopposed(ledger, model):
            ledger.note("promoted", f"{why} {reason}".strip(), model, **details)
        else:
            current = ledger.current
            assert current
            found = compare_models(build, ledger, model, current)
            decision, why = found.decision, f"Against model {current}: {found.reason}"
            if reason:
                decision = "promoted" if decision == "held back" else decision
                why += f" Proposed by hand: {reason}"
            if decision != "promoted" and current in lost_training_people(ledger):
                why += f" People who have since been erased trained model {current}, which stays current."
            ledger.note(decision, why, model, against=current, **found.figures, **details)
        return ledger.entries(*DECISIONS)[-1]


def roll_back(ledger: Ledger, model: int | None, reason: str) -> Entry:
    """To the model before the current one, or to any that has been current."""
    with ledger.lock:
        if model is None:
            if not (earlier := [n for n in ledger.reigns[:-1] if n in ledger.models]):
                raise InputError(f"{ledger.site} has no earlier model to go back to.")
            model = earlier[-1]
        ledger.check_model(model)
        if model == ledger.current:
            raise InputError(f"Model {model} is the current one.")
        if model not in {entry.model for entry in ledger.entries("promoted")}:
            raise InputError(f"Model {model} was never the current one. Promote it instead.")
        ledger.origin(model)
        if model in lost_training_people(ledger):
            reason += " People who have since been erased trained it."
        ledger.note("rolled back", f"From model {ledger.current}. {reason.strip()}".strip(), model)
        return ledger.entries("rolled back")[-1]


def _unopposed(ledger: Ledger, model: int) -> str | None:
    if not (current := ledger.current):
        return "There was no model before it."
    if current == model:
        return "It is the current model."
    return (damage := ledger.damage(current)) and f"Model {current} cannot be used: {damage}"
