"""The first stage: an extract becomes a MEDS dataset, and every row read is accounted for."""

from pathlib import Path

from etl import meds_dataset
from etl.engines import Engine
from etl.extract import Reader
from etl.people import make_people, make_roster
from etl.settings import Codes, Reading
from etl.sketch import place_sums
from etl.sources import SOURCES
from etl.sources.base import RECORD_COLUMNS
from etl.sql import first_reason
from etl.summary import Row, Summary, total

DAYS_ALLOWED_AFTER_DEATH = 60
LAST_PLAUSIBLE_YEAR = 2400
LONGEST_VISIT_YEARS = 20
CARRIED = ", ".join(
    c for c in RECORD_COLUMNS if c not in ("source_id", "time", "known_at", "changed")
)

UNREADABLE = "unreadable"
UNKNOWN_PERSON = "person is not listed"
BEFORE_BIRTH = "before birth"
AFTER_DEATH = f"over {DAYS_ALLOWED_AFTER_DEATH} days after death"
IMPOSSIBLE_DATE = "impossible date"


def build_events(
    engine: Engine, name: str, reading: Reading, codes: Codes, salt: str, folder: Path
) -> Summary:
    source, summary = SOURCES[reading.source], Summary()
    queries = source.read(Reader(engine, reading), source.find(reading, codes), codes)
    make_roster(engine, queries.people, queries.people_table, salt, summary)
    _stage_records(engine, queries.records)
    make_people(engine)
    _judge_records(engine)

    engine.write_parquet("SELECT * FROM people", folder / "people.parquet")
    engine.write_parquet(queries.concept_links, folder / "concept_links.parquet")
    engine.write_parquet(
        """SELECT subject_id, CAST(time AS DATE) AS first_day, CAST(end_time AS DATE) AS last_day
            FROM judged WHERE kind = 'period' AND dropped IS NULL""",
        folder / "periods.parquet",
    )
    meds_dataset.write(engine, queries.descriptions, name, folder / "meds")

    rows = summary.counts["rows"] = engine.rows(
        """SELECT source_table, kind, dropped, unreadable, changed, count(*) AS rows
            FROM judged GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5"""
    )
    summary.facts = {"absent_tables": queries.absent, "place_sums": place_sums(engine)}
    _measure_rows(rows, summary)
    open_events(engine, folder)
    meds_dataset.measure_conformance(engine, folder / "meds", summary)
    _measure_balance(engine, rows, summary)
    return summary


def open_events(engine: Engine, folder: Path) -> None:
    """Views `events`, `codes`, `persons`, `periods` and `concept_links` of a built stage."""
    meds_dataset.open_dataset(engine, folder / "meds")
    engine.open_parquet("persons", [folder / "people.parquet"])
    for name in ("periods", "concept_links"):
        engine.open_parquet(name, [folder / f"{name}.parquet"])


def _stage_records(engine: Engine, records: str) -> None:
    """The only pass over the extract's large tables."""
    dropped = first_reason(
        {
            UNREADABLE: "unreadable IS NOT NULL",
            UNKNOWN_PERSON: "subject_id IS NULL",
            "person was dropped": "roster.dropped IS NOT NULL",
            IMPOSSIBLE_DATE: f"""year(time) > {LAST_PLAUSIBLE_YEAR}
                OR kind = 'period' AND CAST(end_time AS DATE) < CAST(time AS DATE)""",
            BEFORE_BIRTH: "IF(kind = 'period', end_time, time) < earliest_birth",
        }
    )
    # An end that is decades away is a filler for a visit that is still open.
    later = f"known_at > time AND year(known_at) < year(time) + {LONGEST_VISIT_YEARS}"
    engine.stage(
        "records",
        f"""SELECT subject_id, coalesce(shard, 0) AS shard, {CARRIED}, {dropped} AS dropped,
                IF({later}, known_at, time) AS time, IF({later}, time, NULL) AS recorded_at,
                IF({later}, 'dated at the end of its visit', changed) AS changed,
                time < earliest_birth AS before_birth
            FROM ({records}) LEFT JOIN roster USING (source_id)""",
    )


def _judge_records(engine: Engine) -> None:
    """The view `judged`: `records`, less what a person's death rules out."""
    dropped = first_reason(
        {
            "another death is recorded later": "kind = 'death' AND time < died",
            AFTER_DEATH: f"CAST(time AS DATE) > death_date + {DAYS_ALLOWED_AFTER_DEATH}",
        }
    )
    # A visit that outlasts its patient on paper must not take their last diagnoses with it.
    outlasts = "CAST(recorded_at AS DATE) <= death_date AND CAST(time AS DATE) > death_date"
    engine.view(
        "judged",
        f"""SELECT subject_id, shard, {CARRIED}, time, changed, death_date,
                coalesce(dropped, {dropped}) AS dropped
            FROM (
                SELECT subject_id, shard, {CARRIED}, changed, dropped, died, death_date,
                    IF({outlasts}, greatest(recorded_at, died), time) AS time
                FROM records LEFT JOIN (
                    SELECT subject_id, died, death_date FROM people WHERE died IS NOT NULL
                ) USING (subject_id))""",
    )


def _measure_rows(rows: list[Row], summary: Summary) -> None:
    """Table by table, so that a large sound table cannot hide a small broken one."""
    summary.measure("records", sum(r["rows"] for r in rows if r["kind"] not in ("death", "period")))
    summary.measure("unknown_people", 0)
    for table, kind in sorted({(row["source_table"], row["kind"]) for row in rows}):
        own = [row for row in rows if (row["source_table"], row["kind"]) == (table, kind)]
        read = total(own)
        for column in sorted({row["unreadable"] for row in own} - {None}):
            summary.measure("unreadable", total(own, unreadable=column), read, f"{table}.{column}")
        if kind != "period":  # the follow-up of someone who is not there harms nothing
            summary.measure("unknown_people", total(own, dropped=UNKNOWN_PERSON), read, table)
        reasons = (BEFORE_BIRTH, AFTER_DEATH, IMPOSSIBLE_DATE)
        implausible = sum(total(own, dropped=reason) for reason in reasons)
        summary.measure("implausible_dates", implausible, read, table)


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
