"""The command line: each command calls the function of its name, and says what came of it."""

import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import castalia as api
from model.team import Team
from pipelines.errors import CastaliaError, InputError

app = typer.Typer(
    help="From a health system's records to a validated disease-trajectory model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, which hold patients' values
)

Site = Annotated[Path, typer.Argument(metavar="SITE.toml", help="The site file.")]
Bundle = Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `train` wrote.")]
Out = Annotated[Path, typer.Option(help="Where to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
AnySite = Annotated[Path | None, typer.Argument(metavar="[SITE.toml]", help="The site file.")]
At = Annotated[str | None, typer.Option(metavar="DATE", help="Use history up to this day.")]
History = Annotated[
    str | None, typer.Option(help='In place of a site, as in "female I10@52 bmi_high@55".')
]
Workspace = Annotated[
    Path | None,
    typer.Option(help="Where builds are kept. Else CASTALIA_WORKSPACE, else ./castalia-workspace."),
]


@app.command()
def demo(
    out: Out = Path("castalia-demo"),
    people: Annotated[int, typer.Option(help="In each simulated system.")] = 40_000,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Simulate health systems, train on one and validate on the others."""
    result = api.demo(out, people=people, seed=seed, workspace=workspace)
    print("These results are on simulated people.")
    print(f"Site files: {', '.join(map(str, result.sites))}\nBundle: {result.bundle}")
    for validation in result.validations:
        _say_verdict(validation)


@app.command()
def init(
    site: Annotated[Path, typer.Argument(metavar="SITE.toml", help="The site file to write.")],
    path: Annotated[
        str, typer.Option(help="A folder, a zip or DuckDB file, or a postgresql:// url.")
    ],
    source: Annotated[str | None, typer.Option(help="Else it is recognised.")] = None,
    schema: Annotated[str | None, typer.Option(help="Of a database.")] = None,
    encoding: Annotated[str, typer.Option(help="Of text files: or latin-1, utf-16.")] = "utf-8",
    workspace: Workspace = None,
) -> None:
    """Look at an extract and write a commented site file."""
    proposed = api.init(
        site, path, source=source, schema=schema, encoding=encoding, workspace=workspace
    )
    print(f"Wrote {proposed.site}:\n\n{proposed.site.read_text(encoding='utf-8')}")
    if proposed.problems:
        print("This would still stop a build:", *proposed.problems, sep="\n- ")
    else:
        print(f"Next: castalia build {site}")


@app.command()
def check(site: Site, workspace: Workspace = None) -> None:
    """Find in seconds what would stop a build."""
    looked_at = (
        "the extract"
        if api.check(site, workspace=workspace).every_row
        else "the headers or samples"
    )
    print(f"Nothing in {looked_at} would stop a build.")


@app.command()
def build(
    site: Site,
    engine: Annotated[
        str | None, typer.Option(help="duckdb or spark. Else the site file's, else duckdb.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Build events, tokens and splits behind their gates, and write the data report."""
    built = api.build(site, engine=engine, workspace=workspace)
    print(
        f"{built.people:,} people, {built.events:,} events, {built.tokens:,} tokens. All gates passed."
    )
    if built.dropped_people or built.dropped_rows:
        print(f"Dropped: {built.dropped_people:,} people, {built.dropped_rows:,} rows.")
    print(f"Data report: {built.report}")


@app.command()
def export(
    site: Site,
    what: Annotated[
        str,
        typer.Argument(
            help="meds, labels, delphi-bin, tokens, subjects, train, validation, longitudinal or unmapped."
        ),
    ],
    out: Out,
    workspace: Workspace = None,
) -> None:
    """Write built data for other tools. It is person-level, and stays on site."""
    print(f"Wrote {api.export(site, what, out, workspace=workspace)}")


@app.command()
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
    trained = api.train(
        site,
        out,
        preset=preset,
        minutes=minutes,
        steps=steps,
        seed=seed,
        layers=layers,
        width=width,
        workspace=workspace,
    )
    if not Team.here().rank:
        why = "to the end" if trained.converged else "until the limit"
        print(f"Trained for {trained.steps:,} steps, {why}.\nBundle: {trained.bundle}")


@app.command()
def import_delphi(
    checkpoint: Annotated[Path, typer.Argument(help="A ckpt.pt that Delphi's train.py wrote.")],
    labels: Annotated[Path, typer.Option(help="The labels.csv that it was trained with.")],
    out: Out,
) -> None:
    """Turn a checkpoint of the reference Delphi code into a bundle."""
    imported = api.import_delphi(checkpoint, labels, out)
    print(*imported.notes, f"Bundle: {imported.bundle}", sep="\n")


@app.command()
def validate(bundle: Bundle, site: Site, out: Out, workspace: Workspace = None) -> None:
    """Score a frozen bundle on a site, and write a report that may leave it."""
    _say_verdict(api.validate(bundle, site, out, workspace=workspace))


@app.command()
def predict(
    bundle: Bundle,
    site: AnySite = None,
    at: At = None,
    out: Annotated[Path | None, typer.Option(help="Where to write a site's risks.")] = None,
    horizon: Annotated[str, typer.Option(help="Such as 30d, 6m or 1y.")] = "1y",
    history: History = None,
    age: Annotated[float | None, typer.Option(help="At the end of the typed history.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many of its risks to print.")] = 15,
    futures: Annotated[int | None, typer.Option(help="Simulate so many for each person.")] = None,
    seed: Seed = 0,
    workspace: Workspace = None,
) -> None:
    """Give each person's risk of each disease. It is person-level, and stays on site."""
    if site and at and out and history is None and age is None:
        predicted = api.predict(
            bundle,
            site,
            out,
            at=at,
            horizon=horizon,
            futures=futures,
            seed=seed,
            workspace=workspace,
        )
        for reason, people in predicted.left_out.items():
            print(f"Left out, {reason}: {people:,}")
        print(f"Risks of {predicted.people:,} people, which stay on site: {predicted.file}")
    elif history is not None and age is not None and not (site or at or out):
        risks = api.predict_history(
            bundle, history, age=age, horizon=horizon, futures=futures, seed=seed
        )
        print(f"Risk within {horizon} of age {age:g}:")
        for row in risks[:top]:
            print(f"{row.risk:7.2%}  {row.token:5}  {row.title}")
    else:
        raise InputError("Give either SITE.toml with --at and --out, or --history with --age.")


@app.command()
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
    sampled = api.sample(
        bundle,
        site,
        out=out,
        at=at,
        age=age,
        history=history,
        horizon=horizon,
        until_age=until_age,
        people=people,
        futures=futures,
        seed=seed,
        workspace=workspace,
    )
    start = "" if sampled.from_age is None else f" from age {sampled.from_age:g}"
    print(f"{sampled.futures:,} futures{start}, with {sampled.events:,} sampled events.")
    print(f"They stay on site: {sampled.folder}")


@app.command()
def ui(
    sites: Annotated[list[Path] | None, typer.Argument(help="Site files to add.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    workspace: Workspace = None,
) -> None:
    """Serve Dagster's web interface, on this machine only."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the server is stopped too
    api.ui(*sites or [], port=port, workspace=workspace)


def _say_verdict(validation: api.Validated) -> None:
    summary = validation.summary
    print(f"\n{summary['site']}: {summary['verdict']}", *summary["findings"], sep="\n")
    print(f"Report: {validation.report}")


def main() -> None:
    gc.set_threshold(200_000)  # else it combs through the imports again and again
    try:
        app()
    except CastaliaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
