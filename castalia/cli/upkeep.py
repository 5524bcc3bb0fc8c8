"""The commands that keep a site's model up to date, and its workspace in order."""

from pathlib import Path
from typing import Annotated, cast

import typer

import castalia as api
from castalia.cli.options import Out, Site, Workspace
from pipelines.errors import InputError

USAGE = "Give list, record, compare MODEL [OTHER], promote MODEL or rollback [MODEL]."


def refresh(
    site: Site,
    minutes: Annotated[float | None, typer.Option(help="Train for at most this long.")] = None,
    workspace: Workspace = None,
) -> None:
    """Take a new delivery, train on it, and promote the model if it is no worse."""
    refreshed = api.refresh(**locals())
    print(*refreshed.said, sep="\n")
    if refreshed.current:
        print(f"Current bundle: {refreshed.current}")


def models(
    site: Site,
    action: Annotated[
        str, typer.Argument(help="list, record, compare, promote or rollback.")
    ] = "list",
    named: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="By number; to promote, also a bundle's folder."),
    ] = None,
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    workspace: Workspace = None,
) -> None:
    """List a site's models and what was decided, compare two, promote one, or roll back."""
    given = [int(name) if name.isdecimal() else Path(name) for name in named or []]
    match action, *given:
        case ("list",):
            _list(api.models(site, workspace=workspace))
        case ("record",):
            for entry in api.record(site, workspace=workspace):
                print(f"{entry.at}  {entry.text}".replace("\n", "\n    "))
        case ("compare", int(model)) | ("compare", int(model), int()):
            other = cast(list[int], given[1:])
            compared = api.compare(site, model, *other, workspace=workspace)
            print(f"Model {model} would be {compared.decision}. {compared.reason}")
        case ("promote", _):
            print(api.promote(site, given[0], reason=reason, workspace=workspace).text)
        case ("rollback",):
            print(api.rollback(site, reason=reason, workspace=workspace).text)
        case ("rollback", int(model)):
            print(api.rollback(site, model, reason=reason, workspace=workspace).text)
        case _:
            raise InputError(USAGE)


def rebuild(
    folder: Annotated[Path, typer.Argument(help="A bundle, or a validation report.")],
    out: Out,
    bundle: Annotated[
        Path | None, typer.Option(help="A report's bundle, if it was trained elsewhere.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Make a bundle or a report again from the stored data that it names."""
    rebuilt = api.rebuild(**locals())
    if rebuilt.identical:
        print(f"Rebuilt, and identical: {rebuilt.folder}")
    else:
        print(f"Rebuilt, but not identical: {rebuilt.folder}")
        print("The code or the machine differs from then, or people have been erased since.")


def erase(
    site: Site,
    ids: Annotated[Path, typer.Option(help="A file with one id on each line, as in the extract.")],
    workspace: Workspace = None,
) -> None:
    """Remove people who withdrew from every stored version, and keep them out of later builds."""
    erasure = api.erase(**locals())
    print(
        f"Erased from {', '.join(erasure.sites)}: {erasure.found:,} of {erasure.listed:,} listed."
    )
    if erasure.found < erasure.listed:
        print(
            "The other ids match nobody stored: check them. Later builds leave them out all the same."
        )
    if erasure.not_rebuildable:
        print("Erased people trained these, which cannot be rebuilt:")
        print(*erasure.not_rebuildable, sep="\n")
    print("The extract, and any export or prediction outside the workspace, are yours to clean.")


def prune(
    site: Site,
    keep: Annotated[int, typer.Option(help="How many of the newest models to keep.")],
    workspace: Workspace = None,
) -> None:
    """Remove old models, and the stored versions that nothing kept needs."""
    pruned = api.prune(**locals())
    removed = ", ".join(f"model {number}" for number in pruned.models) or "no model"
    print(f"Removed {removed}, and {pruned.stages} stored stages.")


def _list(found: list[api.Model]) -> None:
    print(f"Model  {'Status':12}  {'Trained on':10}  {'Cut-off':10}  Can be rebuilt")
    for model in found:
        print(
            f"{model.number:5}  {model.status:12}  {model.created_at[:10]}"
            f"  {model.training_end or '':10}  "
            + (f"no: {model.not_rebuildable}" if model.not_rebuildable else "yes")
        )
    if found:
        print(f"Bundles: {found[0].bundle.parent}")
