"""The commands for a site's data."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import castalia as api
from castalia.cli.options import Out, Site, Workspace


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
    proposed = api.init(**locals())
    print(f"Wrote {proposed.site}:\n\n{proposed.site.read_text(encoding='utf-8')}")
    if proposed.problems:
        print("This would still stop a build:", *proposed.problems, sep="\n- ")
    else:
        print(f"Next: castalia build {site}")


def check(site: Site, workspace: Workspace = None) -> None:
    """Find in seconds what would stop a build."""
    looked_at = "the extract" if api.check(**locals()).every_row else "the headers or samples"
    print(f"Nothing in {looked_at} would stop a build.")


def build(
    site: Site,
    engine: Annotated[
        str | None, typer.Option(help="duckdb or spark. Else the site file's, else duckdb.")
    ] = None,
    workspace: Workspace = None,
) -> None:
    """Build events, tokens and splits behind their gates, and write the data report."""
    built = api.build(**locals())
    print(
        f"{built.people:,} people, {built.events:,} events, {built.tokens:,} tokens. All gates passed."
    )
    if built.dropped_people or built.dropped_rows:
        print(f"Dropped: {built.dropped_people:,} people, {built.dropped_rows:,} rows.")
    print(f"Data report: {built.report}")


def export(
    site: Site,
    what: Annotated[
        str,
        typer.Argument(
            help="meds, labels, predictions, delphi-bin, tokens, subjects,"
            " train, validation, longitudinal or unmapped."
        ),
    ],
    out: Out,
    bundle: Annotated[Path | None, typer.Option(help="For predictions.")] = None,
    workspace: Workspace = None,
) -> None:
    """Write built data for other tools. It is person-level, and stays on site."""
    print(f"Wrote {api.export(**locals())}")


def ui(
    sites: Annotated[
        list[Path] | None, typer.Argument(help="Site files to add, or folders to watch for them.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    workspace: Workspace = None,
) -> None:
    """Serve Dagster's web interface, on this machine only, and run the scheduled refreshes."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the server is stopped too
    api.ui(*sites or [], port=port, workspace=workspace)
