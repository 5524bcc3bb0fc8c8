"""The first stage: an extract becomes a MEDS dataset, and every row read is accounted for."""

from pathlib import Path

from etl import concepts, meds_dataset
from etl.engines import Engine
from etl.extract import Reader, Table
from etl.people import make_people, make_roster
from etl.settings import Site
from etl.sketch import place_sums
from etl.sources import SOURCES
from etl.sources.base import NO_PARTNER, RECORD_COLUMNS
from etl.sql import first_reason, union
from etl.summary import Row, Summary, total

DAYS_ALLOWED_AFTER_DEATH = 60
LAST_PLAUSIBLE_YEAR = 2400
LONGEST_VISIT_YEARS = 20
CARRIED = ", ".join(
    c
    for c in RECORD_COLUMNS
    if c not in ("source_id", "time", "known_at", "changed", "dropped", "unreadable")
)

UNREADABLE = "unreadable"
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
    _stage_records(engine, union(queries.records), site)
    make_people(engine, is_sample=bool(reader.sample_rows))
    _judge_records(engine)

    for name, query in (lookups | {"persons": "SELECT * FROM people"}).items():
        engine.write_parquet(query, folder / f"{name}.parquet")
    meds_dataset.write(engine, queries.descriptions, site.name, folder / "meds")

    rows = summary.counts["rows"] = engine.rows(
        """SELECT source_table, kind, dropped, unreadable, changed, count(*) AS rows
            FROM judged GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5"""
    )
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


def _stage_records(engine: Engine, records: str, site: Site) -> None:
    """The only pass over the extract's large tables."""
    reasons = {
        UNKNOWN_PERSON: "subject_id IS NULL",
        IMPOSSIBLE_DATE: f"""year(time) > {LAST_PLAUSIBLE_YEAR}
            OR kind = 'period' AND CAST(end_time AS DATE) < CAST(time AS DATE)""",
        BEFORE_BIRTH: "IF(kind = 'period', end_time, time) < earliest_birth",
    }
    dropped = f"""CASE WHEN roster.dropped IS NOT NULL THEN 'person was dropped'
        WHEN unreadable IS NOT NULL THEN '{UNREADABLE}'
            ELSE coalesce(r.dropped, {first_reason(reasons)}) END"""
    # An end that is decades away is a filler for a visit that is still open.
    later = f"known_at > time AND year(known_at) < year(time) + {LONGEST_VISIT_YEARS}"
    moved = f"{later} AND {site.codes.dating == 'end'}"
    merges, person = "", "r.source_id"
    if site.cohort.merged:
        merges, person = (
            "LEFT JOIN merges m ON m.source_id = r.source_id",
            "coalesce(kept_as, r.source_id)",
        )
    engine.stage(
        "records",
        f"""SELECT subject_id, coalesce(shard, 0) AS shard, {CARRIED}, {dropped} AS dropped,
                IF(roster.dropped IS NULL, unreadable, NULL) AS unreadable,
                IF({moved}, known_at, time) AS time, IF({moved}, time, NULL) AS recorded_at,
                CASE WHEN {moved} THEN 'dated at the end of its visit'
                    WHEN {later} THEN 'dated before its visit ended' ELSE changed END AS changed,
                time < earliest_birth AS before_birth
            FROM ({records}) r {merges} LEFT JOIN roster ON roster.source_id = {person}""",
    )


def _judge_records(engine: Engine) -> None:
    """The view `judged`: `records`, less what a person's death rules out."""
    dropped = first_reason(
        {
            "another death is recorded later": "kind = 'death' AND time < died",
            AFTER_DEATH: f"kind <> 'period' AND CAST(time AS DATE) > death_date + {DAYS_ALLOWED_AFTER_DEATH}",
        }
    )
    # A visit that outlasts its patient on paper must not take their last diagnoses with it.
    outlasts = "CAST(recorded_at AS DATE) <= death_date AND CAST(time AS DATE) > death_date"
    engine.view(
        "judged",
        f"""SELECT subject_id, shard, {CARRIED}, time, changed, unreadable, death_date,
                coalesce(dropped, {dropped}) AS dropped
            FROM (
                SELECT subject_id, shard, {CARRIED}, changed, unreadable, dropped, died, death_date,
                    IF({outlasts}, greatest(recorded_at, died), time) AS time
                FROM records LEFT JOIN (
                    SELECT subject_id, died, death_date FROM people WHERE died IS NOT NULL
                ) USING (subject_id))""",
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
