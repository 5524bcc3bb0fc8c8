"""The commands that make a model, judge it and use it."""

from pathlib import Path
from typing import Annotated, Any

import typer

import castalia as api
from castalia.cli.options import (
    Age,
    AnySite,
    At,
    Bundle,
    History,
    Horizon,
    Out,
    Seed,
    Site,
    Workspace,
)
from model.team import Team
from pipelines.errors import InputError


def demo(
    out: Out = Path("castalia-demo"),
    people: Annotated[int, typer.Option(help="In each simulated system.")] = 40_000,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Simulate health systems, train on one and validate on the others."""
    result = api.demo(**locals())
    print("These results are on simulated people.")
    print(f"Site files: {', '.join(map(str, result.sites))}\nBundle: {result.bundle}")
    for validation in result.validations:
        _say_verdict(validation)


def train(
    site: Site,
    out: Out,
    preset: Annotated[
        str,
        typer.Option(
            help="default, small, medium, large, delphi-2m, delphi-2m-demo or dt-transformer."
        ),
    ] = "default",
    minutes: Annotated[float | None, typer.Option(help="Train for at most this long.")] = None,
    steps: Annotated[int | None, typer.Option(help="Train for at most so many steps.")] = None,
    seed: Seed = 0,
    layers: Annotated[int | None, typer.Option(help="In place of the preset's.")] = None,
    width: Annotated[int | None, typer.Option(help="In place of the preset's.")] = None,
    workspace: Workspace = None,
) -> None:
    """Train a model and freeze it as a bundle. A run that was stopped resumes."""
    trained = api.train(**locals())
    if not Team.here().rank:
        why = "to the end" if trained.converged else "until the limit; validate it before any use"
        print(f"Trained for {trained.steps:,} steps, {why}.\nBundle: {trained.bundle}")


def import_delphi(
    checkpoint: Annotated[Path, typer.Argument(help="A ckpt.pt that Delphi's train.py wrote.")],
    labels: Annotated[Path, typer.Option(help="The labels.csv that it was trained with.")],
    out: Out,
) -> None:
    """Turn a checkpoint of the reference Delphi code into a bundle."""
    imported = api.import_delphi(checkpoint, labels, out)
    print(*imported.notes, f"Bundle: {imported.bundle}", sep="\n")


def validate(
    bundle: Bundle,
    site: Site,
    out: Out,
    home: Annotated[
        Path | None, typer.Option(help="Its report from its own site, to compare with.")
    ] = None,
    recalibrate: Annotated[
        Path | None,
        typer.Option(metavar="BUNDLE", help="Write one that is fitted to this site's rates."),
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Score a frozen bundle on a site, and write a report that may leave it."""
    _say_verdict(api.validate(**locals()))


def predict(
    bundle: Bundle,
    site: AnySite = None,
    at: At = None,
    out: Annotated[Path | None, typer.Option(help="Where to write a site's risks.")] = None,
    horizon: Horizon = "1y",
    history: History = None,
    age: Age = None,
    ask: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this code, group (I20-I25,I63) or disease's name. It can be repeated."
        ),
    ] = None,
    text_model: Annotated[
        str | None,
        typer.Option(help="The folder of the bundle's text model, to ask by name offline."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="How many of its risks to print.")] = 15,
    futures: Annotated[int | None, typer.Option(help="Simulate so many for each person.")] = None,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Give each person's risk of each disease. It is person-level, and stays on site."""
    shared: dict[str, Any] = {
        "horizon": horizon, "ask": ask or (), "text_model": text_model, "futures": futures, "seed": seed,
    }  # fmt: skip
    if site and at and out and history is None and age is None:
        predicted = api.predict(bundle, site, out, at=at, workspace=workspace, **shared)
        left_out = (f"Left out, {reason}: {n:,}" for reason, n in predicted.left_out.items())
        done = f"Risks of {predicted.people:,} people, which stay on site: {predicted.file}"
        print(*predicted.notes, *left_out, done, sep="\n")
    elif history is not None and age is not None and not (site or at or out):
        risks = api.predict_history(bundle, history, age=age, **shared)
        print(f"Risk within {horizon} of age {age:g}:")
        for row in risks if ask else risks[:top]:
            unseen = f"(by name, untrained; the nearest trained: {row.nearest})" * (not row.seen)
            print(f"{row.risk:7.2%}  {row.token:5} ", *filter(None, [row.title, unseen]))
        if ask and len(risks) < len(set(ask)):
            print("What the history holds already gets no risk.")
    else:
        raise InputError("Give either SITE.toml with --at and --out, or --history with --age.")


def sample(
    bundle: Bundle,
    out: Out,
    site: AnySite = None,
    at: At = None,
    age: Annotated[float | None, typer.Option(help="Start from this age.")] = None,
    history: History = None,
    horizon: Annotated[str | None, typer.Option(help="End after this long, such as 20y.")] = None,
    until_age: Annotated[float | None, typer.Option(help="End at this age.")] = None,
    people: Annotated[
        int | None, typer.Option(help="Else all of a site's, or 1,000 new ones.")
    ] = None,
    futures: Annotated[int, typer.Option(help="For each person.")] = 1,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Write futures, or whole synthetic lives, as MEDS. They stay on site."""
    sampled = api.sample(**locals())
    start = "" if sampled.from_age is None else f" from age {sampled.from_age:g}"
    print(f"{sampled.futures:,} futures{start}, with {sampled.events:,} sampled events.")
    print(f"They stay on site: {sampled.folder}")


def _say_verdict(validation: api.Validated) -> None:
    summary = validation.summary
    print(f"\n{summary['site']}: {summary['verdict']}", *summary["findings"], sep="\n")
    print(f"Report: {validation.report}")
