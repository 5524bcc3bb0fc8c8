"""Which recorded diagnoses are kept, and when each person first had each disease."""

from etl import icd
from etl.engines import Engine
from etl.settings import TokenRules
from etl.sql import days_between, first_reason
from etl.unmapped import NOT_MAPPED

LEFT_OUT = "left out by type, status or map"
AFTER_DEATH_DAY = "after the day of death"


def judge_diagnoses(engine: Engine, events: str, keys: list[str], rules: TokenRules) -> None:
    """The view `diagnoses`, which joins each to its row of `meanings`, and `first_diagnoses`.

    Both still hold those that are dated after death.
    """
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


def repeats() -> str:
    """A row for each later day on which a disease is recorded."""
    return f"""SELECT subject_id, day, {days_between("birth_date", "day")} AS age_days, category AS token
        FROM (SELECT DISTINCT subject_id, number, day FROM diagnoses WHERE is_kept AND NOT after_death)
        JOIN (SELECT subject_id, number, day AS onset FROM first_diagnoses) USING (subject_id, number)
        JOIN categories USING (number) JOIN persons USING (subject_id) WHERE day > onset"""
