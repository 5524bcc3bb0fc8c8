"""A site's own table of things known about its people, such as ethnicity or a clinical score."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from etl.errors import ExtractError
from etl.extract import Kind, Reader, Table
from etl.extract.reader import raw_of
from etl.extract.table import column_name
from etl.id_lists import unmatched_ids
from etl.sql import identifier


def person_columns(
    reader: Reader, file: Path, id_column: str, kinds: Mapping[str, Kind], people: str
) -> pa.Table:
    """These columns for `people`, in order of subject_id; NULL where the file has no value."""
    engine, id_, names = reader.engine, column_name(id_column), {n: column_name(n) for n in kinds}
    table = Table(
        "of people's columns", {id_: "id", **{names[n]: kind for n, kind in kinds.items()}}
    )
    rows = reader.read_file(table, file)
    engine.table("given", f"SELECT DISTINCT * FROM {rows} WHERE {identifier(id_)} IS NOT NULL")
    if twice := engine.value(f"SELECT count(*) - count(DISTINCT {identifier(id_)}) FROM given"):
        raise ExtractError(f"{file} has {twice:,} further rows for ids that it has already.")
    for name in names.values():
        if unreadable := engine.count(f"given WHERE {raw_of(name)} IS NOT NULL"):
            raise ExtractError(f"{file}: {unreadable:,} values of {name} are not numbers.")
    if not engine.count(f"given JOIN subjects ON subjects.source_id = given.{identifier(id_)}"):
        raise ExtractError(f"{file}: no {id_column} is the id of anyone in the extract.")
    unmatched_ids(engine, file, f"(SELECT {identifier(id_)} AS id FROM given)", "subjects")
    columns = ", ".join(f"given.{identifier(name)}" for name in names.values())
    return engine.arrow(
        f"""SELECT {columns} FROM {people} p LEFT JOIN given ON given.{identifier(id_)} = p.source_id
            ORDER BY p.subject_id"""
    ).rename_columns(list(names))
