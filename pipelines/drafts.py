"""Writing aside, and putting the result in place all at once."""

import ctypes
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

ASIDE = ".castalia-"
FROM_WORKING_FOLDER, EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE


@contextmanager
def beside(out: Path) -> Iterator[Path]:
    """An empty folder on the same disk."""
    out.parent.mkdir(parents=True, exist_ok=True)
    clear_abandoned(out.parent, ASIDE)
    with (
        tempfile.TemporaryDirectory(prefix=ASIDE, dir=out.parent) as aside,
        FileLock(Path(aside, "lock")),
    ):
        yield Path(tempfile.mkdtemp(dir=aside))


def clear_abandoned(parent: Path, prefix: str = "") -> None:
    """Removes the folders whose lock nobody holds: a killed run left them."""
    for lock in parent.glob(f"{prefix}*/lock"):
        if is_abandoned(lock):
            shutil.rmtree(lock.parent, ignore_errors=True)


def is_abandoned(lock: Path) -> bool:
    with suppress(Timeout, OSError):
        if lock.exists():
            with FileLock(lock, blocking=False):
                return True
    return False


def put_in_place(draft: Path, out: Path) -> None:
    """Whatever was at `out` ends beside the draft. Only a network disk needs two steps for that."""
    if out.exists():
        names = FROM_WORKING_FOLDER, bytes(draft), FROM_WORKING_FOLDER, bytes(out)
        if getattr(ctypes.CDLL(None), "renameat2", lambda *_: -1)(*names, EXCHANGE) == 0:
            return
        out.rename(draft.with_name(f"{draft.name}-replaced"))
    draft.rename(out)


def flush(file: Path) -> None:
    """So that it outlasts a loss of power."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
