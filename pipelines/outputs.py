"""Writing where a user asks: all at once, and never over what Castalia did not write."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from etl.extract.text import TEXT_ENDINGS
from pipelines.drafts import beside, put_in_place
from pipelines.errors import InputError
from pipelines.workspace import MARKER, PRIVATE, read_json, write_json

MANIFEST = "castalia.json"
VALIDATION, POOLED, BURDEN, STUDY = "validation report", "pooled report", "burden report", "study"
EXPLANATION, SIMILAR, FORECAST = "explanation", "list of similar people", "forecast report"
MAY_LEAVE = ("bundle", VALIDATION, POOLED, BURDEN, STUDY, FORECAST)  # others are person-level
LEFT_BY_VIEWERS = {".DS_Store", "Thumbs.db"}
KEPT = [("models",), ("events",), ("tokens",), ("splits",)]
OWN_COLUMNS = (
    "source_id token risk( seen nearest)?"
    "|source_id subject_id time age_days token( value)?( vector)?"
    "|source_id subject_id sex birth_date death_date split"
)
STAYS = "This is person-level data. It stays on site."


def check_folder(out: Path, kind: str) -> None:
    """`out` must be new, empty, or hold nothing but an earlier output of this kind."""
    if kind not in MAY_LEAVE:
        _check_stays(out)
    if out.exists() and _is_kept_by_a_workspace(out):
        raise InputError(f"{out} is one of the workspace's own stored versions. Write elsewhere.")
    check_only_holds(out, kind)


def check_only_holds(out: Path, kind: str) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and a folder is to be written there.")
    manifest = read_json(out / MANIFEST) if (out / MANIFEST).is_file() else {}
    ours = {MANIFEST, *manifest["files"]} if manifest.get("kind") == kind else set()
    if others := sorted(set(_files(out)) - ours - LEFT_BY_VIEWERS):
        raise InputError(
            f"{out} holds {others[0]}, which is not part of an earlier {kind} from Castalia."
            " Choose a new or empty folder."
        )


def check_file(out: Path, inputs: Iterable[Path], form: str = "Parquet") -> None:
    """`out` must be new, or a Parquet file like one that Castalia writes, and not among `inputs`."""
    _check_stays(out)
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"{out} is one of the site's own files. Choose another name.")
    if form == "Parquet" and out.name.lower().endswith((*TEXT_ENDINGS, ".xlsx", ".json")):
        raise InputError(f"{out} would be a Parquet file. Let its name end in .parquet.")
    if out.is_dir():
        raise InputError(f"{out} is a folder, and one file is to be written there.")
    if out.exists() and not re.fullmatch(OWN_COLUMNS, _columns(out)):
        raise InputError(
            f"{out} is there already, and is not an earlier Parquet output. Choose another name."
        )


@contextmanager
def new_folder(out: Path, kind: str) -> Iterator[Path]:
    check_folder(out, kind)
    with beside(out) as aside:
        (draft := aside / "new").mkdir()
        yield draft
        manifest: dict[str, object] = {"kind": kind, "files": sorted(_files(draft))}
        if kind not in MAY_LEAVE:
            manifest["notice"] = STAYS
            draft.chmod(PRIVATE)
        write_json(draft / MANIFEST, manifest)
        check_folder(out, kind)
        if out.is_dir() and not any(out.iterdir()):  # it may be a mount, or the current folder
            # The manifest goes first, so that what a kill leaves is known to be ours.
            for entry in sorted(draft.iterdir(), key=lambda entry: entry.name != MANIFEST):
                entry.chmod(entry.stat().st_mode & (0o777 if kind in MAY_LEAVE else PRIVATE))
                shutil.move(entry, out)
        else:
            put_in_place(draft, out)


@contextmanager
def new_file(out: Path) -> Iterator[Path]:
    """For person-level rows, so only its owner can read it."""
    with beside(out) as aside:
        yield (draft := aside / out.name)
        draft.chmod(0o600)
        draft.replace(out)


def _is_kept_by_a_workspace(out: Path) -> bool:
    out = out.resolve()
    places = (out.relative_to(root).parts for root in out.parents if (root / MARKER).exists())
    return any(place[0] == "sites" and place[2:3] in KEPT for place in places)


def _columns(file: Path) -> str:
    with suppress(pa.ArrowInvalid):
        return " ".join(pq.read_schema(file).names)
    return ""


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
