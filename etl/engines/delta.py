"""What a Delta table's log says, as delta-rs reads it."""

from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable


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
