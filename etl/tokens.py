"""The second stage: events become first-occurrence tokens, subjects and their follow-up."""

from pathlib import Path

from etl import inputs
from etl.diagnoses import judge_diagnoses, repeats
from etl.engines import Engine
from etl.extract import Reader
from etl.follow_up import follow_up_rule, spells
from etl.lifestyle import lifestyle_tokens
from etl.mapping import map_diagnoses
from etl.sql import days_between, union
from etl.summary import Summary
from etl.token_counts import count_tokens, measure_tokens
from etl.unmapped import list_unmapped

TABLES = ("tokens", "subjects", "follow_up")
REPEATS = "repeats"  # a table of later occurrences, if they are asked for


def build_tokens(reader: Reader, folder: Path) -> Summary:
    engine, site, summary = reader.engine, reader.site, Summary()
    lifestyle, rules, cohort = site.lifestyle, site.tokens, site.cohort
    judge_diagnoses(engine, *map_diagnoses(reader), rules)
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
        queries[REPEATS] = repeats()
    summary.measure("absurd_values", 0)
    queries |= inputs.input_tables(engine, site, summary)
    for name, query in queries.items():
        engine.write_delta(query, folder / name)
    open_tokens(engine, folder)
    summary.facts["follow_up"] = rule
    count_tokens(engine, summary)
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
