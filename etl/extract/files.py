"""Which files make up a table."""

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from etl.errors import ExtractError

TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
NOT_DATA = (".md", ".pdf", ".html", ".json", ".sql", ".log", ".crc", ".md5", ".sha256", ".r", ".py")
SHARD_NUMBER = r"([-_. ](part|shard|chunk)?[-_]?\d+([-_](of[-_])?\d+)*)"


def find_table(folder: Path, name: str) -> list[Path]:
    """The files of `name.csv`, `name_001.csv` or `name/`, in any letter case. None is no error."""
    if not folder.is_dir():
        raise ExtractError(f"{folder} is not a folder. Check `path` in the site file.")
    whole: list[Path] = []
    shards: list[Path] = []
    for entry in sorted(folder.iterdir()):
        match = re.fullmatch(rf"{re.escape(name)}{SHARD_NUMBER}?(\..+)?", entry.name, re.I)
        if match and not entry.name.lower().endswith(NOT_DATA):
            (shards if match[1] else whole).append(entry)
    if any(map(_is_readable, whole)):
        whole = list(filter(_is_readable, whole))  # person.xlsx may lie beside person.csv
    if len(whole) + bool(shards) > 1:
        found = ", ".join(entry.name for entry in whole + shards[:1])
        raise ExtractError(f"The table {name} is in {folder} more than once ({found}). Keep one.")
    files = [file for entry in whole + shards for file in _files_under(entry)]
    _check(name, files)
    return files


def is_parquet(file: Path) -> bool:
    return file.name.lower().endswith(PARQUET_ENDINGS)


def fingerprint(files: Iterable[Path]) -> str:
    """Changes whenever one of the files does, without reading them."""
    stats = [(str(file), file.stat()) for file in sorted(files)]
    marks = [(name, s.st_size, s.st_ino, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:16]


def _is_readable(entry: Path) -> bool:
    return entry.is_dir() or entry.name.lower().endswith(TEXT_ENDINGS + PARQUET_ENDINGS)


def _files_under(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    if (entry / "_delta_log").exists():
        raise ExtractError(f"{entry} is a Delta table. Export it as Parquet or CSV.")
    return [
        file
        for child in sorted(entry.iterdir())
        if not child.name.startswith((".", "_")) and not child.name.lower().endswith(NOT_DATA)
        for file in _files_under(child)
    ]


def _check(name: str, files: list[Path]) -> None:
    seen: dict[Path, Path] = {}
    for file in files:
        if not _is_readable(file):
            raise ExtractError(
                f"{file} belongs to the table {name} but is not CSV, gzipped CSV or Parquet."
                " Convert it, or move it away if it holds no rows."
            )
        shard = file.with_name(file.name.removesuffix(".gz")).with_suffix("")
        if seen.setdefault(shard, file) != file:
            raise ExtractError(f"{seen[shard]} and {file.name} look like one shard. Keep one.")
