"""A part is one file or database table that holds some of a table's rows.

Engines read text, Parquet, Delta and catalog tables where they lie. Any other part is first copied
into the workspace as text or Parquet, so that all of them go through one reader.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from etl.extract.table import Table

Coverage = Literal["head", "spread", "whole"]  # how much of a part was taken, from least to most


@dataclass(frozen=True)
class Request:
    table: Table
    folder: Path  # empty, for a copy
    encoding: str
    rows: int | None = None  # about how many, where a sample will do


@dataclass(frozen=True)
class Readable:
    path: Path
    form: Literal["text", "parquet", "delta", "query"]
    coverage: Coverage = "whole"
    query: str = ""  # in place of the path, for a table that the engine knows by name


class Part(ABC):
    place: PurePosixPath  # within the extract
    label: str  # for messages

    @abstractmethod
    def mark(self) -> object:
        """Something that changes whenever the rows do."""

    @abstractmethod
    def readable(self, request: Request) -> Readable: ...

    def files(self) -> list[Path]:
        return []

    @property
    def partition(self) -> dict[str, str]:
        """The columns that folders such as year=2015 stand for."""
        return dict(name.split("=", 1) for name in self.place.parts[:-1] if "=" in name)


def file_mark(file: Path) -> tuple[object, ...]:
    stat = file.stat()
    return str(file), stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


def digest(marks: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(marks)).encode()).hexdigest()[:16]


def land(
    request: Request, schema: pa.Schema, batches: Iterable[pa.RecordBatch | pa.Table]
) -> Readable:
    """Rows as a Parquet file; only the first of them, if a sample is asked for."""
    file, written = request.folder / "rows.parquet", 0
    with pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
        for batch in batches:
            writer.write(batch, row_group_size=122_880)
            if request.rows and (written := written + len(batch)) >= request.rows:
                return Readable(file, "parquet", "head")
    return Readable(file, "parquet")
