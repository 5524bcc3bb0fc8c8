"""The rows that a frozen model is given, and scored against."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from etl.engines import Engine
from etl.errors import ExtractError
from etl.machine import machine
from etl.people import lot, split_of
from etl.settings import Cohort
from etl.splits import Moment, history_up_to, moments, washed_spells
from etl.sql import days_between, first_reason, literal
from etl.summary import Row
from etl.token_kinds import IS_OUTCOME

NOT_HELD_OUT = "trained or tuned the bundle, or could have"
TOKEN_COLUMNS = "subject_id, age_days, token"
BYTES_PER_TOKEN = 100  # at the peak, while histories are put in order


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


def is_seen(salts: Sequence[str]) -> str:
    """SQL: whether a bundle learnt from a person, given the salts that split this site for it."""
    splits = (f"{split_of(lot('source_id', salt))} <> 'longitudinal'" for salt in salts)
    return f"({' OR '.join(splits) or 'FALSE'})"


def for_validation(engine: Engine, ages: tuple[int, int], salts: Sequence[str]) -> Scored:
    """Everyone eligible whom the bundle has not seen."""
    return _in_window(engine, ages, {NOT_HELD_OUT: is_seen(salts)})


def for_promotion(engine: Engine, ages: tuple[int, int], salts: Sequence[str]) -> Scored:
    """The eligible who are `validation` people by every one of these salts."""
    others = (f"{split_of(lot('source_id', salt))} <> 'validation'" for salt in salts)
    return _in_window(engine, ages, {"of another split": " OR ".join(others)})


def after_cutoff(engine: Engine) -> pa.Table:
    """Onsets in the gap and outcomes in the window, of the people who were chosen last."""
    return engine.arrow(
        f"""SELECT {TOKEN_COLUMNS} FROM tokens JOIN scored USING (subject_id)
            WHERE {IS_OUTCOME} AND day > cutoff AND day <= window_start
            UNION ALL SELECT {TOKEN_COLUMNS} FROM outcomes JOIN scored USING (subject_id)"""
    )


def whole_lives(
    engine: Engine, cohort: Cohort, data_end: date, salts: Sequence[str], most: int
) -> tuple[pa.Table, pa.Table, pa.Table]:
    """Up to `most` people whom the bundle has not seen, in an order that looks random.

    Returns them in order of subject_id, then their tokens and exposure to the end of the data.
    """
    engine.table(
        "whole",
        f"""SELECT subject_id, source_id, birth_date FROM subjects
            WHERE NOT {is_seen(salts)} AND birth_date <= {literal(data_end)}
            ORDER BY {lot("source_id", "sample")} LIMIT {most}""",
    )
    spells = washed_spells(cohort.model_copy(update={"ages": None}), data_end, data_end)
    return (
        engine.arrow("SELECT * FROM whole ORDER BY subject_id"),
        _held(
            engine, f"histories SEMI JOIN whole USING (subject_id) WHERE day <= {literal(data_end)}"
        ),
        engine.arrow(
            f"""SELECT subject_id, {days_between("birth_date", "washed_out")} AS from_age,
                    {days_between("birth_date", "last_day")} AS to_age
                FROM ({spells}) SEMI JOIN whole USING (subject_id) WHERE washed_out < last_day"""
        ),
    )


def window_ages(engine: Engine) -> pa.Table:
    """The ages at which the window opens and closes for `whole_lives`' people; -1 if it never does."""
    start, end = (
        f"coalesce({days_between('birth_date', f'window_{e}')}, -1)" for e in ("start", "end")
    )
    return engine.arrow(
        f"""SELECT {start} AS opens, {end} AS closes FROM whole LEFT JOIN landmarks USING (subject_id)
            ORDER BY subject_id"""
    )


def record_sources(engine: Engine) -> pa.Table:
    """Each `source` of diagnoses, with the subject_ids of the scored who have one by their cut-off."""
    named = "regexp_full_match(record_type, '[\\w@+|:.-]{1,20}')"  # it can hold free text
    return engine.arrow(
        f"""SELECT source, list(DISTINCT subject_id) AS people
            FROM (SELECT subject_id, time, descriptor FROM events)
            JOIN (SELECT descriptor, source_table || IF({named}, ' ' || record_type, '') AS source
                FROM described WHERE kind = 'diagnosis') USING (descriptor)
            JOIN scored USING (subject_id) WHERE CAST(time AS DATE) <= cutoff
            GROUP BY source ORDER BY len(people) DESC, source"""
    )


def token_counts(engine: Engine) -> pa.Table:
    return engine.arrow(
        f"SELECT token, count(*) AS people FROM tokens WHERE {IS_OUTCOME} GROUP BY 1"
    )


def training_rows(engine: Engine, split: str) -> tuple[pa.Table, pa.Table]:
    """The tokens and the exposure of a split's people who are ever at risk."""
    at_risk = "subject_id IN (SELECT subject_id FROM exposure)"
    return (
        _held(engine, f"{split} WHERE {at_risk}"),
        engine.arrow(
            f"""SELECT subject_id, from_age, to_age FROM exposure JOIN subjects USING (subject_id)
                WHERE split = '{split}'"""
        ),
    )


def _in_window(engine: Engine, ages: tuple[int, int], left_out: dict[str, str]) -> Scored:
    """`people` also has `split`, and `start`, `end` and `followed`, in days after the cut-off."""
    return _select(
        engine,
        f"""SELECT subject_id, source_id, birth_date, split, cutoff, window_start, window_end, followed_to,
                coalesce({first_reason(left_out)}, unscored) AS unscored
            FROM subjects LEFT JOIN landmarks USING (subject_id)""",
        ages,
        f""", split, {days_between("cutoff", "window_start")} AS start,
            {days_between("cutoff", "window_end")} AS "end",
            {days_between("cutoff", "followed_to")} AS followed""",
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
        _held(engine, f"({history_up_to('scored')})"),
        engine.rows("SELECT left_out, count(*) AS people FROM considered GROUP BY 1 ORDER BY 1"),
    )


def _held(engine: Engine, histories: str) -> pa.Table:
    """Their `TOKEN_COLUMNS`, and any that inputs add, if they fit in memory."""
    tokens, memory = engine.value(f"SELECT count(*) FROM {histories}"), machine().memory
    if tokens * BYTES_PER_TOKEN > memory:
        raise ExtractError(
            f"These people's {tokens:,} tokens need {tokens * BYTES_PER_TOKEN / 1e9:.1f} GB of memory,"
            f" and the limit here is {memory / 1e9:.1f} GB. Use a larger machine, or take fewer"
            " people with `include` under [cohort]."
        )
    return engine.arrow(f"SELECT * EXCLUDE (day) FROM {histories}")
