"""Running the shared SQL on DuckDB."""

import base64
import glob
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from etl.engines import base
from etl.engines.base import LONGEST_LINE_BYTES, NOT_IN_DELTA_PATHS, CsvLayout, Engine, guarded
from etl.engines.delta import arrow_schema, create_table, plain_files
from etl.engines.duck.store import ArrowStore
from etl.errors import ExtractError
from etl.machine import machine
from etl.settings import Compute
from etl.sql import literal

BYTES_PER_THREAD, MOST_THREADS = 600_000_000, 16
ROWS_PER_BATCH = 122_880
MOST_WORDS = 3000  # in a Parquet dictionary: enough for tokens, and soon given up for ids and days

# The first branch of each is the quick one, for a value that needs no tidying.
FUNCTIONS = r"""
CREATE MACRO read_id(x) AS CASE
    WHEN x >= '0' AND x <> 'NA' AND NOT contains(x, '.') AND NOT contains(x, '+')
        AND NOT ends_with(x, ' ') AND length(x) = strlen(x) THEN x
    WHEN trim(x) IN ('', 'NA') THEN NULL
    WHEN regexp_full_match(trim(x), '-?\d([.,]\d+)?[eE]\+\d+') THEN NULL
    ELSE regexp_replace(trim(x), '^(-?\d+)\.0+$', '\1') END;
CREATE MACRO read_text(x) AS CASE
    WHEN x >= '!' AND length(x) = strlen(x) AND NOT ends_with(x, ' ') AND NOT contains(x, chr(13))
    THEN x ELSE nullif(trim(replace(x, chr(13) || chr(10), chr(10))), '') END;
CREATE MACRO read_integer(x) AS CASE
    WHEN NOT contains(x, '.') AND NOT contains(x, '_') OR regexp_full_match(trim(x), '-?\d+\.0*')
    THEN try_cast(x AS BIGINT) END;
CREATE MACRO read_number(x) AS IF(contains(x, '_'), NULL, try_cast(x AS DOUBLE));
CREATE MACRO read_iso_time(x) AS CASE
    WHEN strlen(x) IN (10, 19) AND x >= '1' AND strpos(x, '-') = 5 AND NOT ends_with(x, 'M')
        AND NOT ends_with(x, 'm') THEN try_cast(x AS TIMESTAMP)
    WHEN regexp_full_match(x, '[1-9][-0-9]{9} [:0-9]{8}[.]\d+') THEN try_cast(x AS TIMESTAMP)
    WHEN regexp_matches(trim(x), 'ISO_TIME')
    THEN try_cast(rtrim(regexp_replace(trim(x), 'ISO_TIME', '\1-\2-\3 \4')) AS TIMESTAMP) END;
CREATE MACRO read_time(x, formats) AS list_transform([try_strptime(trim(x), formats)],
    lambda t: IF(t BETWEEN DATE '1000-01-01' AND DATE '10000-01-01', t, NULL))[1];
CREATE MACRO add_months_to(t, months) AS t + to_months(months);
CREATE MACRO stable_hash(x) AS CAST('0x' || substr(md5(x), 1, 15) AS BIGINT);
""".replace("ISO_TIME", base.ISO_TIME)


class DuckDB(Engine):
    # An error in the middle of a stream of batches comes as an OSError.
    errors = (duckdb.Error, DeltaError, pa.ArrowException, OSError)

    def __init__(self, scratch: Path, compute: Compute) -> None:
        self.scratch = Path(tempfile.mkdtemp(dir=scratch))
        self._inputs: list[Path] = []
        self._files: dict[str, Sequence[Path]] = {}  # of each view of Parquet
        cores, memory = machine()
        threads = self.threads = max(1, min(cores, MOST_THREADS, memory // BYTES_PER_THREAD))
        self._db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "preserve_insertion_order": False,
                # Sizes of text files are guessed badly; our joins put the small side on the right.
                "disabled_optimizers": "join_order,build_side_probe_side",
                "temp_directory": str(self.scratch / "spill"),
                "threads": threads,
                "memory_limit": compute.memory or f"{max(threads, 2) * BYTES_PER_THREAD}B",
            }
        )
        self._run(
            f"SET TimeZone = 'UTC'; SET enable_progress_bar = false;"
            f"SET streaming_buffer_size = '64MB'; {FUNCTIONS}"
        )

    def close(self) -> None:
        self._db.close()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def view(self, name: str, query: str) -> None:
        self._db.unregister(name)
        self._run(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def table(self, name: str, query: str) -> None:
        self._run(f"CREATE OR REPLACE TABLE {name} AS {query}")

    def table_by_shard(self, name: str, query: str) -> None:
        """A shard's hash table fits in the processor's cache, and never spills."""
        self.table(name, f"FROM ({query}) LIMIT 0")
        self._on_each(self._files["events"], f"INSERT INTO {name} FROM ({query})")

    def event_store(self) -> ArrowStore:
        return ArrowStore(self)

    def load(self, name: str, rows: pa.Table) -> None:
        self._db.register(name, rows)

    @guarded
    def arrow(self, query: str) -> pa.Table:
        return self._db.sql(query).to_arrow_table()

    @guarded
    def stream(
        self, query: str, use: Callable[[pa.RecordBatchReader], None], rows: int | None = None
    ) -> None:
        """Hands over the rows in the query's order, a few at a time."""
        use(self._db.sql(query).to_arrow_reader(rows or ROWS_PER_BATCH))

    def open_csv(self, name: str, files: Sequence[Path], layout: CsvLayout) -> None:
        self._inputs += files
        columns = ", ".join(f"{literal(column)}: 'VARCHAR'" for column in layout.columns)
        quote, nulls = literal('"' * layout.quoted), ", ".join(map(literal, base.NULL_WORDS))
        self.view(
            name,
            f"""FROM read_csv({_listed(files)}, auto_detect = false, header = true,
                columns = {{{columns}}}, delim = {literal(layout.delimiter)}, quote = {quote},
                escape = {quote}, skip = {layout.lines_above_header}, nullstr = [{nulls}],
                encoding = {literal(layout.encoding)}, max_line_size = {LONGEST_LINE_BYTES},
                buffer_size = {4 * LONGEST_LINE_BYTES}, hive_partitioning = false)""",
        )

    def open_parquet(self, name: str, files: Sequence[Path]) -> None:
        self._inputs += files
        self._files[name] = files
        self.view(name, f"SELECT *, file_index AS file_key FROM {_scan(files)}")

    @guarded
    def open_delta(self, name: str, folder: Path) -> None:
        self._inputs.append(folder)
        if set(str(folder)) & set(NOT_IN_DELTA_PATHS):
            raise ExtractError(
                f"delta-rs cannot open {folder}: its path has one of {NOT_IN_DELTA_PATHS}"
            )
        delta = DeltaTable(folder)
        if (files := plain_files(delta, folder)) == []:
            self.load(name, arrow_schema(delta).empty_table())
        elif files:
            options = "hive_partitioning = false, union_by_name = true"
            self.view(name, f"FROM read_parquet({_listed(files)}, {options})")
        else:
            copy = self.scratch / f"{hash((folder, delta.version()))}.parquet"
            if not copy.exists():
                self.load("delta_scan", pa.RecordBatchReader.from_stream(delta.scan()))
                self.write_parquet("FROM delta_scan", copy)
            self.view(name, f"FROM {_scan([copy])}")

    def write_parquet(self, query: str, file: Path, schema: pa.Schema | None = None) -> None:
        options = f"FORMAT parquet, DICTIONARY_SIZE_LIMIT {MOST_WORDS}, WRITE_BLOOM_FILTER false"
        if schema is not None:
            stored = base64.b64encode(schema.serialize()).decode()
            options += f", KV_METADATA {{'ARROW:schema': '{stored}'}}"
        self._run(f"COPY ({query}) TO {literal(file)} ({options})")

    @guarded
    def write_delta(self, query: str, folder: Path) -> None:
        folder.mkdir()
        self.write_parquet(query, file := folder / "part-0.parquet")  # faster than delta-rs
        create_table(file)

    def count_unsorted(self, files: Sequence[Path]) -> int:
        return sum(self._on_each(files, f"SELECT count(*) FROM {base.unsorted('events', '')}"))

    def without_values(self, error: Exception) -> str:
        text = str(error)
        if isinstance(error, duckdb.BinderException | duckdb.ParserException):
            return text  # found before any row is read
        if "Out of Memory Error" in text:
            return base.OUT_OF_MEMORY
        if "No space left" in text:
            return base.DISK_FULL
        named = [file for file in self._inputs if str(file) in text]
        file = max(named, key=lambda path: len(str(path)), default="An input file")
        if "Invalid unicode" in text:
            return base.OTHER_ENCODING.format(file=file)
        if line := re.match(r"[\w ]+: CSV Error on Line: (\d+)", text):
            return base.BAD_LINE.format(file=file, line=f"line {line[1]}")
        if "CSV Parser state machine" in text:
            return f"{file} mixes kinds of line ending, or has a stray quote. Export it again."
        return base.DAMAGED.format(file=file, cause=type(error).__name__)

    @guarded
    def _on_each(self, shards: Sequence[Path], statement: str) -> list[int]:
        """Runs it with each as `events`, read in order by one thread. Returns the counts."""

        def run(shard: Path) -> int:
            with self._db.cursor() as cursor:
                events = f"WITH events AS NOT MATERIALIZED (FROM {_scan([shard])})"
                return cursor.execute(f"{events} {statement}").fetchall()[0][0]

        self._run("SET threads = 1; SET preserve_insertion_order = true")
        try:
            with ThreadPoolExecutor(self.threads) as pool:
                return list(pool.map(run, shards))
        finally:
            self._run(f"SET threads = {self.threads}; SET preserve_insertion_order = false")

    @guarded
    def _run(self, statement: str) -> None:
        self._db.execute(statement)


def _scan(files: Sequence[Path]) -> str:
    return f"read_parquet({_listed(files)}, hive_partitioning = false)"


def _listed(files: Sequence[Path]) -> str:
    return "[" + ", ".join(literal(glob.escape(str(file))) for file in files) + "]"
