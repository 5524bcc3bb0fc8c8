"""Dated vectors from outside encoders, and notes, as records of any source.

Such a record's `text_value` is a JSON list of numbers.
"""

import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl.errors import ExtractError
from etl.extract import Kind, Reader, Rows, Table
from etl.extract.table import column_name
from etl.records import Records
from etl.settings import Site, VectorTable
from etl.sources.base import records
from etl.sql import identifier, literal
from etl.text import TextEncoder

KIND, PREFIX = "vector", "VECTOR/"
LONGEST, LARGEST = 4096, 1e30
ROWS_AT_ONCE, NOTES_SAMPLED = 1024, 50
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# One kind of separator throughout, so that a decimal comma is never taken for one.
SEPARATORS = (",", r",\s+", r"\s*;\s*", r"\s+", r"\|")
LIST = "|".join(rf"^{NUMBER}({separator}{NUMBER})*$" for separator in SEPARATORS)
WRAPPING = r"np\.float\d+|^tensor|^array|[][{}()]"
LONE_DECIMAL_COMMA = r"^\s*[-+]?\d+,\d+\s*$"
COPIED = ["source_id", "time", "unreadable"]

# From some rows' own columns: their vectors, null where one is missing; and which are malformed.
type Encoder = Callable[[pa.RecordBatch], tuple[pa.ListArray, np.ndarray]]


def tables(site: Site) -> list[Table]:
    return [_table(name, given) for name, given in site.vectors.items()]


def read_vectors(reader: Reader) -> list[Records]:
    """The records of each of the site's tables of vectors."""
    text_encoder, queries = cache(lambda: TextEncoder(reader.site.text.model)), []
    for name, given in reader.site.vectors.items():
        table = _table(name, given)
        if not (rows := reader.read(table)):
            continue  # the reader has said why
        if not (own := _own_columns(rows, given)):
            reader.problems.append(f"The table {table.name} has no column like {given.vector}.")
            continue
        encode: Encoder = _from_columns if "*" in (given.vector or "") else _from_lists
        # Its code becomes a token, and so ties a bundle to the model that embedded the notes.
        code, limit = f"{PREFIX}{name}:vector", ""
        if given.text:
            encode, code = _from_notes(text_encoder()), f"{code}-{text_encoder().fingerprint}"
            limit = f"LIMIT {NOTES_SAMPLED}" * bool(reader.sample_rows)
        person, day = map(column_name, (given.id, given.date))
        query = f"""SELECT {identifier(person)} AS source_id, {identifier(day)} AS time,
                {rows.unreadable(person, day, but=own)} AS unreadable,
                {", ".join(f"{identifier(column)} AS own_{i}" for i, column in enumerate(own))}
            FROM {rows} {limit}"""
        folder = Path(tempfile.mkdtemp(dir=reader.engine.scratch))
        reader.engine.write_parquet(query, folder / "given.parquet")
        has_any = _encode_file(
            folder / "given.parquet", folder / "encoded.parquet", encode, name, own[0]
        )
        if not has_any:
            reader.problems.append(
                f"The table {table.name} has no {own[0]} in any row. Mend it, or leave out"
                f" [vectors.{name}]."
            )
        reader.engine.open_parquet(f"vectors_of_{name}", [folder / "encoded.parquet"])
        encoded = records(
            f"vectors_of_{name}",
            table.name,
            **{column: column for column in COPIED},
            kind=literal(KIND),
            code=literal(code),
            text_value="numbers",
            dropped="IF(numbers IS NULL, 'no vector or text', NULL)",
        )
        queries.append(replace(encoded, has_long_rows=True))
    return queries


def _table(name: str, given: VectorTable) -> Table:
    own = column_name(given.vector or given.text or "")
    keys: dict[str, Kind] = {column_name(given.id): "id", column_name(given.date): "time"}
    table = Table(
        given.table or name,
        {**keys, own: "text" if given.text else "raw"},
        needed=True,
        path=given.file,
    )
    return replace(table, required=keys, optional={own: "raw"}) if "*" in own else table


def _own_columns(rows: Rows, given: VectorTable) -> list[str]:
    """By name, with e2 before e10: the order of a file's columns must not matter."""
    own = rows.present - {column_name(given.id), column_name(given.date)}
    return sorted(own, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))


def _encode_file(given: Path, out: Path, encode: Encoder, name: str, column: str) -> bool:
    """Here and not in SQL, so that both engines spell the numbers alike. Returns whether any row has some."""
    lengths, has_any = set[int](), False
    with pq.ParquetFile(given) as file:
        fields = [*map(file.schema_arrow.field, COPIED), ("numbers", pa.string())]
        with pq.ParquetWriter(out, pa.schema(fields), use_dictionary=False) as writer:
            for rows in file.iter_batches(ROWS_AT_ONCE):
                vectors, is_malformed = encode(rows.drop_columns(COPIED))
                has_any = has_any or bool(is_malformed.any()) or vectors.null_count < len(rows)
                lengths |= {*vectors.value_lengths().drop_null().unique().to_pylist()}
                _check_lengths(name, sorted(lengths))
                texts = pc.binary_join(vectors.cast(pa.list_(pa.string())), ",")
                fault = pc.if_else(is_malformed, column, pa.scalar(None, pa.string()))
                columns = [
                    rows["source_id"],
                    rows["time"],
                    pc.coalesce(rows["unreadable"], fault),
                    pc.binary_join_element_wise("[", texts, "]", ""),
                ]
                writer.write(pa.table(columns, schema=writer.schema))
    given.unlink()
    return has_any


def _check_lengths(name: str, lengths: list[int]) -> None:
    if len(lengths) > 1:
        raise ExtractError(
            f"The vectors of {name} differ in length: some have {lengths[0]:,} numbers, and some"
            f" {lengths[-1]:,}. Each encoder needs a name of its own, and numbers a decimal point."
        )
    if lengths and lengths[0] > LONGEST:
        raise ExtractError(
            f"The vectors of {name} have {lengths[0]:,} numbers, and the limit is {LONGEST:,}."
        )


def _from_lists(rows: pa.RecordBatch) -> tuple[pa.ListArray, np.ndarray]:
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(rows[0], WRAPPING, ""))
    is_given = pc.fill_null(pc.not_equal(text, ""), False).to_numpy(False)
    is_sound = pc.and_not(
        pc.match_substring_regex(text, LIST), pc.match_substring_regex(rows[0], LONE_DECIMAL_COMMA)
    )
    words = pc.split_pattern_regex(pc.if_else(is_sound, text, None), r"[\s,;|]+")
    vectors = _within_range(words.cast(pa.list_(pa.float32())))
    return vectors, is_given & vectors.is_null().to_numpy(False)


def _from_columns(rows: pa.RecordBatch) -> tuple[pa.ListArray, np.ndarray]:
    text = pc.binary_join_element_wise(*rows.columns, ";", null_handling="replace")
    is_empty = pc.match_substring_regex(text, r"^[;\s]*$")
    pointed = pc.if_else(is_empty, None, pc.replace_substring(text, ",", "."))
    return _from_lists(pa.record_batch([pointed], ["numbers"]))


def _from_notes(encoder: TextEncoder) -> Encoder:
    def encode(rows: pa.RecordBatch) -> tuple[pa.ListArray, np.ndarray]:
        distinct = rows[0].dictionary_encode()
        texts = distinct.dictionary.to_pylist()
        # Rounded, since the last digits vary with the texts that share a batch.
        vectors = _as_lists(encoder(texts).round(4) if texts else np.zeros((0, 1)))
        return vectors.take(distinct.indices), np.zeros(len(rows), bool)

    return encode


def _as_lists(numbers: np.ndarray) -> pa.ListArray:
    offsets = np.arange(len(numbers) + 1) * numbers.shape[1]
    return pa.ListArray.from_arrays(offsets, numbers.astype(np.float32).ravel())


def _within_range(vectors: pa.ListArray) -> pa.ListArray:
    """Null for those with a number that is missing or all but infinite."""
    is_wild = ~(np.abs(vectors.flatten().to_numpy()) < LARGEST)
    wild = np.isin(np.arange(len(vectors)), pc.list_parent_indices(vectors).to_numpy()[is_wild])
    return vectors.take(pa.array(np.arange(len(vectors)), mask=wild))
