"""Simulated records as Danish registers."""

from pathlib import Path

from etl.simulator.lives import Records
from etl.simulator.writing import open_records, write_tables

LPR3_FROM = "DATE '2019-03-01'"


def write_danish(records: Records, folder: Path, ending: str = "csv") -> None:
    """With LPR2 in yearly files that reuse recnum, and referral and retracted diagnoses to leave out."""
    db = open_records(records)
    day = "day" if ending == "parquet" else "upper(strftime(day, '%d%b%Y'))"
    db.execute(
        f"""CREATE MACRO pnr(id) AS lpad(id::VARCHAR, 12, '0'); CREATE MACRO dato(day) AS {day};
        CREATE TABLE contacts AS SELECT *, IF(discharge < {LPR3_FROM}, year(discharge), NULL) AS file_year,
            lpad(row_number() OVER (PARTITION BY file_year ORDER BY id)::VARCHAR, 9, '0') AS recnum
            FROM visits;
        CREATE TABLE coded AS SELECT recnum, file_year, 'D' || category || '9' AS code,
            IF(d.id % 3 = 0, 'A', 'B') AS type,
                FALSE AS doubted FROM diagnoses d JOIN contacts c ON c.id = visit
            UNION ALL SELECT recnum, file_year, 'DC349', 'A', TRUE FROM contacts WHERE id % 50 = 0"""
    )
    tables = {
        "bef": "SELECT pnr(id) AS pnr, IF(male, 1, 2) AS koen, dato(birth) AS foed_dag FROM people",
        "dod": "SELECT pnr(id) AS pnr, dato(death) AS doddato FROM people WHERE death IS NOT NULL",
        "vnds": """SELECT pnr(id) AS pnr, 'I' AS indud_kode, dato(entry) AS haend_dato FROM people
                WHERE entry > (SELECT min(entry) FROM people)
            UNION ALL SELECT pnr(id), 'U', dato(exit) FROM people
                WHERE death IS NULL AND exit < (SELECT max(exit) FROM people)""",
        "kontakter": """SELECT pnr(person) AS CPR, recnum AS DW_EK_KONTAKT, dato(start) AS dato_start,
            dato(discharge) AS dato_slut FROM contacts WHERE file_year IS NULL""",
        "diagnoser": """SELECT recnum AS DW_EK_KONTAKT, code AS diagnosekode, type AS diagnosetype,
            IF(doubted, 'Ja', 'Nej') AS senere_afkraeftet FROM coded WHERE file_year IS NULL""",
    }
    for (year,) in db.sql(
        "SELECT DISTINCT file_year FROM contacts WHERE file_year IS NOT NULL"
    ).fetchall():
        tables[
            f"lpr_adm{year}"
        ] = f"""SELECT pnr(person) AS PNR, recnum AS RECNUM, dato(start) AS D_INDDTO,
            dato(discharge) AS D_UDDTO, IF(inpatient, 0, 2) AS C_PATTYPE FROM contacts
            WHERE file_year = {year}"""
        tables[
            f"lpr_diag{year}"
        ] = f"""SELECT recnum AS RECNUM, code AS C_DIAG, IF(doubted, 'H', type) AS C_DIAGTYPE
            FROM coded WHERE file_year = {year}"""
    write_tables(db, tables, folder, ending, delimiter=";")
