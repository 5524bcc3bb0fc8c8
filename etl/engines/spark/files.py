"""Files as Spark reads and writes them, made to agree with what DuckDB does."""

import gzip
import io
import re
import shutil
from base64 import b64encode
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, LongType, StringType, StructField, StructType

from etl.engines.base import LONGEST_LINE_BYTES, NULL_WORDS, CsvLayout

BAD_LINE, BAD_ENCODING = "castalia: bad line", "castalia: bad encoding"


def address(path: Path) -> str:
    """Spark reads a path as a pattern, and a bare one as lying on the cluster's own file system."""
    return "file://" + re.sub(r"([\\*?\[\]{}])", r"\\\1", str(path))


def read_csv(spark: SparkSession, files: Sequence[Path], layout: CsvLayout) -> DataFrame:
    # Spark would replace bytes that are not UTF-8. As Latin-1 they arrive whole, to be checked.
    is_utf8 = layout.encoding == "utf-8"
    rows = spark.read.options(
        header=True,
        sep=layout.delimiter,
        quote='"' if layout.quoted else "",
        escape='"',
        multiLine=True,
        encoding="utf-16" if layout.encoding == "utf-16" else "iso-8859-1",
        unescapedQuoteHandling="STOP_AT_CLOSING_QUOTE",
        maxCharsPerColumn=LONGEST_LINE_BYTES,
        columnNameOfCorruptRecord="corrupt",
    ).csv([*map(address, files)], ", ".join(f"{c} STRING" for c in (*layout.columns, "corrupt")))

    def decoded(text: str) -> str:
        return f"CAST(encode({text}, 'iso-8859-1') AS STRING)" if is_utf8 else text

    def refusal(message: str) -> str:
        return f"raise_error('{message} ' || _metadata.file_path) IS NULL"

    # A quote left open in the last column swallows the lines below it.
    mark, marks = rf"\x{ord(layout.delimiter):02x}", max(len(layout.columns) - 1, 2)
    swallowed = rf"\n([^\n{mark}]*{mark}){{{marks}}}[^\n{mark}]*\n?\z"
    line = decoded(f"concat_ws(' ', {', '.join(layout.columns)})")
    sound = rows.where(
        f"""CASE WHEN corrupt IS NOT NULL OR {layout.columns[-1]} RLIKE r'{swallowed}'
                THEN {refusal(BAD_LINE)}
            WHEN NOT is_valid_utf8({line}) THEN {refusal(BAD_ENCODING)} ELSE TRUE END"""
    )
    nothing = ", ".join(f"r'{word}'" for word in NULL_WORDS)
    return sound.selectExpr(
        *(f"IF({c} IN ({nothing}), NULL, {decoded(c)}) AS {c}" for c in layout.columns)
    )


def without_title(file: Path, layout: CsvLayout, folder: Path) -> Path:
    """Spark cannot skip lines, so a file with some above its header is copied without them."""
    copy, encoding = folder / file.stem, "utf-16" if layout.encoding == "utf-16" else "latin-1"
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    with (
        opener(file, "rt", encoding=encoding, newline="") as text,
        copy.open("w", encoding=encoding, newline="") as rest,
    ):
        list(islice(text, layout.lines_above_header))
        shutil.copyfileobj(text, rest)
    return copy


def read_parquet(
    spark: SparkSession, files: Sequence[Path], stored: pa.Schema | None = None, **about: str
) -> DataFrame:
    """Arrow reads the schema: Spark would run a job for it, and refuse a file for one odd column.

    `about` adds fields of Spark's `_metadata`, each under the name given.
    """
    # Spark's own old timestamps then count as microseconds, and only true nanoseconds as such.
    stored = stored or pq.ParquetFile(files[0], coerce_int96_timestamp_unit="us").schema_arrow
    fields = [StructField(c.name, kind) for c in stored if (kind := _spark_type(c.type))]
    rows = spark.read.schema(StructType(fields)).parquet(*map(address, files))
    columns = [
        f"timestamp_micros({name} DIV 1000) AS {name}" if in_nanoseconds else name
        for field in fields
        for name, in_nanoseconds in [
            (quoted(field.name), _is_nanoseconds(stored.field(field.name).type))
        ]
    ]
    return rows.selectExpr(*columns, *(f"_metadata.{a} AS {b}" for a, b in about.items()))


def quoted(*names: str) -> str:
    return ".".join("`" + name.replace("`", "``") + "`" for name in names)


def store_schema(file: Path, schema: pa.Schema) -> None:
    """Adds the note from which Arrow reads `schema`, as MEDS needs for its large strings."""
    written, footer = pq.read_metadata(file), io.BytesIO()
    plain = written.schema.to_arrow_schema()
    with pq.ParquetWriter(footer, plain, store_schema=False) as writer:
        writer.add_key_value_metadata({"ARROW:schema": b64encode(schema.serialize())})
    metadata, footer = pq.read_metadata(footer), io.BytesIO()
    metadata.append_row_groups(written)
    metadata.write_metadata_file(footer)
    with file.open("r+b") as stream:
        stream.seek(-written.serialized_size - 8, io.SEEK_END)  # its length and mark end the file
        stream.write(footer.getvalue()[4:])
        stream.truncate()


def _is_nanoseconds(stored: pa.DataType) -> bool:
    return pa.types.is_timestamp(stored) and stored.unit == "ns"


def _spark_type(stored: pa.DataType) -> DataType | None:
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    if pa.types.is_time(stored):
        return None
    if pa.types.is_string_view(stored):
        return StringType()
    if pa.types.is_unsigned_integer(stored):
        stored = pa.decimal128(20) if stored.bit_width == 64 else pa.int64()
    try:
        return LongType() if _is_nanoseconds(stored) else from_arrow_type(stored, True)
    except TypeError:
        return None
