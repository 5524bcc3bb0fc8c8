"""Running the shared SQL on Spark."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame

from etl.engines import base
from etl.engines.base import CsvLayout, Engine, guarded
from etl.engines.delta import arrow_schema, plain_files
from etl.engines.spark import files as spark_files
from etl.engines.spark.dialect import translate
from etl.engines.spark.files import address, read_csv, read_parquet, store_schema
from etl.engines.spark.session import close_session, open_session
from etl.engines.spark.store import SparkStore
from etl.settings import Compute


class Spark(Engine):
    errors = (PySparkException, Py4JError, pa.ArrowException, OSError, EOFError)

    def __init__(self, scratch: Path, compute: Compute, spill: Path) -> None:
        self._spark = open_session(compute, spill)
        self.scratch = Path(tempfile.mkdtemp(dir=scratch))

    def close(self) -> None:
        close_session(self._spark)
        shutil.rmtree(self.scratch, ignore_errors=True)

    @guarded
    def view(self, name: str, query: str) -> None:
        self._rows(query).createOrReplaceTempView(name)

    @guarded
    def table(self, name: str, query: str) -> None:
        """In files, which outlive the worker that wrote them."""
        rows, folder = self._rows(query), self._new_folder()
        rows.write.parquet(f"file://{folder}")
        self._spark.read.schema(rows.schema).parquet(address(folder)).createOrReplaceTempView(name)

    def event_store(self) -> SparkStore:
        return SparkStore(self)

    @guarded
    def load(self, name: str, rows: pa.Table) -> None:
        pq.write_table(rows, file := self._new_folder())
        read_parquet(self._spark, [file]).createOrReplaceTempView(name)

    @guarded
    def arrow(self, query: str) -> pa.Table:
        return self._rows(query).toArrow()

    @guarded
    def open_csv(self, name: str, files: Sequence[Path], layout: CsvLayout) -> None:
        files = [self._plainly_named(file) for file in files]
        if layout.lines_above_header:
            files = [spark_files.without_title(f, layout, self._new_folder().parent) for f in files]
        read_csv(self._spark, files, layout).createOrReplaceTempView(name)

    @guarded
    def open_parquet(self, name: str, files: Sequence[Path]) -> None:
        rows = read_parquet(self._spark, [*map(self._plainly_named, files)], file_path="file_key")
        rows.createOrReplaceTempView(name)

    @guarded
    def open_delta(self, name: str, folder: Path) -> None:
        with suppress(DeltaError):  # delta-spark knows more features than delta-rs
            if files := plain_files(delta := DeltaTable(folder), folder):
                rows = read_parquet(self._spark, files, arrow_schema(delta))
                return rows.createOrReplaceTempView(name)
        return (
            self._spark.read.format("delta").load(f"file://{folder}").createOrReplaceTempView(name)
        )

    @guarded
    def write_parquet(self, query: str, file: Path, schema: pa.Schema | None = None) -> None:
        self._rows(query).coalesce(1).write.parquet(f"file://{(folder := self._new_folder())}")
        _move_part(folder, file, schema)

    @guarded
    def write_shards(
        self, query: str, order: Sequence[str], files: Sequence[Path], schema: pa.Schema
    ) -> None:
        """Each row to the file that its column `shard` numbers."""
        rows, folder = self._rows(query).repartitionById(len(files), "shard"), self._new_folder()
        rows = rows.sortWithinPartitions("shard", *order).select("shard", *schema.names)
        rows.write.parquet(f"file://{folder}", partitionBy="shard")
        for shard, file in enumerate(files):
            file.parent.mkdir(parents=True, exist_ok=True)
            if (folder / f"shard={shard}").exists():
                _move_part(folder / f"shard={shard}", file, schema)
            else:
                pq.write_table(schema.empty_table(), file)

    @guarded
    def write_delta(self, query: str, folder: Path) -> None:
        self._rows(query).write.format("delta").save(f"file://{folder}")

    @guarded
    def count_unsorted(self, files: Sequence[Path]) -> int:
        rows = read_parquet(self._spark, files, file_path="file_key", row_index="row_index")
        rows.createOrReplaceTempView("numbered")
        return self.count(base.unsorted("numbered", "PARTITION BY file_key ORDER BY row_index"))

    def without_values(self, error: Exception) -> str:
        text = str(error)
        if isinstance(error, AnalysisException):
            return text.split(";")[0].split("\n")[0]  # found before any row is read
        if "OutOfMemory" in text:
            return base.OUT_OF_MEMORY
        if "No space left" in text:
            return base.DISK_FULL
        named = re.search(r"file:/*(/\S+?)\.?(\s|$)", text)
        file = unquote(named[1]) if named else "An input file"
        if spark_files.BAD_ENCODING in text:
            return base.OTHER_ENCODING.format(file=file)
        if spark_files.BAD_LINE in text or "TextParsingException" in text:
            return base.BAD_LINE.format(file=file, line="a line")
        if "FileNotFound" in text or "FILE_NOT_EXIST" in text or "Permission denied" in text:
            return f"Spark cannot open {file}. Every worker must see it there, as the same user."
        condition = re.search(r"\[([A-Z_.]{8,})\]", text)
        cause = condition[1] if condition else type(error).__name__
        if named:
            return base.DAMAGED.format(file=file, cause=cause)
        return f"Spark failed ({cause}). Its message is left out, as it could quote a value."

    def _rows(self, query: str) -> DataFrame:
        return self._spark.sql(translate(query))

    def _new_folder(self) -> Path:
        """It does not exist yet."""
        return Path(tempfile.mkdtemp(dir=self.scratch), "rows")

    def _plainly_named(self, file: Path) -> Path:
        """Hadoop cannot open a name with a colon, and knows gzip only as .gz."""
        if ":" not in str(file) and file.suffix == file.suffix.lower():
            return file
        link = self._new_folder().with_name(file.name.lower().replace(":", " "))
        link.symlink_to(file)
        return link


def _move_part(folder: Path, file: Path, schema: pa.Schema | None) -> None:
    (part,) = folder.glob("part-*.parquet")
    if schema is not None:
        store_schema(part, schema)
    shutil.move(part, file)
