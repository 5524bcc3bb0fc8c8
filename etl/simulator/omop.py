"""Simulated records as an OMOP extract. The ids of its ICD concepts are made up."""

from pathlib import Path

import duckdb
import numpy as np

from etl import icd
from etl.simulator.lives import Records

ICD10CM_FROM = "DATE '2015-10-01'"


def write_omop(records: Records, folder: Path, american: bool = False) -> None:
    """CSV with WHO codes; or, `american`, Parquet with billing codes in ICD-9-CM, then ICD-10-CM."""
    db = duckdb.connect()
    for name, table in vars(records).items():
        db.register(name, table.append_column("n", [np.arange(len(table))]))
    db.register("gem", icd.gem())
    db.execute(
        """CREATE TABLE concepts AS
        WITH clear AS (
            SELECT icd9cm, min(icd10cm) AS icd10cm, min(icd10cm[:3]) AS category FROM gem
            WHERE icd9cm < 'A' GROUP BY icd9cm HAVING count(DISTINCT icd10cm[:3]) = 1
        ), chosen AS (
            SELECT category, max(icd9cm) AS ICD9CM, arg_max(icd10cm, icd9cm) AS ICD10CM,
                category AS ICD10
            FROM clear WHERE category IN (SELECT category FROM diagnoses) GROUP BY category
        )
        SELECT 1000000 + row_number() OVER (ORDER BY category, vocabulary_id) AS concept_id,
            category, vocabulary_id, rtrim(code[:3] || '.' || code[4:], '.') AS concept_code
        FROM (UNPIVOT chosen ON ICD9CM, ICD10CM, ICD10 INTO NAME vocabulary_id VALUE code)"""
    )
    vocabulary = f"IF(start < {ICD10CM_FROM}, 'ICD9CM', 'ICD10CM')" if american else "'ICD10'"
    reading = """SELECT r.n + 1 AS {0}_id, r.person + 1 AS person_id, {1} AS {0}_concept_id,
        start AS {0}_date, 32817 AS {0}_type_concept_id, visit + 1 AS visit_occurrence_id, {2}
        FROM readings r JOIN visits v ON v.n = visit WHERE {3}"""
    tables = {
        "person": """SELECT n + 1 AS person_id, IF(male, 8507, 8532) AS gender_concept_id,
            year(birth) AS year_of_birth, month(birth) AS month_of_birth, day(birth) AS day_of_birth
            FROM people""",
        "observation_period": """SELECT n + 1 AS observation_period_id, n + 1 AS person_id,
            entry AS observation_period_start_date, exit AS observation_period_end_date FROM people""",
        "death": "SELECT n + 1 AS person_id, death AS death_date FROM people WHERE death IS NOT NULL",
        "visit_occurrence": """SELECT n + 1 AS visit_occurrence_id, person + 1 AS person_id,
            IF(inpatient, 9201, 9202) AS visit_concept_id, start AS visit_start_date,
            "end" AS visit_end_date FROM visits""",
        # Billing codes carry the day of admission, though they are known only at discharge.
        "condition_occurrence": f"""SELECT d.n + 1 AS condition_occurrence_id,
            d.person + 1 AS person_id, 0 AS condition_concept_id,
            {"start" if american else '"end"'} AS condition_start_date,
            {32821 if american else 32817} AS condition_type_concept_id,
            visit + 1 AS visit_occurrence_id, concept_code AS condition_source_value,
            concept_id AS condition_source_concept_id
            FROM diagnoses d JOIN visits v ON v.n = visit
            JOIN concepts c ON c.category = d.category AND vocabulary_id = {vocabulary}""",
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
    folder.mkdir(parents=True, exist_ok=True)
    for name, query in tables.items():
        rows = db.sql(query).order("1")
        if american:
            rows.write_parquet(str(folder / f"{name}.parquet"))
        else:
            rows.write_csv(str(folder / f"{name}.csv"))
