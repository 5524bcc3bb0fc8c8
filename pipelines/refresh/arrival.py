"""Whether a delivery has finished arriving."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from etl.extract.containers import NOT_DATA
from etl.settings import named_files
from pipelines import progress
from pipelines.errors import InputError
from pipelines.site import Site
from pipelines.workspace import MARKER

# What copying programs call a file until it is whole; rsync's is .person.csv.Xb3k9Q.
UNFINISHED = re.compile(
    r".*\.(part|partial|filepart|tmp|crdownload)|\..+\.\w+\.[A-Za-z0-9]{6}|_temporary", re.I
)
STALLED_HOURS = 24


@dataclass(frozen=True)
class Wait:
    reason: str
    seconds: float | None = None  # after which it is over, if time alone can end it


class StillArriving(InputError):
    """Nothing is wrong yet, so this sounds no alarm."""


def await_delivery(site: Site) -> bool:
    """Sleeps through the quiet time, and returns whether it had to. Any other wait is an error."""
    waited = False
    while wait := arriving(site):
        if wait.seconds is None:
            raise StillArriving(f"{site.name}: the delivery is still arriving: {wait.reason}.")
        with progress.step(f"{site.name}: waiting until no file has changed for a while"):
            time.sleep(wait.seconds)
        waited = True
    return waited


def has_unfinished_files(site: Site) -> bool:
    return any(UNFINISHED.fullmatch(path.name) for top in _delivered(site) for path in _files(top))


def arriving(site: Site) -> Wait | None:
    """A delivery that has been stuck for a day is an error, since nobody watches."""
    plan = site.refresh
    if not (tops := _delivered(site)):
        return None
    changed = {path: at for top in tops for path, at in changes_in(top).items()}
    latest = max((at for path, at in changed.items() if path != plan.ready), default=0)
    quiet_for, reason = time.time() - latest, None
    if unfinished := [path for path in changed if UNFINISHED.fullmatch(path.name)]:
        reason = f"{unfinished[0]} is not whole yet"
    elif plan.ready and not (plan.ready.exists() and plan.ready.stat().st_ctime >= latest):
        reason = f"{plan.ready} is missing, or older than the delivery"
    elif not plan.ready and quiet_for < plan.quiet_seconds:
        return Wait(f"{site.path} has only just changed", plan.quiet_seconds - max(quiet_for, 0))
    if reason and quiet_for > 3600 * STALLED_HOURS:
        raise InputError(f"The delivery has not moved for {STALLED_HOURS} hours: {reason}.")
    return Wait(reason) if reason else None


def changes_in(top: Path) -> dict[Path, float]:
    """When each file last changed here. A copy can keep its modification time, but not this one."""
    changed = {}
    for path in _files(top):
        with suppress(FileNotFoundError):
            changed[path] = path.stat().st_ctime
    return changed


def _delivered(site: Site) -> list[Path]:
    return [top for top in named_files((site.path, site.vectors)) if top.exists()]


def _files(top: Path) -> Iterator[Path]:
    if top.is_file():
        yield from (path for path in top.parent.iterdir() if top.name in path.name)
    for folder, folders, names in os.walk(top, followlinks=True):
        if MARKER in names:
            folders.clear()
            continue
        for name in (*names, *filter(UNFINISHED.fullmatch, folders)):
            if not name.lower().endswith(NOT_DATA) or folder.endswith("_delta_log"):
                yield Path(folder, name)
