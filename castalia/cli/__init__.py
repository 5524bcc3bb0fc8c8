"""The command line: each command calls the function of its name, and says what came of it."""

import gc
import os
import signal
import sys

import typer

from castalia.cli import analyses, data, models, upkeep
from pipelines.errors import CastaliaError

PANELS = {
    "Data": (data.init, data.check, data.build, data.export, data.ui),
    "Models": (
        models.demo,
        models.train,
        models.import_delphi,
        models.validate,
        models.predict,
        models.sample,
    ),
    "Upkeep": (upkeep.refresh, upkeep.models, upkeep.rebuild, upkeep.erase, upkeep.prune),
    "Analyses": (
        analyses.pool,
        analyses.explain,
        analyses.similar,
        analyses.burden,
        analyses.study,
        analyses.forecast,
    ),
}

app = typer.Typer(
    help="From a health system's records to a validated disease-trajectory model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, which hold patients' values
)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    gc.set_threshold(200_000)  # else it combs through the imports again and again
    # Nothing is compiled. Torch would import it all the same, and it complains of `gc.freeze`.
    sys.modules["triton"] = None  # type: ignore[assignment]
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # longer waits make torch crawl on shared cores
    # Dagster treats SIGTERM as SIGINT is treated, and a script's background jobs ignore that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        app()
    except CastaliaError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    finally:
        gc.freeze()  # and once more, for a second, as the process ends
