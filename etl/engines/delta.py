"""Delta tables' logs, read and written by delta-rs."""

import json
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction, create_table_with_add_actions


def plain_files(delta: DeltaTable, folder: Path) -> list[Path] | None:
    """Its Parquet files, where they hold just its rows: reading them is far quicker than a scan."""
    protocol = delta.protocol()
    is_plain = protocol.min_reader_version == 1 or protocol.reader_features == ["timestampNtz"]
    if not is_plain or delta.metadata().partition_columns:
        return None
    paths = pa.table(delta.get_add_actions())["path"].to_pylist()
    return [folder / unquote(path).removeprefix("file:") for path in paths]


def arrow_schema(delta: DeltaTable) -> pa.Schema:
    return pa.schema(delta.schema().to_arrow())


def create_table(file: Path) -> None:
    """Makes the file's folder a Delta table of its rows."""
    stat, parquet = file.stat(), pq.ParquetFile(file)
    counts = json.dumps({"numRecords": parquet.metadata.num_rows})
    action = AddAction(file.name, stat.st_size, {}, int(1000 * stat.st_mtime), True, counts)
    create_table_with_add_actions(
        str(file.parent), Schema.from_arrow(parquet.schema_arrow), [action]
    )
