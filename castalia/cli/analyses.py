"""The commands for the papers' further analyses."""

from pathlib import Path
from typing import Annotated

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
    Person,
    Seed,
    Site,
    Workspace,
)


def pool(
    reports: Annotated[list[Path], typer.Argument(help="Folders that `validate` wrote.")], out: Out
) -> None:
    """Pool several sites' reports into one forest plot."""
    print(f"Report: {api.pool(*reports, out=out)}")


def explain(
    bundle: Bundle,
    out: Out,
    site: AnySite = None,
    person: Person = None,
    at: At = None,
    history: History = None,
    age: Age = None,
    token: Annotated[str | None, typer.Option(help="Else the five highest risks.")] = None,
    horizon: Horizon = "1y",
    people: Annotated[int, typer.Option(help="How many, to explain the model.")] = 2000,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Explain one person's risks or, from a site's people, the model. It stays on site."""
    print(f"It stays on site: {api.explain(**locals())}")


def similar(
    bundle: Bundle,
    site: Site,
    out: Out,
    person: Person = None,
    at: At = None,
    history: History = None,
    age: Age = None,
    neighbours: int = 20,
    workspace: Workspace = None,
) -> None:
    """Find the histories nearest to one person's, and what followed. It stays on site."""
    print(f"It stays on site: {api.similar(**locals())}")


def burden(
    bundle: Bundle,
    site: Site,
    out: Out,
    years: Annotated[int, typer.Option(help="From the end of the data.")] = 10,
    by: Annotated[str, typer.Option(help="sex, age, or a column of the site's people.")] = "sex",
    futures: Annotated[int, typer.Option(help="For each person.")] = 10,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Project cases and years lived with each disease, and back-test that."""
    print(f"Report: {api.burden(**locals())}")


def study(
    site: Site,
    what: Annotated[
        str, typer.Argument(help="scaling, ablations, occurrences, futures, synthetic or names.")
    ],
    out: Out,
    preset: Annotated[str, typer.Option(help="As for `train`.")] = "default",
    minutes: Annotated[float | None, typer.Option(help="At most, for each model.")] = None,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Train several models on a site, and compare them."""
    print(f"Report: {api.study(**locals())}")


def forecast(
    site: Site,
    code: Annotated[str, typer.Option(help="Such as hba1c, LOINC/4548-4 or a local code.")],
    out: Out,
    lead: Annotated[str, typer.Option(help="How far ahead, such as 6m or 1y.")] = "1y",
    minutes: Annotated[float, typer.Option(help="Of training, for all models together.")] = 10,
    model: Annotated[
        str | None, typer.Option(help="A folder, or a name at Hugging Face. Else distilgpt2.")
    ] = None,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Forecast a measurement with a pretrained language model, beside simpler models."""
    print(f"Report: {api.forecast(**locals())}")
