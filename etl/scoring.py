"""The rows that a frozen model is given, and scored against."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from etl.engines import Engine
from etl.people import lot, split_of
from etl.splits import Moment, history_up_to, moments
from etl.sql import days_between, first_reason, literal
from etl.summary import Row
from etl.tokens import IS_OUTCOME

NOT_HELD_OUT = "trained or tuned the bundle, or could have"
TOKEN_COLUMNS = "subject_id, age_days, token"


@dataclass(frozen=True)
class Scored:
    people: pa.Table  # subject_id, source_id, birth_date, age (days); in order of subject_id
    history: pa.Table
    attrition: list[Row]  # left_out, people


def under_observation(
    engine: Engine, moment: Moment, data_end: date, ages: tuple[int, int]
) -> Scored:
    """Everyone alive and followed on a day, or at an age."""
    reasons = {
        "not that old when the data end": f"cutoff > {literal(data_end)}",
        "dead by then": "death_date <= cutoff",
        "not followed then": "followed IS NULL",
    }
    return _select(
        engine,
        f"""SELECT *, {first_reason(reasons)} AS unscored
            FROM subjects JOIN ({moments(moment)}) USING (subject_id)
            LEFT JOIN (SELECT subject_id, TRUE AS followed
                FROM follow_up JOIN ({moments(moment)}) USING (subject_id)
                WHERE cutoff BETWEEN first_day AND last_day) USING (subject_id)""",
        ages,
    )


def for_validation(engine: Engine, ages: tuple[int, int], home_salt: str | None) -> Scored:
    """Everyone eligible or, given the salt that split them for the bundle, only its held-out people.

    `people` also has `start`, `end` and `followed`, in days after the cut-off.
    """
    seen = "FALSE"
    if home_salt is not None:
        seen = f"{split_of(lot('source_id', home_salt))} <> 'longitudinal'"
    return _select(
        engine,
        f"""SELECT subject_id, source_id, birth_date, cutoff, window_start, window_end, followed_to,
                IF({seen}, {literal(NOT_HELD_OUT)}, unscored) AS unscored
            FROM subjects LEFT JOIN landmarks USING (subject_id)""",
        ages,
        f""", {days_between("cutoff", "window_start")} AS start,
            {days_between("cutoff", "window_end")} AS "end",
            {days_between("cutoff", "followed_to")} AS followed""",
    )


def after_cutoff(engine: Engine) -> pa.Table:
    """Onsets in the gap and outcomes in the window, of the people that `for_validation` chose."""
    return engine.arrow(
        f"""SELECT {TOKEN_COLUMNS} FROM tokens JOIN scored USING (subject_id)
            WHERE {IS_OUTCOME} AND day > cutoff AND day <= window_start
            UNION ALL SELECT {TOKEN_COLUMNS} FROM outcomes JOIN scored USING (subject_id)"""
    )


def token_counts(engine: Engine) -> pa.Table:
    return engine.arrow(
        f"SELECT token, count(*) AS people FROM tokens WHERE {IS_OUTCOME} GROUP BY 1"
    )


def training_rows(engine: Engine, split: str) -> tuple[pa.Table, pa.Table]:
    """The tokens and the exposure of a split's people who are ever at risk."""
    at_risk = "subject_id IN (SELECT subject_id FROM exposure)"
    return (
        engine.arrow(f"SELECT {TOKEN_COLUMNS} FROM {split} WHERE {at_risk}"),
        engine.arrow(
            f"""SELECT subject_id, from_age, to_age FROM exposure JOIN subjects USING (subject_id)
                WHERE split = '{split}'"""
        ),
    )


def _select(engine: Engine, everyone: str, ages: tuple[int, int], more: str = "") -> Scored:
    age = days_between("birth_date", "cutoff")
    too_young = f"{age} < floor({ages[0]} * 365.25)"  # a birthday can come that early
    outside = {"outside the bundle's ages": f"{too_young} OR {age} >= {ages[1]} * 365.25"}
    engine.table(
        "considered",
        f"SELECT *, {age} AS age, coalesce(unscored, {first_reason(outside)}) AS left_out FROM ({everyone})",
    )
    engine.view("scored", "SELECT * FROM considered WHERE left_out IS NULL")
    return Scored(
        engine.arrow(
            f"SELECT subject_id, source_id, birth_date, age {more} FROM scored ORDER BY subject_id"
        ),
        engine.arrow(f"SELECT {TOKEN_COLUMNS} FROM ({history_up_to('scored')})"),
        engine.rows("SELECT left_out, count(*) AS people FROM considered GROUP BY 1 ORDER BY 1"),
    )
