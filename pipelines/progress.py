"""Progress on standard error: a bar on a terminal or in a notebook, else a line for each step."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from model.team import Team

SECONDS_BETWEEN_LINES = 20
type Update = Callable[[float, str], None]


@contextmanager
def step(title: str) -> Iterator[Update]:
    """Yields a function that takes the share that is done, and a note."""
    console, started = Console(stderr=True, markup=False, highlight=False), time.monotonic()
    console.quiet = Team.here().rank > 0
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    hidden = not (console.is_terminal or console.is_jupyter)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(title, total=None, note="")
        said = started

        def update(share: float, note: str) -> None:
            nonlocal said
            bar.update(task, total=1, completed=share, note=note)
            if hidden and time.monotonic() > said + SECONDS_BETWEEN_LINES:
                said = time.monotonic()
                console.print(f"{title}: {note or f'{share:.0%}'}")

        yield update
    console.print(f"{title} ({time.monotonic() - started:.1f} s)", style="dim")
