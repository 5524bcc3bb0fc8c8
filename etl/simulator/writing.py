"""What the writers of all sources share: simulated records as SQL tables, and files from queries."""

from collections.abc import Mapping
from pathlib import Path

import duckdb
import numpy as np

from etl import icd
from etl.simulator.lives import Records

ICD10CM_FROM = "DATE '2015-10-01'"


def open_records(records: Records) -> duckdb.DuckDBPyConnection:
    """Views `people`, `visits`, `diagnoses` and `readings`, numbered from 1 by `id`.

    A diagnosis or reading has its visit's columns, and a diagnosis its `american` code and system.
    """
    db = duckdb.connect()
    for name, table in vars(records).items():
        if table is not None:
            db.register(f"raw_{name}", table.append_column("id", [np.arange(len(table)) + 1]))
    db.register("gem", icd.gem())
    db.execute(
        f"""CREATE TABLE codes AS
        WITH clear AS (
            SELECT icd9cm, min(icd10cm) AS icd10cm, min(icd10cm[:3]) AS category FROM gem
            WHERE icd9cm < 'A' GROUP BY icd9cm HAVING count(DISTINCT icd10cm[:3]) = 1
        )
        SELECT category, max(icd9cm) AS ICD9CM, arg_max(icd10cm, icd9cm) AS ICD10CM, category AS ICD10
        FROM clear WHERE category IN (SELECT category FROM raw_diagnoses) GROUP BY category;
        CREATE MACRO dotted(code) AS rtrim(code[:3] || '.' || code[4:], '.');
        CREATE VIEW people AS FROM raw_people;
        CREATE VIEW visits AS SELECT id, person + 1 AS person, start, "end" AS discharge, inpatient
        FROM raw_visits;
        CREATE VIEW readings AS SELECT r.id, item, value, v.id AS visit, v.* EXCLUDE id
            FROM raw_readings r JOIN visits v ON v.id = visit + 1;
        CREATE VIEW diagnoses AS SELECT d.id, category, v.id AS visit, v.* EXCLUDE id,
                IF(start < {ICD10CM_FROM}, 9, 10) AS system, IF(system = 9, ICD9CM, ICD10CM) AS american
            FROM raw_diagnoses d JOIN visits v ON v.id = visit + 1 JOIN codes USING (category)"""
    )
    return db


def write_tables(
    db: duckdb.DuckDBPyConnection,
    queries: Mapping[str, str],
    folder: Path,
    ending: str,
    delimiter: str = ",",
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, query in queries.items():
        file = str(folder / f"{name}.{ending}")
        if ending == "parquet":
            db.sql(query).write_parquet(file)
        else:
            db.sql(query).write_csv(file, sep=delimiter)
