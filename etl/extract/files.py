"""Parts that are files: text, Parquet, Delta, SAS and Delphi's binary, also inside a zip."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from etl.errors import ExtractError
from etl.extract.parts import Part, Readable, Request, file_mark, land
from etl.extract.sas import read_sas
from etl.extract.text import TEXT_ENDINGS, sample_text

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
ENDINGS = (*TEXT_ENDINGS, *PARQUET_ENDINGS, ".sas7bdat", ".bin")
ROW_GROUPS_SAMPLED = 8


@dataclass(frozen=True)
class File(Part):
    path: Path
    place: PurePosixPath

    @property
    def label(self) -> str:  # type: ignore[override]
        return str(self.path)

    def files(self) -> list[Path]:
        return [self.path]

    def mark(self) -> object:
        return file_mark(self.path)

    def readable(self, request: Request) -> Readable:
        name = self.path.name.lower()
        if name.endswith(".sas7bdat"):
            return read_sas(self.path, request)
        if name.endswith(".bin"):
            return _read_triples(self.path, request)
        if name.endswith(PARQUET_ENDINGS):
            return (
                _sample_parquet(self.path, request)
                if request.rows
                else Readable(self.path, "parquet")
            )
        if not request.rows:
            return Readable(self.path, "text")
        with self.path.open("rb") as stream:
            return sample_text(stream, self.path, request, may_seek=True)


@dataclass(frozen=True)
class ZipMember(Part):
    archive: Path
    member: str
    place: PurePosixPath

    @property
    def label(self) -> str:  # type: ignore[override]
        return f"{self.archive}/{self.member}"

    def files(self) -> list[Path]:
        return [self.archive]

    def mark(self) -> object:
        return self.member, file_mark(self.archive)

    def readable(self, request: Request) -> Readable:
        copy = request.folder / f"{self.archive.name} {self.place.name}"
        try:
            with zipfile.ZipFile(self.archive) as archive, archive.open(self.member) as stream:
                if request.rows and copy.name.lower().endswith(TEXT_ENDINGS):
                    return sample_text(stream, Path(self.label), request, may_seek=False)
                with copy.open("wb") as unpacked:
                    shutil.copyfileobj(stream, unpacked, 1 << 20)
        except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError:
            raise ExtractError(
                f"{self.label} is damaged, encrypted or packed in a rare way. Unpack it."
            ) from None
        return File(copy, self.place).readable(request)


@dataclass(frozen=True)
class DeltaFolder(Part):
    path: Path
    place: PurePosixPath

    @property
    def label(self) -> str:  # type: ignore[override]
        return str(self.path)

    def files(self) -> list[Path]:
        return sorted(self.path.rglob("*.parquet"))

    def mark(self) -> object:
        return [file_mark(commit) for commit in sorted((self.path / "_delta_log").glob("*.json"))]

    def readable(self, request: Request) -> Readable:
        if not request.rows:
            return Readable(self.path, "delta")
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

        try:
            rows = pa.RecordBatchReader.from_stream(DeltaTable(self.path).scan())
            return land(request, rows.schema, rows)
        except DeltaError, pa.ArrowException:
            pass  # raised below, with nothing chained that could quote a value
        raise ExtractError(f"{self.path} is not a whole Delta table.")


def open_parquet(file: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(file)
    except pa.ArrowInvalid:
        raise ExtractError(f"{file} is not whole Parquet. It may have been cut off.") from None


def _sample_parquet(path: Path, request: Request) -> Readable:
    file = open_parquet(path)
    assert request.rows
    if file.metadata.num_rows <= request.rows:
        return Readable(path, "parquet")
    groups = np.unique(np.linspace(0, file.num_row_groups - 1, ROW_GROUPS_SAMPLED).astype(int))
    size = max(1, request.rows // len(groups))
    firsts = [next(file.iter_batches(size, row_groups=[group]), None) for group in groups]
    sample = land(request, file.schema_arrow, filter(None, firsts))
    return Readable(sample.path, "parquet", "spread" if len(groups) > 1 else "head")


def _read_triples(path: Path, request: Request) -> Readable:
    """Little-endian uint32 triples: person, age in days, token."""
    if (size := path.stat().st_size) % 12 or not size:
        raise ExtractError(
            f"{path} is not a whole number of 12-byte rows. It may have been cut off."
        )
    rows, names = np.memmap(path, "<u4", "r").reshape(-1, 3), ["person", "age", "token"]

    def batches() -> Iterator[pa.Table]:
        for start in range(0, len(rows), step := request.rows or 1_000_000):
            yield pa.table(list(rows[start : start + step].T.astype(np.int64)), names)

    return land(request, pa.schema(dict.fromkeys(names, pa.int64())), batches())
