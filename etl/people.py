"""One row a person: their ids, split, sex, birth and death."""

from etl.engines import Engine
from etl.erased import Erased, is_erased
from etl.extract import Reader
from etl.id_lists import check_merges, load_ids, load_merges
from etl.sql import first_reason, literal
from etl.summary import Row, Summary, total

SPLIT_TENTHS = {"train": 8, "validation": 1, "longitudinal": 1}
BUCKETS_PER_TENTH = 256  # a shard of events is a run of buckets
BIRTH_YEARS = "BETWEEN 1850 AND 2300"  # de-identified extracts shift dates far ahead
FEW_UNKNOWN, FEW_UNKNOWN_SHARE = 10, 0.05  # where a sex is absent, more are probably of that sex
NO_BIRTH, IMPOSSIBLE_BIRTH = "no year of birth", "impossible date of birth"


def lot(source_id: str, salt: str) -> str:
    """A number that only the salt and the id decide. Its last digit picks the split."""
    return f"stable_hash({literal(salt + ':')} || {source_id})"


def split_of(lot: str) -> str:
    bound, reasons = 0, {}
    for split, tenths in SPLIT_TENTHS.items():
        bound += tenths
        reasons[split] = f"{lot} % 10 < {bound}"
    return first_reason(reasons)


def subject_id_of(source_id: str) -> str:
    """A whole-number id is its own subject id; any other gets a hash."""
    number = f"try_cast({source_id} AS BIGINT)"
    return f"IF(CAST({number} AS VARCHAR) = {source_id}, {number}, stable_hash({source_id}))"


def make_roster(reader: Reader, people: str, table: str, erased: Erased, summary: Summary) -> None:
    """The table `roster`: everyone listed, once, with the reason if they cannot be used."""
    engine, cohort = reader.engine, reader.site.cohort
    engine.table("source_people", people)
    load_merges(reader)
    rules = {}
    if cohort.merged:
        check_merges(engine, cohort.merged, "source_people")
        rules["merged into another record"] = "source_id IN (SELECT source_id FROM merges)"
    if erased.hashes:
        erased.load(engine)
        engine.table(
            "withdrawn",
            f"""SELECT coalesce(kept_as, source_id) AS source_id
                FROM (SELECT source_id FROM source_people UNION SELECT source_id FROM merges)
                LEFT JOIN merges USING (source_id) CROSS JOIN erasure_key
                WHERE {is_erased(subject_id_of("source_id"))}""",
        )
        rules["erased"] = "source_id IN (SELECT source_id FROM withdrawn)"
    for name, file, reason, test in [
        ("excluded", cohort.exclude, "on the exclude list", "IN"),
        ("included", cohort.include, "not on the include list", "NOT IN"),
    ]:
        if file:
            summary.facts[f"{name}_not_found"] = load_ids(reader, name, file, "source_people")
            rules[reason] = f"source_id {test} (SELECT source_id FROM {name})"
    month, day = "coalesce(birth_month, 1)", "IF(birth_month IS NULL, 1, coalesce(birth_day, 1))"
    dropped = first_reason(
        {
            **rules,
            "unreadable": "unreadable IS NOT NULL",
            "listed more than once": "copy > 1",
            NO_BIRTH: "birth_year IS NULL",
            IMPOSSIBLE_BIRTH: f"earliest_birth IS NULL OR birth_year NOT {BIRTH_YEARS}",
        }
    )
    engine.table(
        "listed",
        f"""SELECT *, coalesce(left_out, {dropped}) AS dropped FROM (
            SELECT source_id, coalesce(sex, 'unknown') AS sex, birth_year, unreadable, left_out,
                birth_month IS NULL AS year_only, {lot("source_id", cohort.salt)} AS lot,
                try_cast(birth_year || '-' || {month} || '-' || {day} AS DATE) AS earliest_birth,
                row_number() OVER (PARTITION BY source_id ORDER BY left_out NULLS FIRST,
                    unreadable NULLS FIRST, birth_year, birth_month, birth_day, sex) AS copy
            FROM source_people)""",
    )
    counts = engine.rows(
        """SELECT dropped, IF(dropped = 'unreadable', unreadable, NULL) AS unreadable, sex,
            count(*) AS people FROM listed
            GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
    )
    listed = total(counts, "people")
    engine.table(
        "roster",
        f"""SELECT source_id, sex, birth_year, year_only, earliest_birth, dropped,
                {subject_id_of("source_id")} AS subject_id,
                {split_of("lot")} AS split,
                CAST(lot % 10 * {BUCKETS_PER_TENTH} + lot // 10 % {BUCKETS_PER_TENTH} AS INTEGER) AS bucket
            FROM listed WHERE copy = 1 AND source_id IS NOT NULL""",
    )
    summary.counts["people"] = counts
    summary.measure("people", total(counts, "people", dropped=None), where=table)
    repeated = total(counts, "people", dropped="listed more than once")
    summary.measure("duplicate_people", repeated, listed, table)
    for check, reason in [("births", NO_BIRTH), ("implausible_dates", IMPOSSIBLE_BIRTH)]:
        summary.measure(check, total(counts, "people", dropped=reason), listed, table)
    shared = engine.value("SELECT count(*) - count(DISTINCT subject_id) FROM roster")
    summary.measure("shared_subject_ids", shared, listed, table)
    summary.measure("unreadable", 0, listed, table)
    for column in sorted({row["unreadable"] for row in counts} - {None}):
        summary.measure(
            "unreadable", total(counts, "people", unreadable=column), listed, f"{table}.{column}"
        )
    _measure_sexes(counts, table, summary)


def _measure_sexes(counts: list[Row], table: str, summary: Summary) -> None:
    unknown, listed = total(counts, "people", sex="unknown", dropped=None), total(counts, "people")
    summary.measure("sexes", unknown, listed, table)
    absent = [sex for sex in ("female", "male") if not total(counts, "people", sex=sex)]
    if len(absent) == 1 and unknown > max(FEW_UNKNOWN, FEW_UNKNOWN_SHARE * listed):
        summary.measure("sexes", unknown, unknown, f"{table}, of those who could be {absent[0]}")


def make_people(engine: Engine, is_sample: bool) -> None:
    """The table `people`, from `roster` and what `lives` and the `noted` records say of them."""
    engine.table(
        "people",
        f"""SELECT source_id, subject_id, sex, split, bucket,
                CASE WHEN NOT year_only THEN earliest_birth
                    WHEN year(least(first_record, first_other)) = birth_year
                        THEN CAST(least(first_record, first_other) AS DATE)
                    ELSE make_date(CAST(birth_year AS INTEGER), 6, 15) END AS birth_date,
                CAST(died AS DATE) AS death_date,
                -- A death that has only a date must still come after the rest of that day.
                greatest(died, last_on_death_day) AS died
            FROM roster {"" if is_sample else "LEFT"} JOIN (
                SELECT subject_id, min(time) AS first_record,
                    max(IF(CAST(time AS DATE) = CAST(died AS DATE), time, NULL)) AS last_on_death_day
                FROM noted JOIN roll USING (subject_id) WHERE dropped IS NULL GROUP BY subject_id
            ) USING (subject_id)
            LEFT JOIN (
                SELECT subject_id, min(IF(time >= earliest_birth, time, NULL)) AS first_other,
                    max(died) AS died
                FROM lives JOIN roll USING (subject_id) WHERE dropped IS NULL GROUP BY subject_id
            ) USING (subject_id)
            WHERE dropped IS NULL""",
    )
