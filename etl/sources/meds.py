"""MEDS datasets that other tools wrote, in their spellings of codes."""

from etl.extract import Reader, Table
from etl.icd import ICD10_VOCABULARIES
from etl.settings import Settings
from etl.sources.base import UNDATED_DEATH, Queries, Source, people, records, sex_of
from etl.sql import first_reason, one_of

DATA = Table(
    "data",
    {"subject_id": "id", "time": "time", "code": "text"},
    {
        "numeric_value": "number",
        "text_value": "text",
        "unit": "text",
        "end_time": "time",
        "visit_id": "id",
        "kind": "text",
        "source_value": "text",
        "concept_id": "integer",
        "value_concept_id": "integer",
        "record_type": "text",
        "status": "text",
    },
    {
        "subject_id": ("patient_id",),
        "kind": ("table", "table_name"),
        "end_time": ("end",),
        "visit_id": ("hadm_id",),
    },
    needed=True,
)
CODES = Table(
    "metadata/codes.parquet",
    {"code": "text"},
    {"description": "text", "parent_codes": "text"},
    lookup=True,
)
FOLLOW_UP = Table(
    "metadata/follow_up.parquet", {"subject_id": "id", "first_day": "time", "last_day": "time"}
)
TABLES = [DATA, CODES, FOLLOW_UP]

ICD = "|".join([*ICD10_VOCABULARIES, "ICD9CM"])
LOOSELY_ICD = "^ICD[-_/]*(9|10)([-_]?CM)?(//|/|:)([0-9A-Z.]+)$"
# How other writers name a table, in a column or at the start of a code.
KINDS = {
    "diagnosis": "^(diagnos|condition)",
    "procedure": "^procedure",
    "measurement": "^(measurement|lab)",
    "drug": "^(drug|medication)",
    "visit": "^(visit|hospital_admission)",
}


class Options(Settings):
    birth_codes: tuple[str, ...] = ("SNOMED/184099003", "SNOMED/3950001")
    death_codes: tuple[str, ...] = ("SNOMED/419620001",)


def read(reader: Reader) -> Queries:
    data, codes, follow_up = map(reader.read, TABLES)
    options = reader.site.options
    role = first_reason(
        {
            "birth": f"split_part(code, '//', 1) = 'MEDS_BIRTH' OR {one_of('spelt', options.birth_codes)}",
            "death": f"split_part(code, '//', 1) = 'MEDS_DEATH' OR {one_of('spelt', options.death_codes)}",
            "sex": "regexp_matches(lower(spelt), '(^|/)(gender|sex)(/|:|_[fm])|^omop/(8532|8507)$')",
            "end": "ends_with(code, '//end')",
        }
    )
    parent = f"regexp_extract(parent_codes, '(({ICD})/[0-9A-Z.]+)', 1)"
    # The data decide which codes there are: the list in the metadata is often partial.
    reader.engine.table(
        "meds_codes",
        f"""SELECT code, description, {role} AS role,
            {sex_of("regexp_extract(spelt, '([A-Za-z0-9]+)$', 1)")} AS sex,
                IF(NOT regexp_matches(spelt, '^({ICD})/') AND regexp_matches(parent_codes,
                    '^[^,]*({ICD})/[^,]*$'),
                    {parent}, spelt) AS spelt, {_kind("code")} AS kind_by_code
            FROM (SELECT code, {_respelt()} AS spelt FROM (SELECT DISTINCT code FROM {data}))
            LEFT JOIN (SELECT code, min(description) AS description, min(parent_codes) AS parent_codes
                FROM {codes} GROUP BY code) USING (code)""",
    )
    rows = f"{data} LEFT JOIN meds_codes USING (code)"
    subjects = f"""(
        SELECT subject_id, min(time) FILTER (WHERE role = 'birth') AS born,
            IF(min(sex) FILTER (WHERE role = 'sex') = max(sex) FILTER (WHERE role = 'sex'),
                min(sex) FILTER (WHERE role = 'sex'), NULL) AS sex
        FROM {rows} WHERE subject_id IS NOT NULL GROUP BY subject_id)"""
    reader.engine.table(
        "meds_kinds",
        f"SELECT kind, {_kind('kind')} AS kind_by_table FROM (SELECT DISTINCT kind FROM {data})",
    )
    unreadable = data.unreadable("subject_id", "code", but=["end_time", "concept_id", "visit_id"])
    is_icd = f"regexp_matches(spelt, '^({ICD})/')"
    events = records(
        f"""(SELECT *, coalesce(kind_by_table, kind_by_code,
                IF({is_icd}, 'diagnosis', 'observation')) AS kind_
            FROM {rows} LEFT JOIN meds_kinds USING (kind))
            WHERE coalesce(role, '') NOT IN ('birth', 'sex', 'death')""",
        DATA.name,
        source_id="subject_id",
        kind="kind_",
        code="spelt",
        numeric_value="coalesce(numeric_value, read_number(text_value))",
        **{
            name: name
            for name in (
                "time",
                "end_time",
                "source_value",
                "concept_id",
                "text_value",
                "value_concept_id",
                "unit",
                "visit_id",
                "record_type",
                "status",
            )
        },
        unreadable=unreadable,
        dropped=first_reason(
            {"the end of an earlier event": "role = 'end'", "static, not dated": "time IS NULL"}
        ),
    )
    deaths = records(
        f"{data} JOIN (SELECT code FROM meds_codes WHERE role = 'death') USING (code)",
        DATA.name,
        source_id="subject_id",
        kind="'death'",
        time="time",
        unreadable=unreadable,
        dropped=first_reason({UNDATED_DEATH: "time IS NULL"}),
    )
    periods = records(
        follow_up,
        "follow_up",
        source_id="subject_id",
        kind="'period'",
        time="first_day",
        end_time="last_day",
    )
    return Queries(
        DATA.name,
        people(subjects, "subject_id", "sex", "CAST(NULL AS VARCHAR)", "born"),
        [deaths, periods],
        [events],
        "SELECT spelt AS code, description FROM meds_codes",
    )


def _respelt() -> str:
    """DIAGNOSIS//ICD//10//E119 and ICD10CM//E11.9//start, as VOCABULARY/code."""
    first, second, third, fourth = (f"split_part(code, '//', {n})" for n in range(1, 5))
    loosely = f"regexp_extract(upper(code), '{LOOSELY_ICD}', {{}})".format
    return f"""CASE
        WHEN {first} = 'DIAGNOSIS' AND {second} = 'ICD' AND {third} IN ('9', '10')
            THEN 'ICD' || {third} || 'CM/' || {fourth}
        WHEN {second} <> '' AND {fourth} = '' AND ({third} = 'start'
            OR {third} = '' AND regexp_matches({first}, '^({ICD}|SNOMED|LOINC|RxNorm|OMOP)$'))
            THEN {first} || '/' || {second}
        WHEN regexp_matches(upper(code), '{LOOSELY_ICD}') AND NOT regexp_matches(code, '^({ICD})/')
            THEN 'ICD' || {loosely(1)} || 'CM/' || {loosely(4)}
        ELSE code END"""


def _kind(name: str) -> str:
    return first_reason(
        {kind: f"regexp_matches(lower({name}), '{start}')" for kind, start in KINDS.items()}
    )


SOURCE = Source(lambda _: TABLES, read, [DATA], Options)
