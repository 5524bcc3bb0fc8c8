"""The PCORnet Common Data Model."""

from etl.extract import Reader, Rows, Table
from etl.records import Records
from etl.sources.base import UNDATED_DEATH, Queries, Source, coded, people, records, sex_of
from etl.sql import first_reason

DEMOGRAPHIC = Table(
    "demographic", {"patid": "id", "birth_date": "time", "sex": "text"}, needed=True, lookup=True
)
DIAGNOSIS = Table(
    "diagnosis",
    {"patid": "id", "dx": "text", "dx_type": "text"},
    {
        "dx_date": "time",
        "admit_date": "time",
        "encounterid": "id",
        "dx_source": "text",
        "dx_origin": "text",
    },
    needed=True,
)
ENCOUNTER = Table(
    "encounter",
    {"patid": "id", "encounterid": "id", "admit_date": "time"},
    {"discharge_date": "time", "enc_type": "text"},
)
ENROLLMENT = Table(
    "enrollment", {"patid": "id", "enr_start_date": "time"}, {"enr_end_date": "time"}
)
DEATH = Table("death", {"patid": "id", "death_date": "time"})
VITAL = Table(
    "vital",
    {"patid": "id", "measure_date": "time"},
    {"original_bmi": "number", "ht": "number", "wt": "number", "smoking": "text"},
)
# The other tables: their kind, code, vocabulary and dates, of which the first that is filled counts.
CODED = {
    Table(
        "condition",
        {"patid": "id", "condition": "text", "condition_type": "text"},
        {"report_date": "time"},
    ): ("diagnosis", "condition", None, ["report_date"]),
    Table(
        "procedures",
        {"patid": "id", "px": "text"},
        {"px_type": "text", "px_date": "time", "admit_date": "time"},
    ): ("procedure", "px", "'PX' || px_type", ["px_date", "admit_date"]),
    Table(
        "lab_result_cm",
        {"patid": "id", "lab_loinc": "text"},
        {
            "result_date": "time",
            "specimen_date": "time",
            "result_num": "number",
            "result_unit": "text",
        },
    ): ("measurement", "lab_loinc", "'LOINC'", ["result_date", "specimen_date"]),
    Table(
        "prescribing",
        {"patid": "id", "rxnorm_cui": "text"},
        {"rx_order_date": "time", "rx_start_date": "time"},
    ): ("drug", "rxnorm_cui", "'RxNorm'", ["rx_order_date", "rx_start_date"]),
    Table("dispensing", {"patid": "id", "ndc": "text", "dispense_date": "time"}): (
        "drug",
        "ndc",
        "'NDC'",
        ["dispense_date"],
    ),
}
TABLES = [DEMOGRAPHIC, DIAGNOSIS, ENCOUNTER, ENROLLMENT, DEATH, VITAL, *CODED]
# Every day, heavy and light; some days; former; never: as OMOP's answers.
SMOKING = {45881517: "'1', '7', '8'", 45884037: "'2'", 45883458: "'3'", 45879404: "'4'"}
UNKNOWN_DAY = "DATE '2100-12-31'"


def read(reader: Reader) -> Queries:
    persons, diagnoses, encounters, enrolment, deaths, vitals, *others = map(reader.read, TABLES)
    found = [
        _diagnoses(diagnoses, encounters),
        records(
            encounters,
            ENCOUNTER.name,
            source_id="patid",
            kind="'visit'",
            time="admit_date",
            end_time="discharge_date",
            code="'VISIT/' || coalesce(enc_type, 'UNKNOWN')",
            visit_id="encounterid",
            unreadable=encounters.unreadable("patid", "admit_date"),
        ),
        _vitals(vitals),
    ]
    lives = [
        records(
            enrolment,
            ENROLLMENT.name,
            source_id="patid",
            kind="'period'",
            time="enr_start_date",
            end_time="enr_end_date",
            unreadable=enrolment.unreadable("patid", "enr_start_date"),
        ),
        records(
            deaths,
            DEATH.name,
            source_id="patid",
            kind="'death'",
            time="death_date",
            unreadable=deaths.unreadable("patid"),
            dropped=first_reason(
                {UNDATED_DEATH: f"death_date IS NULL OR death_date = {UNKNOWN_DAY}"}
            ),
        ),
    ]
    for (table, (kind, code, vocabulary, dates)), rows in zip(CODED.items(), others, strict=True):
        time, is_lab = f"coalesce({', '.join(dates)}, NULL)", kind == "measurement"
        found.append(
            records(
                rows,
                table.name,
                source_id="patid",
                kind=f"'{kind}'",
                time=time,
                **coded(vocabulary or _system("condition_type"), code),
                numeric_value="result_num" if is_lab else "NULL",
                unit="result_unit" if is_lab else "NULL",
                unreadable=rows.unreadable("patid", but=["result_num"]),
                changed=rows.passed_over("result_num"),
                dropped=first_reason({"no date": f"{time} IS NULL"}),
            )
        )
    everyone = people(persons, "patid", sex_of("sex"), persons.unreadable("patid"), "birth_date")
    return Queries(DEMOGRAPHIC.name, everyone, lives, found)


def _system(column: str) -> str:
    """A spreadsheet turns 09 into 9."""
    return f"""CASE ltrim(upper({column}), '0') WHEN '9' THEN 'ICD9CM' WHEN '10' THEN 'ICD10CM'
        WHEN '11' THEN 'ICD11' WHEN 'SM' THEN 'SNOMED' END"""


def _diagnoses(rows: Rows, encounters: Rows) -> Records:
    """Billed ones, and those with no date of their own, are known only at discharge."""
    time = "coalesce(dx_date, admit_date)"
    return records(
        f"""{rows} LEFT JOIN (
            SELECT patid, encounterid, max(discharge_date) AS discharged FROM {encounters}
            WHERE discharge_date > admit_date GROUP BY patid, encounterid) USING (patid, encounterid)""",
        DIAGNOSIS.name,
        source_id="patid",
        kind="'diagnosis'",
        time=time,
        known_at="IF(dx_date IS NULL OR upper(dx_origin) IN ('BI', 'CL'), discharged, NULL)",
        **coded(_system("dx_type"), "dx"),
        visit_id="encounterid",
        record_type="dx_origin",
        status="dx_source",
        unreadable=rows.unreadable("patid", admit_date=time),
    )


def _vitals(rows: Rows) -> Records:
    answer = " ".join(
        f"WHEN ltrim(smoking, '0') IN ({codes}) THEN {concept}"
        for concept, codes in SMOKING.items()
    )
    numbers = ["original_bmi", "ht", "wt"]
    return records(
        f"""(SELECT *, CASE loinc WHEN '39156-5' THEN original_bmi WHEN '8302-2' THEN ht
                    WHEN '29463-7' THEN wt END AS number,
                IF(loinc = '72166-2', CASE {answer} END, NULL) AS answer
            FROM {rows} CROSS JOIN (VALUES ('39156-5', 'kg/m2'), ('8302-2', '[in_i]'),
                ('29463-7', '[lb_av]'), ('72166-2', NULL)) AS items(loinc, units))
        WHERE number IS NOT NULL OR answer IS NOT NULL OR loinc = '39156-5'
            AND {rows.passed_over(*numbers)} IS NOT NULL""",
        VITAL.name,
        source_id="patid",
        kind="'measurement'",
        time="measure_date",
        code="'LOINC/' || loinc",
        numeric_value="number",
        value_concept_id="answer",
        unit="units",
        unreadable=rows.unreadable("patid", "measure_date", but=numbers),
        changed=rows.passed_over(*numbers),
    )


SOURCE = Source(lambda _: TABLES, read, signs=[DEMOGRAPHIC])
