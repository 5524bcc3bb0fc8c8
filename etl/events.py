"""The first stage: an extract becomes a MEDS dataset, and every row read is accounted for."""

from dataclasses import replace
from pathlib import Path

from etl import concepts, meds_dataset, vectors
from etl.engines import Engine
from etl.engines.store import FATE
from etl.erased import Erased
from etl.extract import Reader, Table
from etl.fates import AFTER_DEATH, BEFORE_BIRTH, IMPOSSIBLE_DATE, UNKNOWN_PERSON, judge_rows
from etl.people import make_people, make_roster
from etl.settings import Site
from etl.sketch import place_sums
from etl.sources import SOURCES
from etl.sources.base import AWAITS_VISIT, NO_PARTNER
from etl.summary import Row, Summary, total


def all_tables(site: Site) -> list[Table]:
    return [*SOURCES[site.source].tables(site), *concepts.tables(site), *vectors.tables(site)]


def build_events(reader: Reader, erased: Erased, folder: Path) -> Summary:
    engine, site, summary = reader.engine, reader.site, Summary()
    lookups = concepts.load_concepts(reader)
    queries = SOURCES[site.source].read(reader)
    reader.raise_problems()
    queries = replace(queries, records=[*queries.records, *vectors.read_vectors(reader)])
    reader.raise_problems()
    make_roster(reader, queries.people, queries.people_table, erased, summary)
    is_sample = bool(reader.sample_rows)
    store = judge_rows(engine, queries, site, note_all=is_sample)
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
