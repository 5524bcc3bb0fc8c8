"""The first stage: an extract becomes a MEDS dataset, and every row read is accounted for."""

from pathlib import Path

from etl import concepts, meds_dataset
from etl.engines import Engine
from etl.extract import Reader, Table
from etl.people import make_people, make_roster
from etl.settings import Site
from etl.sketch import place_sums
from etl.sources import SOURCES
from etl.sources.base import NO_PARTNER, records
from etl.sql import first_reason, union
from etl.summary import Row, Summary, total

DAYS_ALLOWED_AFTER_DEATH = 60
LAST_PLAUSIBLE_DAY = "DATE '2400-12-31'"
LONGEST_VISIT_DAYS = 7305

UNKNOWN_PERSON = "person is not listed"
BEFORE_BIRTH = "before birth"
AFTER_DEATH = f"over {DAYS_ALLOWED_AFTER_DEATH} days after death"
IMPOSSIBLE_DATE = "impossible date"


def all_tables(site: Site) -> list[Table]:
    return [*SOURCES[site.source].tables(site), *concepts.tables(site)]


def build_events(reader: Reader, folder: Path) -> Summary:
    engine, site, summary = reader.engine, reader.site, Summary()
    lookups = concepts.load_concepts(reader)
    queries = SOURCES[site.source].read(reader)
    reader.raise_problems()
    make_roster(reader, queries.people, queries.people_table, summary)
    _judge_lives(engine, union(queries.lives or [records("(SELECT 1) WHERE FALSE", "")]), site)
    _stage_records(engine, union(queries.records), site)
    make_people(engine, is_sample=bool(reader.sample_rows))

    for name, query in (lookups | {"persons": "SELECT * FROM people"}).items():
        engine.write_parquet(query, folder / f"{name}.parquet")
    meds_dataset.write(engine, queries.descriptions, site.name, folder / "meds")

    fate = "source_table, kind, dropped, unreadable, changed"
    counted = union(
        f"SELECT {fate}, count(*) AS rows FROM {t} GROUP BY {fate}" for t in ("lives", "records")
    )
    rows = summary.counts["rows"] = engine.rows(f"SELECT * FROM ({counted}) ORDER BY {fate}")
    summary.facts |= {"absent_tables": reader.absent, "place_sums": place_sums(engine)}
    _measure_rows(rows, summary)
    open_events(engine, folder)
    if not reader.sample_rows:
        meds_dataset.measure_conformance(engine, folder / "meds", summary)
        _measure_balance(engine, rows, summary)
    return summary


def open_events(engine: Engine, folder: Path) -> None:
    """Views of a built stage: those of the MEDS dataset, `persons`, and the mapping's lookups."""
    meds_dataset.open_dataset(engine, folder / "meds")
    for name in ("persons", "concept_links", "source_concepts"):
        engine.open_parquet(name, [folder / f"{name}.parquet"])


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
        IMPOSSIBLE_DATE: f"time > {LAST_PLAUSIBLE_DAY} OR CAST(end_time AS DATE) < CAST(time AS DATE)",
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
        f"""SELECT source_id, subject_id, bucket, is_dropped, earliest_birth, died
            FROM {listed} LEFT JOIN {deaths} USING (subject_id)""",
    )


def _stage_records(engine: Engine, rows: str, site: Site) -> None:
    """The only pass over the extract's large tables."""
    day, death_day = "CAST(time AS DATE)", "CAST(died AS DATE)"
    # An end that is decades away is a filler for a visit that is still open.
    later = f"known_at > time AND CAST(known_at AS DATE) < {day} + {LONGEST_VISIT_DAYS}"
    # A visit that outlasts its patient on paper must not take their last diagnoses with it.
    known = f"IF(CAST(known_at AS DATE) > {death_day}, greatest(time, died), known_at)"
    time, note = f"IF({later}, {known}, time)", "dated at the end of its visit"
    if site.codes.dating == "start":
        time, note = "time", "dated before its visit ended"
    reasons = {
        IMPOSSIBLE_DATE: f"time > {LAST_PLAUSIBLE_DAY}",
        BEFORE_BIRTH: "time < earliest_birth",
        AFTER_DEATH: f"died IS NOT NULL AND {day} > {death_day} + {DAYS_ALLOWED_AFTER_DEATH}",
    }
    judged = f"""SELECT subject_id, bucket, died, {meds_dataset.event_columns(time)}, {_fate(reasons)},
            IF({later}, '{note}', changed) AS changed
        FROM {_with_person(rows, "roll", site)}"""
    engine.stage(
        "records",
        f"""SELECT subject_id, {meds_dataset.event_columns()}, dropped, unreadable, changed,
                IF(dropped IS NULL, bucket, NULL) AS bucket, CAST(1 AS TINYINT) AS place,
                died IS NOT NULL AND {day} = {death_day} AS on_death_day
            FROM ({judged})""",
    )


def _measure_rows(rows: list[Row], summary: Summary) -> None:
    """Table by table, so that a large sound table cannot hide a small broken one."""
    summary.measure("records", sum(r["rows"] for r in rows if r["kind"] not in ("death", "period")))
    summary.measure("unknown_people", 0)
    summary.measure("joins", 0)
    for table in sorted({row["source_table"] for row in rows}):
        own = [row for row in rows if row["source_table"] == table]
        read = total(own)
        for column in sorted({row["unreadable"] for row in own} - {None}):
            summary.measure("unreadable", total(own, unreadable=column), read, f"{table}.{column}")
        # The follow-up of someone who is not there harms nothing.
        strangers = total(own, dropped=UNKNOWN_PERSON) - total(
            own, dropped=UNKNOWN_PERSON, kind="period"
        )
        summary.measure("unknown_people", strangers, read, table)
        summary.measure("joins", total(own, dropped=NO_PARTNER), read, table)
        reasons = (BEFORE_BIRTH, AFTER_DEATH, IMPOSSIBLE_DATE)
        summary.measure(
            "implausible_dates", sum(total(own, dropped=r) for r in reasons), read, table
        )


def _measure_balance(engine: Engine, rows: list[Row], summary: Summary) -> None:
    """What was kept, against what the written files hold."""
    kept = [row for row in rows if row["dropped"] is None]
    written = engine.rows("SELECT kind, count(*) AS rows FROM events GROUP BY kind")
    written.append({"kind": "period", "rows": engine.count("periods")})
    expected = {row["kind"]: total(kept, kind=row["kind"]) for row in kept}
    expected["death"] = engine.count("people WHERE died IS NOT NULL")
    expected["birth"] = total(summary.counts["people"], "people", dropped=None)
    for kind, count in expected.items():
        summary.measure(
            "rows_add_up", abs(count - total(written, kind=kind)), count, f"{kind} rows"
        )
