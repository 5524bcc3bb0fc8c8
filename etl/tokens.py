"""The second stage: events become first-occurrence tokens, subjects and their follow-up."""

from collections import Counter
from pathlib import Path

from etl import icd, inputs
from etl.engines import Engine
from etl.extract import Reader
from etl.follow_up import end_of_month, follow_up_rule, infer_data_end, latest_credible_end, spells
from etl.lifestyle import lifestyle_tokens
from etl.mapping import map_diagnoses
from etl.settings import TokenRules
from etl.sql import days_between, first_reason, union
from etl.summary import Summary, total
from etl.unmapped import NOT_MAPPED, list_unmapped

TABLES = ("tokens", "subjects", "follow_up")
REPEATS = "repeats"  # a table of later occurrences, if they are asked for
# Sex comes first and death last; the rest of a day is in the order of its names.
TOKEN_ORDER = "subject_id, age_days, starts_with(token, 'sex_') DESC, token = 'death', token"
IS_DISEASE = "length(token) = 3"
IS_OUTCOME = f"({IS_DISEASE} OR token = 'death')"

LEFT_OUT = "left out by type, status or map"
AFTER_DEATH = "after the day of death"


def build_tokens(reader: Reader, folder: Path) -> Summary:
    engine, site, summary = reader.engine, reader.site, Summary()
    lifestyle, rules, cohort = site.lifestyle, site.tokens, site.cohort
    _judge_diagnoses(engine, *map_diagnoses(reader), rules)
    habits, summary.counts["lifestyle"] = lifestyle_tokens(engine, lifestyle, rules)
    dated = union(
        [
            "SELECT subject_id, birth_date AS day, 'sex_' || sex AS token FROM persons",
            "SELECT subject_id, death_date, 'death' FROM persons WHERE death_date IS NOT NULL",
            "SELECT subject_id, day, category FROM first_diagnoses JOIN categories USING (number)",
            habits,
        ]
    )
    rule = follow_up_rule(engine, cohort)
    queries = {
        "tokens": f"""SELECT subject_id, day, {days_between("birth_date", "day")} AS age_days, token
            FROM ({dated}) JOIN persons USING (subject_id)
            WHERE death_date IS NULL OR day <= death_date""",
        "subjects": "SELECT source_id, subject_id, sex, birth_date, death_date, split FROM persons",
        "follow_up": spells(engine, rule, cohort),
    }
    if rules.occurrences == "all":
        queries[REPEATS] = _repeats()
    summary.measure("absurd_values", 0)
    queries |= inputs.input_tables(engine, site, summary)
    for name, query in queries.items():
        engine.write_delta(query, folder / name)
    open_tokens(engine, folder)
    summary.facts["follow_up"] = rule
    _count(engine, summary)
    list_unmapped(engine, folder, summary)
    measure_tokens(engine, summary)
    return summary


def open_tokens(engine: Engine, folder: Path) -> None:
    """Views of the tables, and `histories`: all that a model reads.

    That has the own columns of such tables of inputs as there are.
    """
    further = [name for name in (REPEATS, *inputs.TABLES) if (folder / name).exists()]
    for name in (*TABLES, *further):
        engine.open_delta(name, folder / name)

    def part(table: str) -> str:
        added = (
            f", {column}" if name == table else f", CAST(NULL AS {kind}) AS {column}"
            for name, (column, kind) in inputs.TABLES.items()
            if name in further
        )
        return f"SELECT subject_id, day, age_days, token{''.join(added)} FROM {table}"

    engine.view("histories", union(map(part, ("tokens", *further))))


def measure_tokens(engine: Engine, summary: Summary) -> None:
    rows = summary.counts["diagnoses"]
    considered = total(rows) - total(rows, dropped=LEFT_OUT)
    summary.measure("diagnoses", total(rows, dropped=None))
    summary.measure(
        "unmapped", total(rows, dropped=NOT_MAPPED), considered, summary.facts["why_unmapped"]
    )
    summary.measure("sex_impossible", summary.facts["other_sex"], considered)
    found = engine.row(
        f"""SELECT count(*) AS tokens,
                count(*) FILTER (WHERE {IS_DISEASE}) AS diseases,
                count(*) FILTER (WHERE starts_with(token, 'sex_')) AS sexes,
                count(*) FILTER (WHERE age_days < 0) AS unborn
            FROM tokens"""
    )
    firsts = engine.row(
        """SELECT count(*) FILTER (WHERE death_date IS NULL OR day <= death_date) AS tokens,
                CAST(coalesce(sum(rows), 0) AS BIGINT) AS rows
            FROM first_diagnoses
            LEFT JOIN (SELECT subject_id, death_date FROM persons WHERE death_date IS NOT NULL)
                USING (subject_id)"""
    )
    differences = {
        "diagnoses": (engine.value("SELECT CAST(sum(rows) AS BIGINT) FROM recorded") or 0)
        - total(rows),
        "kept diagnoses": total(rows, dropped=None)
        + total(rows, dropped=AFTER_DEATH)
        - firsts["rows"],
        "disease tokens": firsts["tokens"] - found["diseases"],
        "people": engine.count("persons") - found["sexes"],
    }
    for where, difference in differences.items():
        summary.measure("rows_add_up", abs(difference), where=where)
    repeated = engine.count(
        f"""(SELECT 1 FROM tokens WHERE {IS_OUTCOME}
            GROUP BY subject_id, token HAVING count(*) > 1)"""
    )
    summary.measure("token_keys", repeated, found["tokens"], "tokens that occur twice in a life")
    summary.measure("token_keys", found["unborn"], found["tokens"], "tokens before birth")
    summary.facts |= {"tokens": found["tokens"], "disease_tokens": found["diseases"]}


def _judge_diagnoses(engine: Engine, events: str, keys: list[str], rules: TokenRules) -> None:
    """The view `diagnoses`, which joins each to its row of `meanings`, and `first_diagnoses`."""
    engine.table(
        "categories",
        f"""SELECT category, CAST(row_number() OVER (ORDER BY category) AS INTEGER) AS number,
                {icd.within("category", rules.diseases)} AS wanted, {icd.only_sex("category")} AS only_sex
            FROM (SELECT DISTINCT category FROM mapped WHERE category IS NOT NULL)""",
    )
    dropped = first_reason(
        {
            LEFT_OUT: "route IS NULL",
            NOT_MAPPED: "category IS NULL",
            "outside the chosen chapters": "NOT wanted",
        }
    )
    # Numbers stand for texts wherever there is a row for each diagnosis: they group far faster.
    engine.table(
        "meanings",
        f"""SELECT *, dropped IS NULL AS is_kept,
                CAST(dense_rank() OVER (ORDER BY route, dropped) AS INTEGER) AS fate
            FROM (SELECT *, {dropped} AS dropped FROM mapped LEFT JOIN categories USING (category))""",
    )
    meant = f"({events}) JOIN meanings USING ({', '.join(keys)})"
    engine.table_by_shard(
        "first_diagnoses",
        f"""SELECT subject_id, number, min(day) AS day, count(*) AS rows FROM {meant}
            WHERE is_kept GROUP BY subject_id, number""",
    )
    engine.view(
        "diagnoses",
        f"""SELECT *, is_kept AND coalesce(day > death_date, FALSE) AS after_death,
                IF(only_sex IS NULL, FALSE, sex NOT IN (only_sex, 'unknown')) AS other_sex
            FROM {meant} JOIN (SELECT subject_id, sex, death_date FROM persons) USING (subject_id)""",
    )


def _repeats() -> str:
    """A row for each later day on which a disease is recorded."""
    return f"""SELECT subject_id, day, {days_between("birth_date", "day")} AS age_days, category AS token
        FROM (SELECT DISTINCT subject_id, number, day FROM diagnoses WHERE is_kept AND NOT after_death)
        JOIN (SELECT subject_id, number, day AS onset FROM first_diagnoses) USING (subject_id, number)
        JOIN categories USING (number) JOIN persons USING (subject_id) WHERE day > onset"""


def _count(engine: Engine, summary: Summary) -> None:
    monthly = engine.rows(
        f"""SELECT route, IF(after_death, '{AFTER_DEATH}', dropped) AS dropped,
                CAST(date_trunc('month', day) AS DATE) AS month, CAST(sum(rows) AS BIGINT) AS rows,
                CAST(sum(IF(other_sex, rows, 0)) AS BIGINT) AS other_sex
            FROM (SELECT fate, after_death, other_sex, day, count(*) AS rows FROM diagnoses
                GROUP BY fate, after_death, other_sex, day)
            JOIN (SELECT DISTINCT fate, route, dropped FROM meanings) USING (fate) GROUP BY 1, 2, 3"""
    )
    by_fate: Counter[tuple[str, str]] = Counter()
    by_month: Counter = Counter()
    for row in monthly:
        by_fate[row["route"], row["dropped"]] += row["rows"]
        if row["dropped"] != LEFT_OUT:
            by_month[row["month"]] += row["rows"]
    summary.counts["diagnoses"] = [
        {"route": route, "dropped": dropped, "rows": rows}
        for (route, dropped), rows in sorted(
            by_fate.items(), key=lambda item: (-item[1], str(item))
        )
    ]
    summary.facts["other_sex"] = sum(row["other_sex"] for row in monthly if not row["dropped"])
    summary.facts["data_end"] = infer_data_end(by_month)
    summary.facts["latest_credible_end"] = latest_credible_end(by_month)
    summary.facts["last_diagnosis_month"] = end_of_month(max(by_month)) if by_month else None
    summary.counts["statuses"] = engine.rows(
        """SELECT record_type, status, CAST(sum(rows) AS BIGINT) AS rows FROM described
            WHERE kind = 'diagnosis' GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 20"""
    )
    summary.counts["vocabularies"] = engine.rows(
        """SELECT IF(contains(code, '/'), split_part(code, '/', 1), NULL) AS vocabulary,
                CAST(sum(rows) AS BIGINT) AS rows
            FROM described WHERE kind NOT IN ('sex', 'birth', 'death')
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20"""
    )
    summary.counts["by_year"] = engine.rows(
        """SELECT year(time) AS year, kind, count(*) AS rows FROM events
            WHERE kind NOT IN ('sex', 'birth') GROUP BY 1, 2 ORDER BY 1, 2"""
    )
    summary.counts["by_age"] = engine.rows(
        f"""SELECT 5 * CAST(age_days * 4 // 7305 AS INTEGER) AS age, sex, count(*) AS rows
            FROM tokens JOIN subjects USING (subject_id) WHERE {IS_DISEASE}
            GROUP BY 1, 2 ORDER BY 1, 2"""
    )
