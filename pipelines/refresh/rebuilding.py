"""Making a bundle or a validation report again, from the stored data that its lineage names."""

from pathlib import Path

from etl.summary import Row
from model.bundle import DESCRIPTION, Bundle, describe
from model.errors import ModelError
from model.presets import Choice
from pipelines import training
from pipelines.build import Build
from pipelines.bundles import save_bundle
from pipelines.errors import InputError
from pipelines.lineage import build_behind
from pipelines.outputs import VALIDATION, check_folder
from pipelines.refresh.erasure import LOST, lost_training_people
from pipelines.refresh.ledger import Ledger
from pipelines.site import load_site
from pipelines.validation.stored import NEED_HOME, SUMMARY, StoredReport
from pipelines.workspace import Workspace


def rebuild(workspace: Workspace, folder: Path, out: Path, bundle: Path | None) -> bool:
    """Returns whether the weights, or the figures of each disease, came out the same."""
    if out == folder:
        raise InputError("Rebuild it into another folder, so that the two can be compared.")
    if (folder / DESCRIPTION).exists():
        return _rebuild_bundle(workspace, folder, out)
    if (folder / SUMMARY).exists():
        return _rebuild_report(workspace, folder, out, bundle)
    raise InputError(f"{folder} is neither a bundle nor a validation report.")


def obstacles(ledger: Ledger) -> dict[int, str | None]:
    """For each of a site's models, why it cannot be rebuilt."""
    found, lost = dict[int, str | None](), lost_training_people(ledger)
    for model in ledger.models:
        try:
            _behind_bundle(ledger.workspace, ledger.origin(model), model in lost)
            found[model] = None
        except (InputError, ModelError) as error:
            found[model] = str(error)
    return found


def _behind_bundle(workspace: Workspace, origin: Row, is_lost: bool = False) -> Build:
    if "recalibrations" in origin:
        raise InputError("It was recalibrated; only the bundle that it came from can be rebuilt.")
    if is_lost or (build := build_behind(workspace, origin))["splits"].record.get(LOST):
        raise InputError("People who trained it have been erased.")
    return build


def _rebuild_bundle(workspace: Workspace, folder: Path, out: Path) -> bool:
    import torch

    check_folder(out, "bundle")
    origin = (original := describe(folder))["origin"]
    build = _behind_bundle(workspace, origin)
    run, threads = origin["training"], torch.get_num_threads()
    choice = Choice(run["preset"], run["seed"], run["layers"], run["width"])
    parent = run["started_from"] and _stored_bundle(workspace, run["started_from"])
    names, on_cpu = Bundle.load(folder).names, run.get("device") != "cuda"
    torch.set_num_threads(run["threads"])  # sums are rounded by how they are shared out
    try:
        with training.trained(build, choice, None, run["step"], parent, names, on_cpu) as again:
            save_bundle(again.bundle, out)
    finally:
        torch.set_num_threads(threads)
    return describe(out)["checksum"] == original["checksum"]


def _rebuild_report(workspace: Workspace, folder: Path, out: Path, bundle: Path | None) -> bool:
    from pipelines.validation.folder import write_validation

    check_folder(out, VALIDATION)
    original = StoredReport.load(folder)
    build = build_behind(workspace, original.summary)
    frozen = Bundle.load(bundle) if bundle else _stored_bundle(workspace, original.weights)
    if frozen.origin["weights_sha256"] != original.weights:
        raise InputError(f"{folder} is the report of another bundle than {bundle}.")
    if (asked := build.site.validation).people:  # a report has only its name
        today = load_site(workspace.site_file(build.site.name)).validation.people
        asked = asked.model_copy(update={"people": today or asked.people})
        build.site = build.site.model_copy(update={"validation": asked})
    write_validation(build, frozen, out, None, None)
    again = StoredReport.load(out).metrics
    return again.keys() == original.metrics.keys() and all(
        column in NEED_HOME or cell == original.metrics[token].get(column)
        for token, row in again.items()
        for column, cell in row.items()
    )


def _stored_bundle(workspace: Workspace, weights: str) -> Bundle:
    for ledger in (Ledger(workspace, name) for name in workspace.site_names()):
        if model := ledger.with_weights(weights):
            return ledger.load(model)
    raise InputError(
        f"It needs the bundle with weights {weights[:12]}, which this workspace does not keep."
        " For a report, name that as `bundle`."
    )
