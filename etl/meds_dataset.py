"""Events on disk as a MEDS 0.4 dataset: writing it, and checking what was written."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import meds
import pyarrow as pa
import pyarrow.parquet as pq
from flexible_schema.exceptions import SchemaValidationError

from etl.engines import Engine
from etl.engines.store import DESCRIBING, EventStore, Intake
from etl.sources.base import IS_CONTACT, records
from etl.sql import first_reason, literal
from etl.summary import Summary

EXTRA_COLUMNS = {
    "end_time": pa.timestamp("us"),
    "unit": pa.string(),
    "kind": pa.string(),
    "source_table": pa.string(),
    "source_value": pa.string(),
    "concept_id": pa.int64(),
    "value_concept_id": pa.int64(),
    "visit_id": pa.string(),
    "record_type": pa.string(),
    "status": pa.string(),
    "descriptor": pa.int32(),
}
EVENT_SCHEMA = pa.schema([*meds.DataSchema.schema(), *EXTRA_COLUMNS.items()])
SPLIT_NAMES = {
    "train": meds.train_split,
    "validation": meds.tuning_split,
    "longitudinal": meds.held_out_split,
}
FOLLOW_UP = "metadata/follow_up.parquet"  # MEDS has no place of its own for observation periods
SEX_CODES = {"female": "GENDER//F", "male": "GENDER//M", "unknown": "GENDER//UNKNOWN"}
EVENTS_PER_SHARD = 700_000


def write(engine: Engine, store: EventStore, descriptions: str, name: str, root: Path) -> None:
    """From the stored records and the engine's `people` and `lives`. Makes `descriptors`."""
    store.add(_sexes_births_and_deaths())
    describing = ", ".join(DESCRIBING)
    engine.table(
        "descriptors",
        f"""SELECT CAST(row_number() OVER (ORDER BY {describing}) AS INTEGER) AS descriptor,
                {describing}, CAST(sum(rows) AS BIGINT) AS rows,
                CASE WHEN kind IN ('sex', 'birth') THEN 0 WHEN kind = 'death' THEN 2 ELSE 1 END AS place
            FROM tally WHERE dropped IS NULL GROUP BY {describing}""",
    )
    store.write(_shards(engine, store.sizes(), root), EVENT_SCHEMA)

    (root / meds.code_metadata_filepath).parent.mkdir(parents=True)
    engine.write_parquet(
        f"""SELECT code, min(description) AS description, CAST(NULL AS VARCHAR[]) AS parent_codes
            FROM ({descriptions}) RIGHT JOIN (SELECT DISTINCT code FROM descriptors) USING (code)
            GROUP BY code ORDER BY code""",
        root / meds.code_metadata_filepath,
    )
    names = " ".join(f"WHEN '{ours}' THEN '{theirs}'" for ours, theirs in SPLIT_NAMES.items())
    engine.write_parquet(
        f"SELECT subject_id, CASE split {names} END AS split FROM people ORDER BY subject_id",
        root / meds.subject_splits_filepath,
    )
    engine.write_parquet(
        """SELECT subject_id, CAST(time AS DATE) AS first_day, CAST(end_time AS DATE) AS last_day
            FROM lives WHERE kind = 'period' AND dropped IS NULL""",
        root / FOLLOW_UP,
    )
    metadata = dataset_metadata(name) | {
        "code_modifier_columns": ["unit"],
        "raw_source_id_columns": ["visit_id"],
        "other_extension_columns": [c for c in EXTRA_COLUMNS if c not in ("unit", "visit_id")],
    }
    (root / meds.dataset_metadata_filepath).write_text(json.dumps(metadata, indent=2))


def dataset_metadata(name: str) -> dict[str, object]:
    return {
        "dataset_name": name,
        "etl_name": "castalia",
        "etl_version": version("castalia"),
        "meds_version": meds.__version__,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def data_files(root: Path) -> list[Path]:
    return sorted((root / meds.data_subdirectory).rglob("*.parquet"))


def open_dataset(engine: Engine, root: Path) -> None:
    engine.open_parquet("events", data_files(root))
    engine.open_parquet("periods", [root / FOLLOW_UP])
    engine.open_parquet("codes", [root / meds.code_metadata_filepath])
    engine.open_parquet("subject_splits", [root / meds.subject_splits_filepath])


def survey(engine: Engine) -> None:
    """The table `each_subject`, from the events as they were written."""
    birth, death = literal(meds.birth_code), literal(meds.death_code)
    engine.table(
        "each_subject",
        f"""SELECT subject_id, min(file_key) <> max(file_key) AS in_two_shards,
                count(IF(is_birth, 1, NULL)) AS births, count(IF(is_death, 1, NULL)) AS deaths,
                min(time) < min(IF(is_birth, time, NULL)) AS before_birth,
                bool_or(isnan(numeric_value)) AS has_nan,
                CAST(max(IF(is_record, time, NULL)) AS DATE) AS last_contact,
                CAST(max(IF(is_record, ends, NULL)) AS DATE) AS last_contact_end,
                CAST(max(IF(is_visit, ends, NULL)) AS DATE) AS last_visit_end
            FROM (SELECT subject_id, file_key, time, numeric_value, coalesce(end_time, time) AS ends,
                    code = {birth} AS is_birth, code = {death} AS is_death, kind = 'visit' AS is_visit,
                    {IS_CONTACT} AS is_record
                FROM events)
            GROUP BY subject_id""",
    )


def measure_conformance(engine: Engine, root: Path, summary: Summary) -> None:
    """What the `meds` validators check, and what they leave out. It needs the `survey`."""
    engine.table("each_code", "SELECT code, kind, count(*) AS rows FROM events GROUP BY code, kind")
    faults = engine.row(
        """SELECT count(*) FILTER (WHERE subject_id IS NULL) AS "events without a subject",
                count(*) FILTER (WHERE in_two_shards) AS "subjects in two shards",
                count(*) FILTER (WHERE births <> 1) AS "subjects without exactly one birth",
                count(*) FILTER (WHERE deaths > 1) AS "subjects with two deaths",
                count(*) FILTER (WHERE before_birth) AS "subjects with events before birth",
                count(*) FILTER (WHERE has_nan) AS "subjects with a value that is NaN",
                count(*) FILTER (WHERE splits IS DISTINCT FROM 1) AS "subjects not in one split"
            FROM each_subject
            LEFT JOIN (SELECT subject_id, count(*) AS splits FROM subject_splits GROUP BY 1)
                USING (subject_id)"""
    )
    faults["rows out of order"] = engine.count_unsorted(data_files(root))
    faults["codes that are empty, or not listed exactly once"] = engine.count(
        """(SELECT DISTINCT code FROM each_code)
        LEFT JOIN (SELECT code, count(*) AS listed FROM codes GROUP BY code) USING (code)
        WHERE listed IS DISTINCT FROM 1 OR code = ''"""
    )
    faults["files off the schema"] = _count_off_schema(root)
    for fault, count in faults.items():
        summary.measure("meds_conformance", count, where=fault)


def _count_off_schema(root: Path) -> int:
    schemas = dict.fromkeys(data_files(root), meds.DataSchema)
    schemas[root / meds.code_metadata_filepath] = meds.CodeMetadataSchema
    schemas[root / meds.subject_splits_filepath] = meds.SubjectSplitSchema
    off = 0
    for file, schema in schemas.items():
        try:
            schema.validate(pq.read_schema(file))
        except SchemaValidationError:
            off += 1
    return off


def _shards(engine: Engine, sizes: dict[int, int], root: Path) -> dict[Path, range]:
    """Each file and its buckets: few enough events to sort in memory, all of one split."""
    shards: dict[str, list[range]] = {}
    held = 0
    for row in engine.rows("SELECT DISTINCT bucket, split FROM people ORDER BY 1"):
        own, start = shards.setdefault(row["split"], []), row["bucket"]
        if own and (held := held + sizes[start]) <= EVENTS_PER_SHARD:
            start = own.pop().start
        else:
            held = sizes[start]
        own.append(range(start, row["bucket"] + 1))
    return {
        root / meds.data_subdirectory / SPLIT_NAMES[split] / f"{number}.parquet": buckets
        for split, own in (shards or {"train": [range(0)]}).items()
        for number, buckets in enumerate(own)
    }


def _sexes_births_and_deaths() -> list[Intake]:
    def made(people: str, **given: str) -> Intake:
        rows = records(people, "", source_table="NULL", **given)
        return rows.intake(rows.each_row("subject_id", "bucket", "FALSE AS noted"))

    sex = first_reason({code: f"sex = '{sex}'" for sex, code in SEX_CODES.items()})
    birth, death = literal(meds.birth_code), literal(meds.death_code)
    return [
        made("people", kind="'sex'", code=sex),
        made("people", kind="'birth'", code=birth, time="birth_date"),
        made("people WHERE died IS NOT NULL", kind="'death'", code=death, time="died"),
    ]
