"""Taking erased people out of a copy of a stage's files.

The copy may be made of hard links, so a file is always unlinked before it is written.
"""

import shutil
from pathlib import Path

import meds
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl import meds_dataset, unmapped
from etl.engines import Engine
from etl.erased import is_erased

IS_GONE = "subject_id IN (SELECT subject_id FROM gone)"


def find_erased(engine: Engine, people: str) -> int:
    """Makes the table `gone`, and counts it."""
    engine.table(
        "gone",
        f"SELECT subject_id FROM {people} CROSS JOIN erasure_key WHERE {is_erased('subject_id')}",
    )
    return engine.count("gone")


def scrub_events(engine: Engine, folder: Path) -> None:
    """Codes that only they had go too, since a source value can be any text."""
    gone = engine.arrow("SELECT subject_id FROM gone")["subject_id"].combine_chunks()
    for file in sorted(folder.rglob("*.parquet")):
        if "subject_id" in pq.read_schema(file).names:
            _drop_rows(file, "subject_id", gone)
    meds_dataset.open_dataset(engine, folder / "meds")
    engine.open_parquet("described", [descriptors := folder / "descriptors.parquet"])
    engine.table(
        "still_described",
        """SELECT described.* EXCLUDE (file_key) REPLACE (left_over AS rows) FROM described
            JOIN (SELECT descriptor, count(*) AS left_over FROM events GROUP BY 1) USING (descriptor)""",
    )
    unused = engine.arrow("SELECT code FROM codes EXCEPT SELECT code FROM still_described")
    _drop_rows(
        folder / "meds" / meds.code_metadata_filepath, "code", unused["code"].combine_chunks()
    )
    descriptors.unlink()
    engine.write_parquet("SELECT * FROM still_described", descriptors)


def scrub_tables(engine: Engine, stored: Path, folder: Path) -> None:
    """Each Delta table is written anew: its log and its earlier versions can hold ids too."""
    for log in sorted(stored.glob("*/_delta_log")):
        shutil.rmtree(table := folder / log.parent.name)
        engine.open_delta("before", log.parent)
        engine.write_delta(f"SELECT * FROM before WHERE NOT {IS_GONE}", table)
    if (worksheet := folder / unmapped.FILE).exists():  # it does not say whose its texts are
        nothing = pq.read_schema(worksheet).empty_table()
        worksheet.unlink()
        pq.write_table(nothing, worksheet)


def _drop_rows(file: Path, column: str, values: pa.Array) -> None:
    with pq.ParquetFile(file) as old:
        if not pc.any(pc.is_in(old.read([column])[column], values)).as_py():
            return
        file.unlink()
        with pq.ParquetWriter(file, old.schema_arrow) as new:
            for group in range(old.num_row_groups):
                rows = old.read_row_group(group)
                new.write(rows.filter(pc.invert(pc.is_in(rows[column], values))))
