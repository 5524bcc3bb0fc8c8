"""When each person is followed, and when the site's data end."""

from collections.abc import Mapping
from datetime import date
from statistics import median

from dateutil.relativedelta import relativedelta

from etl.engines import Engine
from etl.settings import Cohort
from etl.sources.base import IS_CONTACT
from etl.sql import days_between

FULL_MONTH_SHARE, NEARLY_EMPTY_SHARE = 0.8, 0.2
DENSE_MONTH = 30  # diagnoses
# A trickle of late or mistyped dates sets its own low median, so that year is no yardstick.
LEAST_SHARE_OF_BUSIEST_YEAR = 0.1
LONG_AGO, OPEN_END = "DATE '1800-01-01'", "DATE '2999-12-31'"


def follow_up_rule(engine: Engine, cohort: Cohort) -> str:
    """`periods`, unless there are none or most of them end with the person's last contact."""
    if cohort.follow_up != "auto":
        return cohort.follow_up
    ends = ("last_contact", "last_contact_end", "last_visit_end")
    ends_with_contact = " OR ".join(f"last_day BETWEEN {end} - 1 AND {end} + 1" for end in ends)
    found = engine.row(
        f"""SELECT count(*) AS people,
                count(*) FILTER (WHERE death_date IS NULL AND last_contact IS NOT NULL) AS living,
                count(*) FILTER (WHERE death_date IS NULL AND ({ends_with_contact})) AS spanning
            FROM (SELECT subject_id, max(last_day) AS last_day FROM periods GROUP BY subject_id)
            JOIN persons USING (subject_id)"""
    )
    return "periods" if found["people"] and found["spanning"] <= found["living"] / 2 else "contacts"


def spells(engine: Engine, rule: str, cohort: Cohort) -> str:
    """A query for unbroken spells of follow-up within life: subject_id, first_day, last_day.

    It rests on `unbroken`, which is made here.
    """
    spans = f"SELECT subject_id, first_day, least(last_day, {OPEN_END}) AS last_day FROM periods"
    if rule == "contacts":
        span = cohort.contact_span
        # No spell can break within a stretch that is no longer than the span.
        stretch = f"{days_between(LONG_AGO, 'day')} // {span.fewest_days}"
        spans = f"""
            SELECT subject_id, min(day) AS first_day, {span.sql_after("max(day)")} AS last_day
            FROM (SELECT subject_id, CAST(time AS DATE) AS day FROM events WHERE {IS_CONTACT})
            GROUP BY subject_id, {stretch}"""
    in_order = "PARTITION BY subject_id ORDER BY first_day, last_day"
    keep = engine.table_by_shard if rule == "contacts" else engine.view
    keep(
        "unbroken",
        f"""SELECT subject_id, min(first_day) AS first_day, max(last_day) AS last_day
            FROM (SELECT *, sum(CAST(starts AS INTEGER)) OVER ({in_order}) AS spell
                FROM (SELECT *, coalesce(first_day > 1 + max(last_day) OVER (
                        {in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), TRUE) AS starts
                    FROM ({spans})))
            GROUP BY subject_id, spell""",
    )
    return """SELECT * FROM (
            SELECT subject_id, greatest(first_day, birth_date) AS first_day,
                least(last_day, death_date) AS last_day
            FROM unbroken JOIN persons USING (subject_id))
        WHERE first_day <= last_day"""


def end_of_month(month: date) -> date:
    return month + relativedelta(day=31)


def infer_data_end(diagnoses_by_month: Mapping[date, int]) -> date | None:
    """The end of the last month with 80% of the median count of the twelve before it."""
    last_month = max(diagnoses_by_month, default=None)
    return _last_month_with(FULL_MONTH_SHARE, 1, diagnoses_by_month) or (
        last_month and end_of_month(last_month)
    )


def latest_credible_end(diagnoses_by_month: Mapping[date, int]) -> date | None:
    """After it the diagnoses have plainly stopped. None where they are too sparse to tell."""
    return _last_month_with(NEARLY_EMPTY_SHARE, DENSE_MONTH, diagnoses_by_month)


def _last_month_with(share: float, least_usual: int, counts: Mapping[date, int]) -> date | None:
    by_number = {12 * month.year + month.month: count for month, count in counts.items()}
    usual = {
        month: median(by_number.get(12 * month.year + month.month - n, 0) for n in range(1, 13))
        for month in counts
    }
    if (busiest := max(usual.values(), default=0)) < least_usual:
        return None
    floor = max(1, LEAST_SHARE_OF_BUSIEST_YEAR * busiest)
    months = [
        month for month in counts if usual[month] >= floor and counts[month] >= share * usual[month]
    ]
    return end_of_month(max(months)) if months else None
