"""Writing where a user asks: all at once, and never over what Castalia did not write."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.errors import InputError
from pipelines.workspace import PRIVATE, read_json, write_json

MANIFEST = "castalia.json"
VALIDATION, POOLED, BURDEN, STUDY = "validation report", "pooled report", "burden report", "study"
EXPLANATION, SIMILAR = "explanation", "list of similar people"
MAY_LEAVE = ("bundle", VALIDATION, POOLED, BURDEN, STUDY)  # any other folder is person-level
STAYS = "This is person-level data. It stays on site."


def check_folder(out: Path, kind: str) -> None:
    """`out` must be new, empty, or hold nothing but an earlier output of this kind."""
    if kind not in MAY_LEAVE:
        _check_stays(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and a folder is to be written there.")
    manifest = read_json(out / MANIFEST) if (out / MANIFEST).is_file() else {}
    ours = {MANIFEST, *manifest["files"]} if manifest.get("kind") == kind else set()
    if others := sorted(set(_files(out)) - ours):
        raise InputError(
            f"{out} holds {others[0]}, which is not part of an earlier {kind} from Castalia."
            " Choose a new or empty folder."
        )


def check_file(out: Path, extract: Iterable[Path]) -> None:
    _check_stays(out)
    if out.is_dir():
        raise InputError(f"{out} is a folder, and one file is to be written there.")
    if out.exists() and (out.suffix != ".parquet" or any(map(out.samefile, extract))):
        raise InputError(
            f"{out} is there already, and is not an earlier Parquet output. Choose another name."
        )


@contextmanager
def new_folder(out: Path, kind: str) -> Iterator[Path]:
    check_folder(out, kind)
    with _beside(out) as aside:
        (draft := aside / "new").mkdir()
        yield draft
        manifest: dict[str, object] = {"kind": kind, "files": sorted(_files(draft))}
        if kind not in MAY_LEAVE:
            manifest["notice"] = STAYS
            draft.chmod(PRIVATE)
        write_json(draft / MANIFEST, manifest)
        check_folder(out, kind)
        if out.is_dir() and not any(out.iterdir()):  # it may be a mount, or the current folder
            for entry in sorted(draft.iterdir()):
                entry.chmod(entry.stat().st_mode & (0o777 if kind in MAY_LEAVE else PRIVATE))
                shutil.move(entry, out)
            return
        if out.exists():
            out.rename(aside / "old")
        draft.rename(out)


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    """For person-level rows, so only its owner can read it."""
    with _beside(out) as aside:
        yield (draft := aside / out.name)
        draft.chmod(0o600)
        draft.replace(out)


@contextmanager
def _beside(out: Path) -> Iterator[Path]:
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".castalia-", dir=out.parent) as aside:
        yield Path(aside)


def _check_stays(out: Path) -> None:
    for folder in out.parents:
        if (folder / MANIFEST).is_file() and (
            kind := read_json(folder / MANIFEST)["kind"]
        ) in MAY_LEAVE:
            raise InputError(
                f"{folder} is a {kind}, which may leave the site, and this output is person-level."
                " Write it elsewhere."
            )


def _files(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.rglob("*") if not file.is_dir()]
