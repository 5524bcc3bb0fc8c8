"""Simulated records as i2b2's star schema."""

from pathlib import Path

from etl.simulator.lives import Records
from etl.simulator.writing import open_records, write_tables


def write_i2b2(records: Records, folder: Path, ending: str = "csv") -> None:
    """With a row for each modifier, procedures under ICD9:, a local code, and codes of many paths."""
    db = open_records(records)
    db.execute(r"""CREATE MACRO stamp(day) AS strftime(day, '%Y%m%d 00:00:00.0')""")
    if ending == "parquet":
        db.execute("CREATE OR REPLACE MACRO stamp(day) AS day::TIMESTAMP")
    fact = """SELECT visit AS encounter_num, person AS patient_num, {} AS concept_cd,
        stamp(start) AS start_date, {} AS modifier_cd, 1 AS instance_num, {} AS valtype_cd,
        {} AS tval_char, {} AS nval_num, {} AS observation_blob FROM {}"""
    code = "IF(category = 'I10' AND id % 2 = 0, 'CLINIC:HTN', 'ICD' || system || ':' || dotted(american))"
    loinc = "'LOINC:' || CASE item WHEN 'bmi' THEN '39156-5' WHEN 'alcohol' THEN '75626-2' ELSE '72166-2' END"
    stays = "(SELECT *, id AS visit FROM visits WHERE inpatient)"
    facts = [
        (code, "IF(id % 3 = 0, '1', '2')", "NULL", "NULL", "NULL", "NULL", "diagnoses"),
        (code, "'@'", "NULL", "NULL", "NULL", "NULL", "diagnoses WHERE inpatient"),
        (loinc, "'@'", "IF(item = 'smoking', 'T', 'N')",
         "IF(item = 'smoking', IF(value > 0, 'Current every day smoker', 'Never smoker'), 'E')",
         "IF(item = 'smoking', NULL, value)", "NULL", "readings"),
        ("'ICD9:45.13'", "'@'", "NULL", "NULL", "NULL", "NULL", f"{stays} WHERE visit % 5 = 0"),
        ("'NOTE:DISCHARGE'", "'@'", "'B'", "NULL", "NULL", "'Seen, \"stable\".' || chr(10) || 'Home.'",
         f"{stays} WHERE visit % 7 = 0"),
    ]  # fmt: skip
    tables = {
        # A lone D says that the birth is known to the day, not that the person is dead.
        "patient_dimension": """SELECT id AS patient_num, IF(death IS NULL, 'D', 'YD') AS vital_status_cd,
            stamp(birth) AS birth_date, stamp(death) AS death_date, IF(male, 'M', 'F') AS sex_cd
            FROM people""",
        "visit_dimension": """SELECT id AS encounter_num, person AS patient_num, stamp(start) AS start_date,
            stamp(discharge) AS end_date, IF(inpatient, 'I', 'O') AS inout_cd FROM visits""",
        "observation_fact": " UNION ALL ".join(fact.format(*columns) for columns in facts),
        "concept_dimension": r"""
            SELECT tree || category || '\' || system || '\' AS concept_path,
                'ICD' || system || ':' || dotted(IF(system = 9, ICD9CM, ICD10CM)) AS concept_cd
            FROM codes, (VALUES (9), (10)) s(system),
                (VALUES ('\i2b2\Diagnoses\'), ('\ACT\Diagnosis\')) t(tree)
            UNION ALL VALUES ('\i2b2\Diagnoses\I10\10\Clinic\', 'CLINIC:HTN'),
                ('\i2b2\Procedures\45.13\', 'ICD9:45.13')""",
    }
    write_tables(db, tables, folder, ending)
