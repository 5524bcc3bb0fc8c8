"""The first stage: an extract becomes a MEDS dataset, and every row read is accounted for."""

from pathlib import Path

from etl import concepts, meds_dataset
from etl.engines import Engine
from etl.engines.store import DESCRIBING, FATE, OWN, TALLIED
from etl.extract import Reader, Table
from etl.people import make_people, make_roster
from etl.settings import Site
from etl.sketch import place_sums
from etl.sources import SOURCES
from etl.sources.base import AWAITS_VISIT, NO_PARTNER, records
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
    store, is_sample = engine.event_store(), bool(reader.sample_rows)
    store.add(_judged(union(queries.records), site, is_sample))  # the one pass over large tables
    if queries.visit_ends and engine.count(f"tally WHERE dropped = '{AWAITS_VISIT}'"):
        store.add(_judged(_with_visit_ends(queries.visit_ends, site), site, is_sample))
    fate = ", ".join(["source_table", "kind", *FATE])
    rows = summary.counts["rows"] = engine.rows(
        f"""SELECT {fate}, CAST(sum(rows) AS BIGINT) AS rows
            FROM (SELECT {fate}, rows FROM tally UNION ALL SELECT {fate}, 1 FROM lives)
            WHERE dropped IS DISTINCT FROM '{AWAITS_VISIT}' GROUP BY {fate} ORDER BY {fate}"""
    )
    make_people(engine, is_sample)
    meds_dataset.write(engine, store, queries.descriptions, site.name, folder / "meds")
    meds_dataset.open_dataset(engine, folder / "meds")
    meds_dataset.survey(engine)
    lookups["descriptors"] = "SELECT * FROM descriptors"
    lookups["persons"] = """SELECT people.*, last_contact, last_contact_end, last_visit_end
        FROM people LEFT JOIN each_subject USING (subject_id)"""
    for name, query in lookups.items():
        engine.write_parquet(query, folder / f"{name}.parquet")

    summary.facts |= {"absent_tables": reader.absent, "place_sums": place_sums(engine)}
    _measure_rows(rows, summary)
    if not is_sample:
        meds_dataset.measure_conformance(engine, folder / "meds", summary)
        _measure_balance(engine, rows, summary)
    return summary


def open_events(engine: Engine, folder: Path) -> None:
    """Views of a built stage: the MEDS dataset's, `persons`, `described`, and the mapping's lookups."""
    meds_dataset.open_dataset(engine, folder / "meds")
    for name in ("persons", "concept_links", "source_concepts"):
        engine.open_parquet(name, [folder / f"{name}.parquet"])
    engine.open_parquet("described", [folder / "descriptors.parquet"])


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
        f"""SELECT source_id, subject_id, bucket, is_dropped, earliest_birth, died,
                IF(year_only, CAST(earliest_birth + INTERVAL 12 MONTH AS DATE), NULL) AS year_ends
            FROM {listed} LEFT JOIN {deaths} USING (subject_id)""",
    )


def _with_visit_ends(visit_ends: str, site: Site) -> str:
    """The records that awaited their visit."""
    same = {name: name for name in (*OWN, *TALLIED) if name not in ("subject_id", "dropped")}
    ends = f"""SELECT subject_id, visit_id, max(visit_end) AS visit_end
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


def _judged(rows: str, site: Site, note_all: bool) -> str:
    """Records as the store takes them. Those that may move a birth or a death are noted."""
    day, death_day = "CAST(time AS DATE)", "CAST(died AS DATE)"
    # An end that is decades away is a filler for a visit that is still open.
    later = f"known_at > time AND CAST(known_at AS DATE) < {day} + {LONGEST_VISIT_DAYS}"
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
    judged = f"""SELECT subject_id, bucket, died, year_ends, {", ".join(OWN[2:] + DESCRIBING)},
            IF({later}, {time}, time) AS time, {_fate(reasons)},
            IF({later}, '{note}', changed) AS changed
        FROM {_with_person(rows, "roll", site)}"""
    noted = f"""{note_all} OR dropped = '{AWAITS_VISIT}' OR time < year_ends
        OR IF(died IS NULL, FALSE, {day} = {death_day})"""
    return meds_dataset.for_store(judged, "IF(dropped IS NULL, bucket, NULL)", noted)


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
    written = engine.rows(
        "SELECT kind, CAST(sum(rows) AS BIGINT) AS rows FROM each_code GROUP BY kind"
    )
    written.append({"kind": "period", "rows": engine.count("periods")})
    expected = {row["kind"]: total(kept, kind=row["kind"]) for row in kept}
    expected["death"] = engine.count("people WHERE died IS NOT NULL")
    expected["birth"] = total(summary.counts["people"], "people", dropped=None)
    for kind, count in expected.items():
        summary.measure(
            "rows_add_up", abs(count - total(written, kind=kind)), count, f"{kind} rows"
        )
