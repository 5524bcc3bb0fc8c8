"""Progress on standard error: a bar on a terminal or in a notebook, else a line for each step."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

Update = Callable[[float, str], None]


@contextmanager
def step(title: str) -> Iterator[Update]:
    """Yields a function that takes the share that is done, and a note."""
    console, started = Console(stderr=True, markup=False, highlight=False), time.monotonic()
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
        yield lambda share, note: bar.update(task, total=1, completed=share, note=note)
    console.print(f"{title} ({time.monotonic() - started:.1f} s)", style="dim")
