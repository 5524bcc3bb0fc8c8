"""The functions of the API that keep a site's model up to date, and its workspace in order."""

from typing import TYPE_CHECKING

from castalia.arguments import PathLike, as_path, check_positive, open_runner
from castalia.results import Compared, Decided, Erasure, Model, Pruned, Rebuilt, Refreshed
from pipelines.errors import GateFailed, InputError, as_input_errors

if TYPE_CHECKING:
    from pipelines.build import Build
    from pipelines.refresh.ledger import Entry, Ledger


@as_input_errors()
def refresh(
    site: PathLike, *, minutes: float | None = None, workspace: PathLike | None = None
) -> Refreshed:
    """One round: wait for the delivery, build, train, compare, promote, and validate elsewhere."""
    from pipelines.refresh.alarms import alarming, unheard
    from pipelines.refresh.ledger import CURRENT
    from pipelines.refresh.once import refresh_once
    from pipelines.workspace import Workspace

    check_positive(minutes=minutes)
    with alarming(space := Workspace(workspace), as_path(site)):
        outcome, said, ledger = refresh_once(space, as_path(site), minutes)
    said += unheard(as_path(site))
    return Refreshed(outcome, said, ledger.folder / CURRENT if ledger.current else None)


@as_input_errors()
def models(site: PathLike, *, workspace: PathLike | None = None) -> list[Model]:
    """The models that a site keeps, oldest first."""
    from pipelines.refresh.ledger import DECISIONS
    from pipelines.refresh.rebuilding import obstacles

    ledger = _ledger(site, workspace)
    words = {"added": "not compared", "promoted": "earlier"}
    status = {e.model: words.get(e.action, e.action) for e in ledger.entries("added", *DECISIONS)}
    status[ledger.current] = "current"
    found = []
    for n, why in obstacles(ledger).items():
        origin = {"created_at": ledger.models[n].at} if ledger.damage(n) else ledger.origin(n)
        dates = origin["created_at"], origin.get("training_end")
        found.append(Model(n, ledger.bundle(n), status[n], *dates, why))
    return found


@as_input_errors()
def record(site: PathLike, *, workspace: PathLike | None = None) -> list[Decided]:
    """All that was decided about a site's deliveries and models, oldest first."""
    return [*map(_decided, _ledger(site, workspace).entries())]


@as_input_errors()
def compare(
    site: PathLike, model: int, other: int | None = None, *, workspace: PathLike | None = None
) -> Compared:
    """Compare a model with another, or the current one, as a refresh would. This decides nothing."""
    from pipelines.refresh.promotion import compare_models

    ledger = _ledger(site, workspace)
    if not (other := other or ledger.current):
        raise InputError(f"{ledger.site} has no current model. Name two models.")
    return Compared(**vars(compare_models(_good_build(site, workspace), ledger, model, other)))


@as_input_errors()
def promote(
    site: PathLike, model: int | PathLike, *, reason: str = "", workspace: PathLike | None = None
) -> Decided:
    """Make a model, by its number or its folder, the current one if it is no worse.

    Where the data leave that open, a `reason` decides it.
    """
    from model.bundle import Bundle
    from pipelines.refresh.promotion import propose

    ledger = _ledger(site, workspace)
    if not isinstance(model, int):
        bundle = Bundle.load(folder := as_path(model))
        known = ledger.with_weights(bundle.origin.pop("weights_sha256"))
        model = known or ledger.add(bundle, f"Copied from {folder}.", out=str(folder))
    decision = propose(_good_build(site, workspace), ledger, model, reason.strip())
    if decision.action == "held back":
        raise GateFailed(f"{decision}\nTo promote it all the same, give a `reason`.")
    if decision.action == "refused":
        raise GateFailed(str(decision))
    return _decided(decision)


@as_input_errors()
def rollback(
    site: PathLike, model: int | None = None, *, reason: str = "", workspace: PathLike | None = None
) -> Decided:
    """Go back to the model before the current one, or to any that has been current."""
    from pipelines.refresh.promotion import roll_back

    return _decided(roll_back(_ledger(site, workspace), model, reason))


@as_input_errors()
def rebuild(
    folder: PathLike,
    out: PathLike,
    *,
    bundle: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Rebuilt:
    """Make a bundle or a validation report again from the stored data that it names."""
    from pipelines.refresh.rebuilding import rebuild
    from pipelines.workspace import Workspace

    space, frozen = Workspace(workspace), as_path(bundle) if bundle else None
    return Rebuilt(as_path(out), rebuild(space, as_path(folder), as_path(out), frozen))


@as_input_errors()
def erase(site: PathLike, ids: PathLike, *, workspace: PathLike | None = None) -> Erasure:
    """Remove the people whose ids a file lists from every stored version and all later builds."""
    from pipelines.refresh import erasure
    from pipelines.refresh.ledger import Ledger
    from pipelines.site import load_site

    space = _ledger(site, workspace).workspace
    listed, found, sites = erasure.erase(space, load_site(as_path(site)), as_path(ids))
    bundles = [
        as_path(ledger.models[model].details.get("out", ledger.bundle(model)))
        for ledger in (Ledger(space, name) for name in sites)
        for model in erasure.lost_training_people(ledger)
        if model in ledger.models
    ]
    return Erasure(listed, found, sites, bundles)


@as_input_errors()
def prune(site: PathLike, *, keep: int, workspace: PathLike | None = None) -> Pruned:
    """Remove all but the newest models, and the stored versions that nothing kept needs."""
    from pipelines.refresh.pruning import prune

    check_positive(keep=keep)
    ledger = _ledger(site, workspace)
    return Pruned(*prune(ledger.workspace, ledger.site, keep))


def _ledger(site: PathLike, workspace: PathLike | None) -> Ledger:
    from pipelines.refresh.ledger import Ledger
    from pipelines.site import load_site
    from pipelines.workspace import Workspace

    name, space = load_site(as_path(site)).name, Workspace(workspace)
    if name not in space.site_names():  # an erasure in the wrong workspace would seem to succeed
        raise InputError(
            f"The workspace {space.root} has no site {name}. Is it the right workspace?"
        )
    return Ledger(space, name)


def _good_build(site: PathLike, workspace: PathLike | None) -> Build:
    """Of the delivery that a refresh took last: the extract may hold one that was stopped."""
    from pipelines.build import Build
    from pipelines.site import load_site

    ledger = _ledger(site, workspace)
    if taken := ledger.entries("taken"):
        return Build(ledger.workspace, load_site(as_path(site)), taken[-1].details)
    return open_runner(site, workspace).ready("events")


def _decided(entry: Entry) -> Decided:
    return Decided(**entry.model_dump(), text=str(entry))
