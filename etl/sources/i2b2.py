"""i2b2's star schema."""

from dataclasses import replace
from typing import Literal

from etl.extract import Reader, Rows, Table
from etl.records import Records
from etl.settings import Settings, Site
from etl.sources.base import UNDATED_DEATH, Queries, Source, people, records, sex_of
from etl.sql import first_reason, literal, one_of

PATIENTS = Table(
    "patient_dimension",
    {"patient_num": "id", "birth_date": "time", "sex_cd": "text"},
    {"death_date": "time", "vital_status_cd": "text"},
    needed=True, lookup=True,
)  # fmt: skip
FACTS = Table(
    "observation_fact",
    {"patient_num": "id", "concept_cd": "text", "start_date": "time"},
    {"encounter_num": "id", "end_date": "time", "modifier_cd": "text", "instance_num": "id",
     "valtype_cd": "text", "tval_char": "text", "nval_num": "number", "units_cd": "text",
     "observation_blob": "text"},
    needed=True,
)  # fmt: skip
VISITS = Table(
    "visit_dimension",
    {"encounter_num": "id", "patient_num": "id", "start_date": "time"},
    {"end_date": "time", "inout_cd": "text"},
)
CONCEPTS = Table(
    "concept_dimension",
    {"concept_path": "text", "concept_cd": "text"},
    {"name_char": "text"},
    lookup=True,
)

# A prefix, and the vocabulary that it stands for. Any other prefix is its own vocabulary.
PREFIXES = {
    "ICD9": "ICD9CM", "ICD9CM": "ICD9CM", "DIAG|ICD9": "ICD9CM",
    "ICD10": "ICD10CM", "ICD10CM": "ICD10CM", "DIAG|ICD10": "ICD10CM",
    "ICD9PROC": "ICD9Proc", "PROC|ICD9": "ICD9Proc", "ICD10PCS": "ICD10PCS", "PROC|ICD10": "ICD10PCS",
}  # fmt: skip
# No diagnosis of seven characters starts like this.
ONLY_PCS = "^([0-9BDFG]|C[^4]|[HX][A-Z])[0-9A-Z]+$"
SYSTEMS = {"icd10": "ICD10", "icd9cm": "ICD9CM", "snomed": "SNOMED", "procedure": "PROCEDURE"}
KINDS = {
    "diagnosis": ["ICD9CM", "ICD10", "ICD10CM"],
    "procedure": ["ICD9Proc", "ICD10PCS", "PROCEDURE", "CPT", "CPT4", "HCPCS"],
    "measurement": ["LOINC"],
    "drug": ["NDC", "RXNORM", "RXCUI"],
}


class Options(Settings):
    fact_tables: tuple[str, ...] = (FACTS.name,)
    prefixes: dict[str, Literal["icd10", "icd9cm", "snomed", "procedure"]] = {}  # noqa: RUF012


def tables(site: Site) -> list[Table]:
    return [
        PATIENTS,
        VISITS,
        CONCEPTS,
        *(replace(FACTS, name=name) for name in site.options.fact_tables),
    ]


def read(reader: Reader) -> Queries:
    patients, visits, concepts, *facts = map(reader.read, tables(reader.site))
    prefixes = PREFIXES | {
        p.upper().rstrip(":"): SYSTEMS[s] for p, s in reader.site.options.prefixes.items()
    }
    _load_codes(reader, concepts, prefixes)
    # The first letter says how exactly a death is dated. A lone D is about the birth.
    is_dead = "death_date IS NOT NULL OR regexp_matches(upper(vital_status_cd), '^[YMXRTSZ]')"
    deaths = records(
        f"{patients} WHERE {is_dead}", PATIENTS.name, source_id="patient_num", kind="'death'",
        time="death_date", dropped=first_reason({UNDATED_DEATH: "death_date IS NULL"}),
    )  # fmt: skip
    contacts = records(
        visits, VISITS.name, source_id="patient_num", kind="'visit'", time="start_date",
        end_time="end_date", code="'VISIT/' || coalesce(inout_cd, 'UNKNOWN')", visit_id="encounter_num",
        unreadable=visits.unreadable("patient_num"), dropped=first_reason({"no date": "start_date IS NULL"}),
    )  # fmt: skip
    return Queries(
        PATIENTS.name,
        people(patients, "patient_num", sex_of("sex_cd"), patients.unreadable("patient_num"), "birth_date"),
        [deaths],
        [contacts] + [
            _facts(reader.site, rows, name, visits, prefixes)
            for rows, name in zip(facts, reader.site.options.fact_tables, strict=True)
        ],
        "SELECT vocabulary || '/' || bare AS code, name AS description FROM i2b2_codes",
    )  # fmt: skip


def _split(code: str, prefixes: dict[str, str]) -> str:
    """The columns `prefixed` (its vocabulary by the prefix alone) and `bare`."""
    prefix = f"upper(split_part({code}, ':', 1))"
    known = " ".join(f"WHEN {literal(written)} THEN '{name}'" for written, name in prefixes.items())
    return f"""IF(contains({code}, ':'), CASE {prefix} {known} ELSE {prefix} END, 'LOCAL') AS prefixed,
        substr({code}, strpos({code}, ':') + 1) AS bare"""


def _vocabulary(is_filed_as_procedure: str) -> str:
    """ICD9: and ICD10: hold procedures too. A dot tells them apart; without one, mostly the path."""
    by_path = f"NOT contains(bare, '.') AND coalesce({is_filed_as_procedure}, FALSE)"
    return f"""CASE
        WHEN prefixed = 'ICD9CM' AND (strpos(bare || '.', '.') = 3 OR {by_path}) THEN 'ICD9Proc'
        WHEN prefixed = 'ICD10CM' AND ({by_path} OR length(bare) = 7
            AND regexp_matches(upper(bare), '{ONLY_PCS}')) THEN 'ICD10PCS'
        ELSE prefixed END"""


def _load_codes(reader: Reader, concepts: Rows, prefixes: dict[str, str]) -> None:
    """The table `i2b2_codes`: one row a code, though a code has many paths."""
    vocabulary = _vocabulary(r"contains(path, '\procedure')")
    reader.engine.table(
        "i2b2_paths",
        rf"""SELECT *, {vocabulary} AS vocabulary FROM (
            SELECT concept_cd, name_char, rtrim(lower(concept_path), '\') AS path,
                {_split("concept_cd", prefixes)}
            FROM {concepts} WHERE concept_cd IS NOT NULL)""",
    )
    standard = one_of("vocabulary", [name for names in KINDS.values() for name in names])
    reader.engine.table(
        "i2b2_codes",
        rf"""WITH above AS (
                SELECT concept_cd, path, depth, array_to_string(list_slice(steps, 1, depth), '\') AS ancestor
                FROM (SELECT *, unnest(generate_series(1, array_length(steps))) AS depth FROM (
                    SELECT concept_cd, path, string_split(path, '\') AS steps FROM i2b2_paths
                    WHERE NOT {standard}))
            ), nearest AS (
                SELECT concept_cd, arg_max(standard, depth) AS standard FROM above JOIN (
                    SELECT path AS ancestor, min(vocabulary || '/' || bare) AS standard FROM i2b2_paths
                    WHERE {one_of("vocabulary", KINDS["diagnosis"])} AND NOT contains(bare, '-') GROUP BY path
                ) USING (ancestor) GROUP BY concept_cd, path
            )
            SELECT * FROM (
                SELECT concept_cd, min(name_char) AS name, min(vocabulary) AS vocabulary, min(bare) AS bare,
                    bool_and(contains(path, '\procedure')) AS filed_as_procedure,
                    bool_or(contains(path, '\diagnos')) AS filed_as_diagnosis
                FROM i2b2_paths GROUP BY concept_cd)
            LEFT JOIN (
                SELECT concept_cd, TRUE AS under_diagnosis,
                    IF(count(DISTINCT split_part(standard, '.', 1)) = 1, min(standard), NULL) AS standard
                FROM nearest GROUP BY concept_cd) USING (concept_cd)""",
    )


def _facts(site: Site, facts: Rows, name: str, visits: Rows, prefixes: dict[str, str]) -> Records:
    instance = "patient_num, encounter_num, concept_cd, start_date, instance_num"
    modifier, left_out = "modifier_cd", ""
    if excluded := site.codes.exclude_statuses:  # one such modifier speaks for its whole instance
        keys = " AND ".join(f"x.{key} IS NOT DISTINCT FROM f.{key}" for key in instance.split(", "))
        modifier = "coalesce(x.excluded, modifier_cd)"
        left_out = f"""LEFT JOIN (SELECT {instance}, min(modifier_cd) AS excluded FROM {facts}
            WHERE {one_of("modifier_cd", map(str, excluded))} GROUP BY {instance}) x ON {keys}"""
    rows = f"""(
        SELECT *, {_vocabulary("filed_as_procedure")} AS vocabulary FROM (
            SELECT f.*, {_split("f.concept_cd", prefixes)}, {modifier} AS modifier, standard, discharged,
                filed_as_procedure, filed_as_diagnosis, under_diagnosis
            FROM {facts} f LEFT JOIN i2b2_codes c ON c.concept_cd = f.concept_cd {left_out}
            LEFT JOIN (
                SELECT patient_num, encounter_num, CAST(min(start_date) AS DATE) AS admitted,
                    max(end_date) AS discharged
                FROM {visits} WHERE upper(inout_cd) IN ('I', 'IP', 'EI', 'INPATIENT', '9201') GROUP BY 1, 2
            ) v ON v.patient_num = f.patient_num AND v.encounter_num = f.encounter_num
                AND admitted = CAST(f.start_date AS DATE)))"""
    seems_diagnosis = (
        "under_diagnosis OR filed_as_diagnosis OR regexp_matches(prefixed, 'ICD|DIAG|DX')"
    )
    kinds = {kind: one_of("vocabulary", names) for kind, names in KINDS.items()}
    kind = f"coalesce({first_reason(kinds)}, IF({seems_diagnosis}, 'diagnosis', 'observation'))"
    is_exact = "valtype_cd = 'N' AND coalesce(tval_char, 'E') = 'E'"
    return records(
        f"(SELECT *, {kind} AS kind_ FROM {rows})", name, source_id="patient_num", kind="kind_",
        time="start_date", known_at="IF(kind_ = 'diagnosis', discharged, NULL)", end_time="end_date",
        code="coalesce(standard, vocabulary || '/' || bare)",
        source_value=f"IF(kind_ = 'diagnosis' AND NOT {kinds['diagnosis']}, bare, NULL)",
        numeric_value=f"IF({is_exact} OR valtype_cd IS NULL, nval_num, NULL)",
        text_value=f"""CASE WHEN valtype_cd = 'B' THEN observation_blob WHEN valtype_cd = 'T' THEN tval_char
            WHEN valtype_cd = 'N' AND NOT ({is_exact})
                THEN tval_char || ' ' || CAST(nval_num AS DECIMAL(18, 5))
            ELSE nval_num_unreadable END""",
        unit="nullif(units_cd, '@')", visit_id="encounter_num", status="nullif(modifier, '@')",
        unreadable=facts.unreadable("patient_num", "concept_cd", "start_date", but=["end_date", "nval_num"]),
        # Demographic facts carry the day that they were loaded, which is no contact.
        dropped=first_reason({"a demographic fact": "starts_with(prefixed, 'DEM|')"}),
        changed=f"""IF(standard IS NULL, {facts.passed_over("end_date", "nval_num")},
            'local code read as the standard code above it')""",
    )  # fmt: skip


SOURCE = Source(tables, read, [PATIENTS, FACTS], Options)
