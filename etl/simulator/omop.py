"""Simulated records as an OMOP extract. The ids of its ICD concepts are made up."""

from pathlib import Path

import duckdb

from etl.simulator.lives import Records
from etl.simulator.writing import open_records, write_tables


def write_omop(records: Records, folder: Path, ending: str = "csv") -> None:
    """Stays are billed: in ICD-9-CM, then ICD-10-CM, on the day of admission. The rest is WHO's."""
    db = open_records(records)
    db.execute(
        """CREATE TABLE concepts AS
        SELECT 1000000 + row_number() OVER (ORDER BY category, vocabulary_id) AS concept_id, category,
            vocabulary_id, dotted(code) AS concept_code
        FROM (UNPIVOT codes ON ICD9CM, ICD10CM, ICD10 INTO NAME vocabulary_id VALUE code)"""
    )
    reading = """SELECT id AS {0}_id, person AS person_id, {1} AS {0}_concept_id, start AS {0}_date,
        32817 AS {0}_type_concept_id, visit AS visit_occurrence_id, {2} FROM readings WHERE {3}"""
    tables = {
        "person": """SELECT id AS person_id, IF(male, 8507, 8532) AS gender_concept_id,
            year(birth) AS year_of_birth, month(birth) AS month_of_birth, day(birth) AS day_of_birth
            FROM people""",
        "observation_period": """SELECT id AS observation_period_id, id AS person_id,
            entry AS observation_period_start_date, exit AS observation_period_end_date FROM people""",
        "death": "SELECT id AS person_id, death AS death_date FROM people WHERE death IS NOT NULL",
        "visit_occurrence": """SELECT id AS visit_occurrence_id, person AS person_id,
            IF(inpatient, 9201, 9202) AS visit_concept_id, start AS visit_start_date,
            discharge AS visit_end_date FROM visits""",
        "condition_occurrence": """SELECT id AS condition_occurrence_id, person AS person_id,
                0 AS condition_concept_id, start AS condition_start_date,
                IF(inpatient, 32821, 32817) AS condition_type_concept_id, visit AS visit_occurrence_id,
                concept_code AS condition_source_value, concept_id AS condition_source_concept_id
            FROM diagnoses d JOIN concepts c ON c.category = d.category
                AND vocabulary_id = IF(inpatient, 'ICD' || system || 'CM', 'ICD10')""",
        "measurement": reading.format(
            "measurement",
            3038553,
            "value AS value_as_number, 9531 AS unit_concept_id",
            "item = 'bmi'",
        ),
        "observation": reading.format(
            "observation",
            "IF(item = 'smoking', 43054909, 46235357)",
            """IF(item = 'alcohol', value, NULL) AS value_as_number,
            IF(item = 'smoking', IF(value > 0, 45881517, 45879404), 0) AS value_as_concept_id""",
            "item <> 'bmi'",
        ),
        "concept": "SELECT concept_id, vocabulary_id, concept_code FROM concepts",
    }
    if records.labs is not None:
        _add_labs(db, tables)
    write_tables(db, tables, folder, ending)


def _add_labs(db: duckdb.DuckDBPyConnection, tables: dict[str, str]) -> None:
    db.execute(
        """CREATE TABLE named AS SELECT 2000000 + row_number() OVER (ORDER BY code) AS concept_id, *
        FROM (SELECT 'LOINC' AS vocabulary, loinc AS code FROM raw_labs
            UNION SELECT 'ATC', drug FROM raw_drugs)"""
    )
    rows = """SELECT 1000000000 + r.id AS {0}_id, person AS person_id, concept_id AS {1}_concept_id,
            start AS {2}_date, v.id AS visit_occurrence_id {3}
        FROM {4} r JOIN visits v ON v.id = r.visit + 1 JOIN named ON code = {5}"""
    values = ", value AS value_as_number, unit AS unit_source_value"
    labs = rows.format(*["measurement"] * 3, values, "raw_labs", "loinc")
    tables["measurement"] += f" UNION ALL BY NAME {labs}"
    tables["drug_exposure"] = rows.format(
        "drug_exposure", "drug", "drug_exposure_start", "", "raw_drugs", "drug"
    )
    tables["concept"] += " UNION ALL FROM named"
