"""What becomes of each row: whose it is, when it counts, and why it is dropped if it is."""

from etl.engines import Engine
from etl.engines.store import OPTIONAL, OWN, TALLIED, EventStore, Intake
from etl.records import Records
from etl.settings import Site
from etl.sources.base import AWAITS_VISIT, Queries, records
from etl.sql import first_reason, union

DAYS_ALLOWED_AFTER_DEATH = 60
LAST_PLAUSIBLE_DAY = "DATE '2400-12-31'"
STILL_ALIVE = "(DATE '2099-01-01', DATE '2099-12-31')"  # the usual fillers that lie before it
LONGEST_VISIT_DAYS = 7305

UNKNOWN_PERSON = "person is not listed"
BEFORE_BIRTH = "before birth"
AFTER_DEATH = f"over {DAYS_ALLOWED_AFTER_DEATH} days after death"
IMPOSSIBLE_DATE = "impossible date"


def judge_rows(engine: Engine, queries: Queries, site: Site, note_all: bool) -> EventStore:
    """Makes the table `lives`, and stores the records. This is the one pass over large tables."""
    lives = queries.lives or [records("(SELECT 1) WHERE FALSE", "")]
    _judge_lives(engine, union(rows.query for rows in lives), site)
    store = engine.event_store()
    store.add([_judged(rows, site, note_all) for rows in queries.records])
    if queries.visit_ends and engine.count(f"tally WHERE dropped = '{AWAITS_VISIT}'"):
        store.add([_judged(_with_visit_ends(queries.visit_ends, site), site, note_all)])
    return store


def _with_person(rows: str, people: str, site: Site) -> str:
    if not site.cohort.merged:
        return f"({rows}) r LEFT JOIN {people} p ON p.source_id = r.source_id"
    return f"""({rows}) r LEFT JOIN merges m ON m.source_id = r.source_id
        LEFT JOIN {people} p ON p.source_id = coalesce(kept_as, r.source_id)"""


def _fate(reasons: dict[str, str]) -> str:
    """The columns `dropped` and `unreadable`, of a row `r` of the person `p`."""
    own = first_reason({UNKNOWN_PERSON: "subject_id IS NULL", **reasons})
    return f"""CASE WHEN is_dropped THEN 'person was dropped' WHEN unreadable IS NOT NULL THEN 'unreadable'
            WHEN r.dropped IS NOT NULL THEN r.dropped ELSE {own} END AS dropped,
        IF(is_dropped, NULL, unreadable) AS unreadable"""


def _judge_lives(engine: Engine, rows: str, site: Site) -> None:
    """The table `lives` of deaths and periods, and `roll`: whom each source id stands for."""
    reasons = {
        IMPOSSIBLE_DATE: f"""time > {LAST_PLAUSIBLE_DAY} OR CAST(end_time AS DATE) < CAST(time AS DATE)
            OR kind = 'death' AND CAST(time AS DATE) IN {STILL_ALIVE}""",
        BEFORE_BIRTH: "IF(kind = 'period', end_time, time) < earliest_birth",
    }
    listed = "(SELECT *, dropped IS NOT NULL AS is_dropped FROM roster)"
    engine.table(
        "life_rows",
        f"""SELECT subject_id, source_table, kind, time, end_time, changed, {_fate(reasons)}
            FROM {_with_person(rows, listed, site)}""",
    )
    deaths = """(SELECT subject_id, max(time) AS died FROM life_rows
        WHERE kind = 'death' AND dropped IS NULL GROUP BY subject_id)"""
    engine.view(
        "lives",
        f"""SELECT subject_id, source_table, kind, time, end_time, changed, unreadable, coalesce(dropped,
                IF(kind = 'death' AND time < died, 'another death is recorded later', NULL)) AS dropped
            FROM life_rows LEFT JOIN {deaths} USING (subject_id)""",
    )
    engine.table(
        "roll",
        f"""SELECT source_id, subject_id, bucket, is_dropped, earliest_birth, died,
                IF(year_only, CAST(earliest_birth + INTERVAL 12 MONTH AS DATE), NULL) AS year_ends
            FROM {listed} LEFT JOIN {deaths} USING (subject_id)""",
    )


def _is_real_end(end: str, start: str) -> str:
    """An end that is decades away is a filler for a visit that is still open."""
    return f"CAST({end} AS DATE) < CAST({start} AS DATE) + {LONGEST_VISIT_DAYS}"


def _with_visit_ends(visit_ends: str, site: Site) -> Records:
    """The records that awaited their visit."""
    same = {name: name for name in (*OWN, *TALLIED) if name not in ("subject_id", "dropped")}
    is_real = _is_real_end("visit_end", "visit_start")
    ends = f"""SELECT subject_id, visit_id, max(IF({is_real}, visit_end, NULL)) AS visit_end
        FROM {_with_person(visit_ends, "roll", site)} GROUP BY subject_id, visit_id"""
    return records(
        f"""(SELECT * FROM noted WHERE dropped = '{AWAITS_VISIT}')
            LEFT JOIN ({ends}) USING (subject_id, visit_id)
            LEFT JOIN (SELECT subject_id, min(source_id) AS source_id FROM roll GROUP BY subject_id)
                USING (subject_id)""",
        "",
        **same,
        source_id="source_id",
        known_at="coalesce(visit_end, end_time)",
    )


def _judged(rows: Records, site: Site, note_all: bool) -> Intake:
    """Records as the store takes them. Those that may move a birth or a death are noted."""
    day, death_day = "CAST(time AS DATE)", "CAST(died AS DATE)"
    later = f"known_at > time AND {_is_real_end('known_at', 'time')}"
    # A visit that outlasts its patient on paper must not take their last diagnoses with it.
    known = f"IF(CAST(known_at AS DATE) > {death_day}, greatest(time, died), known_at)"
    time, note = known, "dated at the end of its visit"
    if site.codes.dating == "start":
        time, note = "time", "dated before its visit ended"
    reasons = {
        IMPOSSIBLE_DATE: f"time > {LAST_PLAUSIBLE_DAY}",
        BEFORE_BIRTH: "time < earliest_birth",
        AFTER_DEATH: f"died IS NOT NULL AND {day} > {death_day} + {DAYS_ALLOWED_AFTER_DEATH}",
    }
    later += f" AND r.dropped IS DISTINCT FROM '{AWAITS_VISIT}'"
    judged = f"""SELECT subject_id, bucket AS own_bucket, died, year_ends,
            {", ".join([*OPTIONAL, *rows.lookup.keys])},
            IF({later}, {time}, time) AS time, {_fate(reasons)},
            IF({later}, '{note}', changed) AS changed
        FROM {_with_person(rows.each_row(), "roll", site)}"""
    noted = f"""{note_all} OR dropped = '{AWAITS_VISIT}' OR time < year_ends
        OR IF(died IS NULL, FALSE, {day} = {death_day})"""
    bucket = "IF(dropped IS NULL, own_bucket, NULL)"
    return rows.intake(f"SELECT *, {bucket} AS bucket, {noted} AS noted FROM ({judged})")
