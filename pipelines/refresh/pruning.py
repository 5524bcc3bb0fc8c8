"""Removing old models, and the stored versions that nothing kept was made from."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from model.bundle import describe
from model.errors import ModelError
from pipelines.build import CURRENT, STAGES
from pipelines.errors import InputError
from pipelines.outputs import check_only_holds
from pipelines.refresh.drift import last_good
from pipelines.refresh.ledger import Ledger
from pipelines.stage import stored_stages
from pipelines.workspace import Workspace, read_json


def prune(workspace: Workspace, site: str, keep: int) -> tuple[list[int], int]:
    """Returns the models removed, and how many stored stages were."""
    ledger = Ledger(workspace, site)
    with ledger.lock:
        kept = _kept(ledger, keep)
        # A model that started from another needs its weights to be rebuilt, but not its data.
        parents = {ledger.with_weights(ledger.models[n].details["started_from"]) for n in kept}
        removed = []
        for model in sorted(ledger.models.keys() - kept - parents):
            with suppress(InputError):  # it stays if someone has put a file of their own in it
                check_only_holds(ledger.bundle(model), "bundle")
                ledger.note("pruned", f"Only the newest {keep} are kept.", model)
                ledger.discard(model)
                removed.append(model)
        needed = {
            version
            for model in kept
            for version in ledger.models[model].details["data_versions"].values()
        }
        return removed, _prune_stages(workspace, ledger, {*needed, *_behind_reports(workspace)})


def _kept(ledger: Ledger, keep: int) -> set[int]:
    """The newest, the current one and the one before it, and those still where `train` wrote them."""
    models = ledger.models
    kept = {*list(models)[-keep:], *ledger.reigns[-2:]} & models.keys()
    for model, added in models.items():
        try:
            if describe(Path(added.details["out"]))["checksum"] == added.details["weights"]:
                kept.add(model)
        except KeyError, ModelError:
            continue
    return kept


def _behind_reports(workspace: Workspace) -> Iterator[str]:
    """What any site's kept models were validated on."""
    for ledger in (Ledger(workspace, name) for name in workspace.site_names()):
        for model in ledger.models:
            for summary in ledger.reports(model).glob("[!.]*/summary.json"):
                yield from read_json(summary)["data_versions"].values()


def _prune_stages(workspace: Workspace, ledger: Ledger, needed: set[str]) -> int:
    """What was built since the last good events may be in use, and stays.

    So does what has no `built_at`: nothing says which bundles an earlier release made from it.
    """
    folder = workspace.folder("sites", ledger.site)
    with workspace.scratch(ledger.site) as scratch:
        if (folder / CURRENT).exists():
            current = read_json(folder / CURRENT)
            needed = needed | {Path(current[stage]).parent.name for stage in STAGES}
        built = {
            s.folder.name: s.record.get("built_at", 0) for s in stored_stages(folder, "events")
        }
        good = (last_good(ledger) or {}).get("data_versions", {}).get("events")
        since = built.get(good, max(built.values(), default=0))
        old = [
            stage
            for kind in STAGES
            for stage in stored_stages(folder, kind)
            if stage.folder.name not in needed
            and stage.record.get("built_at", since) < since
            and stage.is_built
        ]
        for stage in old:
            stage.discard(scratch)
    return len(old)
