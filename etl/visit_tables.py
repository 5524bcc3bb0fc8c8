"""Readings by visit, for a forecast. A visit is a day on which the target was measured."""

import pyarrow as pa

from etl.engines import Engine
from etl.errors import ExtractError
from etl.inputs import PREFIXES
from etl.people import lot
from etl.sql import literal, one_of

MOST_PEOPLE, MOST_VISITS = 50_000, 32
MOST_FEATURES = {"measurements": 24, "drugs": 8}
FEWEST_PEOPLE = 5


def find_target(engine: Engine, code: str) -> str:
    """The token of a name, a code with or without its vocabulary, or a concept id. It needs `variables`."""
    asked = literal(code.strip().lower())
    spellings = ("variable", "split_part(variable, ':', 1)", "code", "regexp_replace(code, '^[^/]*/+', '')",
                 "CAST(concept_id AS VARCHAR)")  # fmt: skip
    is_asked = " OR ".join(f"lower({spelling}) = {asked}" for spelling in spellings)
    found = engine.rows(
        f"""SELECT variable, bool_or({is_asked}) AS is_asked, any_value(people) AS people
            FROM variables
            LEFT JOIN (SELECT token, count(DISTINCT subject_id) AS people FROM inputs GROUP BY 1)
                ON token = '{PREFIXES["measurements"]}' || variable
            GROUP BY variable ORDER BY people DESC NULLS LAST, variable"""
    )
    match = next((row for row in found if row["is_asked"]), None)
    if match and not match["variable"]:
        raise ExtractError(
            f"{code!r} is free text. Give it a name under [measurements], and forecast that."
        )
    if not (match and match["people"]):
        common = [row["variable"] for row in found if (row["people"] or 0) >= FEWEST_PEOPLE][:8]
        raise ExtractError(
            f"No measurement with values has the code {code!r}."
            + f" The commonest are {', '.join(common)}." * bool(common)
        )
    return PREFIXES["measurements"] + match["variable"]


def visit_rows(engine: Engine, target: str) -> tuple[list[str], pa.Table, pa.Table]:
    """The features, which start with the target; each person's latest visits, in order; and readings.

    A reading of another day counts for the next visit, never for an earlier one.
    """
    features = [target]
    for kind, most in MOST_FEATURES.items():
        features += engine.arrow(
            f"""SELECT token FROM inputs JOIN subjects USING (subject_id)
                WHERE split = 'train' AND starts_with(token, '{PREFIXES[kind]}')
                    AND token <> {literal(target)}
                GROUP BY token HAVING count(DISTINCT subject_id) >= {FEWEST_PEOPLE}
                ORDER BY count(DISTINCT subject_id) DESC, token LIMIT {most}"""
        )["token"].to_pylist()
    engine.view("targets", f"SELECT * FROM inputs WHERE token = {literal(target)}")
    engine.table(
        "visits",
        f"""SELECT row_number() OVER (ORDER BY subject_id, day) - 1 AS visit, * FROM (
                SELECT subject_id, day, age_days, sex, split FROM targets
                JOIN (SELECT * FROM subjects SEMI JOIN targets USING (subject_id)
                    ORDER BY {lot("source_id", "forecast")} LIMIT {MOST_PEOPLE}) USING (subject_id)
                QUALIFY row_number() OVER (PARTITION BY subject_id ORDER BY day DESC) <= {MOST_VISITS})""",
    )
    readings = engine.arrow(
        f"""SELECT visit, token, arg_max(coalesce(value, 1), i.day) AS value
            FROM (SELECT * FROM inputs WHERE {one_of("token", features)}) i
            ASOF JOIN visits v ON v.subject_id = i.subject_id AND i.day <= v.day GROUP BY visit, token"""
    )
    return features, engine.arrow("SELECT * FROM visits ORDER BY visit"), readings
