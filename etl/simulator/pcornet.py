"""Simulated records in the PCORnet Common Data Model."""

from pathlib import Path

from etl.simulator.lives import Records
from etl.simulator.writing import open_records, write_tables


def write_pcornet(records: Records, folder: Path, ending: str = "csv") -> None:
    """With text ids, enrolment in yearly spans, stays without DX_DATE, and deaths listed twice."""
    db = open_records(records)
    db.execute("CREATE MACRO patid(id) AS lpad(id::VARCHAR, 9, '0')")
    tables = {
        "DEMOGRAPHIC": """SELECT patid(id) AS PATID, birth AS BIRTH_DATE, IF(male, 'M', 'F') AS SEX
            FROM people""",
        "ENROLLMENT": """SELECT patid(id) AS PATID, greatest(entry, make_date(y, 1, 1)) AS ENR_START_DATE,
                least(exit, make_date(y + 4, 12, 31)) AS ENR_END_DATE, 'I' AS ENR_BASIS
            FROM (SELECT *, unnest(range(year(entry), year(exit) + 1, 5)) AS y FROM people)""",
        "ENCOUNTER": """SELECT id AS ENCOUNTERID, patid(person) AS PATID, start AS ADMIT_DATE,
            IF(inpatient, discharge, NULL) AS DISCHARGE_DATE, IF(inpatient, 'IP', 'AV') AS ENC_TYPE
            FROM visits""",
        "DIAGNOSIS": """SELECT patid(person) AS PATID, visit AS ENCOUNTERID, start AS ADMIT_DATE,
            IF(inpatient, NULL, start) AS DX_DATE, IF(id % 2 = 0, american, dotted(american)) AS DX,
            lpad(system::VARCHAR, 2, '0') AS DX_TYPE, 'FI' AS DX_SOURCE FROM diagnoses""",
        "DEATH": """SELECT patid(id) AS PATID, death AS DEATH_DATE FROM people WHERE death IS NOT NULL
            UNION ALL SELECT patid(id), DATE '2100-12-31' FROM people WHERE death IS NOT NULL
                AND id % 9 = 0""",
        "VITAL": """SELECT patid(person) AS PATID, start AS MEASURE_DATE, IF(item = 'bmi', value,
            NULL) AS ORIGINAL_BMI,
            IF(item = 'smoking', IF(value > 0, '01', '04'), 'NI') AS SMOKING FROM readings
            WHERE item <> 'alcohol'""",
    }
    write_tables(db, tables, folder, ending)
