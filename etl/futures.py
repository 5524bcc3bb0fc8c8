"""Sampled lives as a MEDS dataset, which the source `meds` reads back."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import meds
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from etl import icd
from etl.lifestyle import GIVEN
from etl.meds_dataset import FOLLOW_UP, SEX_CODES, dataset_metadata

EVENTS = pa.schema([*meds.DataSchema.schema(), ("sampled", pa.bool_())])
FUTURES = "metadata/futures.parquet"


def write_futures(
    batches: Iterable[tuple[pa.Table, pa.Table]], tokens: Sequence[str], name: str, root: Path
) -> None:
    """Each batch is a shard: futures, and their events in order, with `token` a place in `tokens`.

    Futures have subject_id, source_id, future, birth_date, first_day and last_day. Events have
    subject_id, day, token and sampled; a token of -1 is birth.
    """
    codes = pa.array([meds.birth_code, *map(_code, tokens)])
    for folder in (meds.data_subdirectory, "metadata"):
        (root / folder).mkdir()
    listed = []
    for number, (futures, events) in enumerate(batches):
        code = codes.take(pc.add(events["token"], 1))
        time = pc.if_else(pc.starts_with(code, "GENDER"), None, events["day"].cast("timestamp[us]"))
        given = {"time": time, "code": code} | {c: events[c] for c in ("subject_id", "sampled")}
        columns = [given.get(c.name, pa.nulls(len(events), c.type)) for c in EVENTS]
        file = root / meds.data_subdirectory / f"{number}.parquet"
        pq.write_table(pa.table(columns, schema=EVENTS), file)
        listed.append(futures)
    futures = pa.concat_tables(listed)
    pq.write_table(futures, root / FUTURES)
    pq.write_table(futures.select(["subject_id", "first_day", "last_day"]), root / FOLLOW_UP)
    described = {
        "code": codes,
        "description": pa.array([None, *map(icd.titles().get, tokens)], pa.string()),
        "parent_codes": pa.nulls(len(codes), pa.list_(pa.string())),
    }
    pq.write_table(pa.table(described), root / meds.code_metadata_filepath)
    metadata = dataset_metadata(name) | {"other_extension_columns": ["sampled"]}
    (root / meds.dataset_metadata_filepath).write_text(json.dumps(metadata, indent=2))


def _code(token: str) -> str:
    fixed = {f"sex_{sex}": code for sex, code in SEX_CODES.items()} | {"death": meds.death_code}
    system = "ICD10/" if len(token) == 3 else "INPUT/" if ":" in token else GIVEN
    return fixed.get(token) or system + token
