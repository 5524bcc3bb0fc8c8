"""Who lived in Denmark and when, and their deaths with the causes."""

import re
from datetime import date, timedelta

from etl.extract import Reader, Rows
from etl.extract.parts import Part
from etl.records import Records
from etl.sources.base import UNDATED_DEATH, people, records, sex_of
from etl.sources.danish.hospitals import without_d
from etl.sources.danish.spellings import register
from etl.sql import first_reason, identifier, literal, union

BEF = register("bef", {"pnr": "id", "koen": "text", "foed_dag": "time"}, lookup=True)
CPR = register(
    "t_person", BEF.required, {"c_status": "integer", "d_status_hen_start": "time"}, lookup=True
)
MIGRATIONS = [
    register("vnds vnds_hist", {"pnr": "id", "indud_kode": "text", "haend_dato": "time"}),
    register("vnds_ind", {"pnr": "id", "haend_dato": "time"}),
    register("vnds_ud", {"pnr": "id", "haend_dato": "time"}),
]
DEATHS = register("dod", {"pnr": "id", "doddato": "time"})
CAUSE_COLUMNS = ["c_dodtilgrundl_acme", *(f"c_dod{n}" for n in "1234"),
                 *(f"c_dod_{n}" for n in ("1a", "1b", "1c", "1d", "21", "22", "23", "24"))]  # fmt: skip
CAUSES = register(
    "dodsaars t_dodsaarsag_1 dodsaasg t_dodsaarsag_2 dodsaarsager",
    DEATHS.required,
    dict.fromkeys(CAUSE_COLUMNS, "text"),
)
TABLES = [BEF, CPR, *MIGRATIONS, DEATHS, CAUSES]
ARRIVES = "CASE left(upper(indud_kode), 1) WHEN 'I' THEN TRUE WHEN 'U' THEN FALSE END"
DEAD, GONE = 90, (5, 7, 70, 80)  # in Greenland, missing or emigrated


def read(reader: Reader, since: date) -> tuple[str, str, list[Records], Records]:
    """The name of the table of people, the people, their residence and deaths, and the causes."""
    bef, cpr = reader.read(BEF, _snapshot_day), reader.read(CPR)
    if not (reader.parts(BEF) or reader.parts(CPR)):
        reader.problems.append(f"{reader.extract.main.label} has no table bef or t_person.")
    sex = sex_of("koen", female=(2, "k", "kvinde", "f"), male=(1, "m", "mand"))
    listed = union(
        f"""SELECT pnr, {sex} AS sex, foed_dag, {batch} AS batch,
            {rows.unreadable("pnr")} AS unreadable FROM {rows}"""
        for rows, batch in [(bef, "batch"), (cpr, "'9'")]
    )
    # A person is in every snapshot; the latest has any correction.
    reader.engine.table(
        "residents",
        f"""SELECT pnr, max(unreadable) AS unreadable, min(batch) AS first_seen, max(batch) AS last_seen,
                substr(max(IF(sex IS NULL, NULL, rpad(batch, 10, ' ') || sex)), 11) AS sex,
                CAST(substr(max(rpad(batch, 10, ' ') || CAST(foed_dag AS DATE)), 11) AS DATE) AS born
            FROM ({listed}) GROUP BY pnr""",
    )
    everyone = people("residents", "pnr", "sex", "unreadable", "born")
    deaths, causes = _deaths(reader, cpr)
    return (
        "bef" if bef else "t_person",
        everyone,
        [*_residence(reader, bef, cpr, since), deaths],
        causes,
    )


def _snapshot_day(part: Part) -> str:
    """bef201512 and year=2015 are the last day of 2015."""
    if not (found := re.findall(r"(?<!\d)((?:19|20)\d\d)(0[1-9]|1[0-2])?(?!\d)", str(part.place))):
        return ""
    year, month = int(found[-1][0]), int(found[-1][1] or 12)
    return str(date(year + month // 12, month % 12 + 1, 1) - timedelta(1))


def _residence(reader: Reader, bef: Rows, cpr: Rows, since: date) -> list[Records]:
    """From each arrival to the next departure. Whoever's first move is not an arrival was there."""
    both, arrivals, departures = tables = [reader.read(table) for table in MIGRATIONS]
    moves = [
        (both, ARRIVES),
        (arrivals, "TRUE"),
        (departures, "FALSE"),
    ]
    queries = [
        f"SELECT pnr, CAST(haend_dato AS DATE) AS day, {arrives} AS arrives FROM {rows}"
        for rows, arrives in moves
    ]
    queries.append(
        f"SELECT pnr, CAST(d_status_hen_start AS DATE), FALSE FROM {cpr} WHERE c_status IN {GONE}"
    )
    snapshots = sorted({_snapshot_day(part) for part in reader.parts(BEF)} - {""})
    if len(snapshots) > 1 and not any(tables) and not cpr:  # they are all that tells of moves
        first, last = (f"try_cast({seen} AS DATE)" for seen in ("first_seen", "last_seen"))
        step = (date.fromisoformat(snapshots[-1]) - date.fromisoformat(snapshots[-2])).days
        queries += [
            f"""SELECT pnr, {first}, TRUE FROM residents WHERE first_seen > '{snapshots[0]}'
                AND born < {first} - {step}""",
            f"SELECT pnr, {last} + {step}, FALSE FROM residents WHERE last_seen < '{snapshots[-1]}'",
        ]
    reader.engine.table(
        "moves", f"SELECT * FROM ({union(queries)}) WHERE day IS NOT NULL AND arrives IS NOT NULL"
    )
    spells = f"""(
        SELECT pnr, arrives, greatest(day, {literal(since)}) AS first_day,
            min(IF(arrives, NULL, day)) OVER (PARTITION BY pnr ORDER BY day, arrives
                ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS last_day
        FROM (SELECT * FROM moves UNION ALL
            SELECT pnr, DATE '1800-01-01', TRUE FROM residents LEFT JOIN (
                SELECT pnr, min(day) FILTER (WHERE arrives) AS arrived,
                    min(day) FILTER (WHERE NOT arrives) AS left_on
                FROM moves GROUP BY pnr) USING (pnr)
            WHERE arrived IS NULL OR left_on <= arrived))
        WHERE arrives AND coalesce(last_day >= first_day, TRUE) AND pnr IS NOT NULL"""
    faults = [
        records(
            f"{rows} WHERE {fault} IS NOT NULL",
            table.name,
            kind="'period'",
            source_id="pnr",
            unreadable=fault,
        )
        for table, rows in zip(MIGRATIONS, tables, strict=True)
        for fault in [
            rows.unreadable(*table.required, **({"indud_kode": ARRIVES} if rows is both else {}))
        ]
    ]
    return [
        records(
            spells,
            "residence",
            source_id="pnr",
            kind="'period'",
            time="first_day",
            end_time="last_day",
        ),
        *faults,
    ]


def _deaths(reader: Reader, cpr: Rows) -> list[Records]:
    """The date is the death register's, else the person register's, else the certificate's."""
    deaths, causes = reader.read(DEATHS), reader.read(CAUSES)
    reader.engine.table(
        "death_rows",
        union(
            f"""SELECT {rank} AS rank, '{name}' AS source_table, pnr, {day} AS day,
                {fault} AS unreadable FROM {rows}"""
            for rank, (name, day, fault, rows) in enumerate(
                [
                    (DEATHS.name, "doddato", deaths.unreadable("pnr"), deaths),
                    (
                        CPR.name,
                        "d_status_hen_start",
                        "CAST(NULL AS VARCHAR)",
                        f"{cpr} WHERE c_status = {DEAD}",
                    ),
                    ("causes of death", "doddato", causes.unreadable("pnr"), causes),
                ]
            )
        ),
    )
    best = "(SELECT pnr, min(rank) AS best FROM death_rows WHERE day IS NOT NULL GROUP BY pnr)"
    ranked = f"death_rows LEFT JOIN {best} USING (pnr)"
    each_cause = f"""(SELECT pnr, doddato, {", ".join(CAUSE_COLUMNS)} FROM {causes})
        UNPIVOT (cause FOR slot IN ({", ".join(map(identifier, CAUSE_COLUMNS))}))"""
    # Before 1994 causes are four-digit ICD-8, which the published map does not key.
    is_icd10 = "doddato >= DATE '1994-01-01'"
    return [
        records(
            ranked,
            "",
            source_table="source_table",
            source_id="pnr",
            kind="'death'",
            time="day",
            unreadable="unreadable",
            dropped=first_reason(
                {"a better register has this death": "rank > best", UNDATED_DEATH: "day IS NULL"}
            ),
        ),
        records(
            f"""(SELECT * FROM {each_cause}) JOIN (
                SELECT pnr, max(day) AS died FROM {ranked} WHERE rank = best GROUP BY pnr) USING (pnr)""",
            "causes of death",
            source_id="pnr",
            time="died",
            record_type="'cause of death'",
            kind=f"IF({is_icd10}, 'diagnosis', 'observation')",
            code=f"IF({is_icd10}, 'ICD10DK/' || {without_d('upper(cause)')}, 'ICD8/' || cause)",
        ),
    ]
