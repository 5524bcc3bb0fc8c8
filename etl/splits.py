"""The third stage: what a model may see, what it is trained on, and what it is scored on."""

from datetime import date
from pathlib import Path

from etl import icd
from etl.duration import Duration
from etl.engines import Engine
from etl.people import SPLIT_TENTHS
from etl.settings import AgeCutoff, Cohort, EventCutoff
from etl.sql import days_between, first_reason, literal, one_of
from etl.summary import Summary
from etl.token_kinds import IS_DISEASE, IS_OUTCOME

SPLITS = tuple(SPLIT_TENTHS)
TABLES = (*SPLITS, "exposure", "landmarks", "outcomes")
DAYS_THAT_COUNT_AS_FROM_BIRTH = 30
OTHER_AGE = "outside the cohort's ages"

Moment = date | AgeCutoff | EventCutoff


def resolve_cutoff(cohort: Cohort, data_end: date) -> Moment:
    return cohort.cutoff or cohort.gap.before(cohort.window.before(data_end))


def build_splits(
    engine: Engine, cohort: Cohort, data_end: date, credible_end: date | None, folder: Path
) -> Summary:
    cutoff = resolve_cutoff(cohort, data_end)
    training_end = cutoff if isinstance(cutoff, date) else data_end
    engine.table("spells", washed_spells(cohort, cutoff, data_end))
    engine.table("everyone", _landmarks(cohort, cutoff, data_end))
    queries = {
        "train": _training_history("train", training_end),
        "validation": _training_history("validation", training_end),
        "longitudinal": history_up_to(
            "(SELECT subject_id, cutoff FROM everyone WHERE eligible AND split = 'longitudinal')"
        ),
        # At risk on the days of age after from_age, up to and including to_age.
        "exposure": f"""
            SELECT subject_id, {days_between("birth_date", "washed_out")} AS from_age,
                {days_between("birth_date", f"least(last_day, {literal(training_end)})")} AS to_age
            FROM spells WHERE split <> 'longitudinal' AND NOT other_age
                AND washed_out < least(last_day, {literal(training_end)})""",
        "landmarks": """SELECT subject_id, IF(eligible, cutoff, NULL) AS cutoff, window_start, window_end,
            followed_to, unscored FROM everyone""",
        "outcomes": f"""
            SELECT subject_id, day, age_days, token FROM tokens JOIN everyone USING (subject_id)
            WHERE unscored IS NULL AND {IS_OUTCOME}
                AND day > window_start AND day <= least(window_end, followed_to)""",
    }
    for name, query in queries.items():
        engine.write_delta(query, folder / name)
    open_splits(engine, folder)

    summary = Summary(facts={"data_end": data_end, "training_end": training_end})
    summary.facts["cutoff"] = cutoff if isinstance(cutoff, date) else cutoff.model_dump(mode="json")
    _count(engine, summary, training_end, cohort.min_cases)
    measure_splits(engine, cohort, cutoff, data_end, summary)
    last_window = engine.value("SELECT max(window_end) FROM landmarks WHERE unscored IS NULL")
    empty_days = max(0, (last_window - credible_end).days) if last_window and credible_end else 0
    summary.measure("window_has_records", empty_days, where=f"diagnoses stop by {credible_end}")
    return summary


def open_splits(engine: Engine, folder: Path) -> None:
    for name in TABLES:
        engine.open_delta(name, folder / name)


def history_up_to(people: str) -> str:
    """The tokens of `people` (subject_id, cutoff), up to and including each one's cut-off day."""
    return f"""SELECT h.* FROM histories h JOIN {people} p ON p.subject_id = h.subject_id
        WHERE day <= cutoff"""


def measure_splits(
    engine: Engine, cohort: Cohort, cutoff: Moment, data_end: date, summary: Summary
) -> None:
    """Leaks, looked for in the tables as they were written."""
    training_end = literal(cutoff if isinstance(cutoff, date) else data_end)
    members = " UNION ALL ".join(f"SELECT DISTINCT subject_id FROM {split}" for split in SPLITS)
    shared = engine.value(f"SELECT count(*) - count(DISTINCT subject_id) FROM ({members})")
    summary.measure("disjoint_people", shared)
    late = {
        "train": f"train WHERE day > {training_end}",
        "validation": f"validation WHERE day > {training_end}",
        "longitudinal": """longitudinal LEFT JOIN landmarks USING (subject_id)
            WHERE cutoff IS NULL OR day > cutoff""",
        "exposure": f"""exposure JOIN subjects USING (subject_id)
            WHERE birth_date + to_age > {training_end}""",
    }
    for table, rows in late.items():
        summary.measure("past_cutoff", engine.count(rows), where=table)
    gap_end = cohort.gap.sql_after("cutoff")
    for table in ("longitudinal", "outcomes"):
        rows = f"{table} JOIN landmarks USING (subject_id) WHERE day > cutoff AND day <= {gap_end}"
        summary.measure("empty_gap", engine.count(rows), where=table)
    measure_window(cohort, cutoff, data_end, summary)
    counted = sum(row["people"] for row in summary.counts.get("people", []))
    summary.measure("rows_add_up", abs(engine.count("subjects") - counted), where="people")


def measure_window(cohort: Cohort, cutoff: Moment, data_end: date, summary: Summary) -> None:
    closes = cohort.window.after(cohort.gap.after(cutoff)) if isinstance(cutoff, date) else data_end
    summary.measure(
        "window_within_data", max(0, (closes - data_end).days), where=f"the data end on {data_end}"
    )


def _is_other_age(cohort: Cohort, day: str) -> str:
    """`ages` are completed years, both ends included."""
    if not cohort.ages:
        return "FALSE"
    youngest, too_old = (
        Duration(months=round(12 * age)) for age in (cohort.ages[0], cohort.ages[1] + 1)
    )
    return f"({day} < {youngest.sql_after('birth_date')} OR {day} >= {too_old.sql_after('birth_date')})"


def washed_spells(cohort: Cohort, cutoff: Moment, data_end: date) -> str:
    """Follow-up within the data. A diagnosis can be a case only after the day `washed_out`."""
    from_birth = f"first_day <= birth_date + {DAYS_THAT_COUNT_AS_FROM_BIRTH}"
    washed_out = f"greatest(first_day, {cohort.washout.sql_after('first_day')} - 1)"
    return f"""
        SELECT subject_id, split, birth_date, first_day,
            least(last_day, {literal(data_end)}) AS last_day,
            IF({from_birth}, first_day, {washed_out}) AS washed_out,
            {_is_other_age(cohort, literal(cutoff)) if isinstance(cutoff, date) else "FALSE"} AS other_age
        FROM follow_up JOIN subjects USING (subject_id) WHERE first_day <= {literal(data_end)}"""


def _training_history(split: str, end: date) -> str:
    return history_up_to(
        f"""(SELECT DISTINCT subject_id, {literal(end)} AS cutoff FROM spells
            WHERE split = '{split}' AND NOT other_age AND first_day <= {literal(end)})"""
    )


def moments(cutoff: Moment) -> str:
    """A query for each subject_id's `cutoff`."""
    if isinstance(cutoff, date):
        return f"SELECT subject_id, {literal(cutoff)} AS cutoff FROM subjects"
    if isinstance(cutoff, AgeCutoff):
        birthday = f"CAST(birth_date + INTERVAL {12 * cutoff.age} MONTH AS DATE)"
        return f"SELECT subject_id, {birthday} AS cutoff FROM subjects"
    day, rows = "min(first_day)", "spells"
    if cutoff.after != "entry":
        is_among = one_of("token", cutoff.after)
        if ranges := tuple(each for each in cutoff.after if "-" in each):
            is_among += f" OR {IS_DISEASE} AND {icd.within('token', ranges)}"
        day, rows = "min(day)", f"tokens WHERE {is_among}"
    return (
        f"SELECT subject_id, {cutoff.by.sql_after(day)} AS cutoff FROM {rows} GROUP BY subject_id"
    )


def _landmarks(cohort: Cohort, cutoff: Moment, data_end: date) -> str:
    """Everyone's moment of scoring. `eligible` rests only on what was known by then."""
    known_by_then = {
        "never has the event that sets the cut-off": "cutoff IS NULL",
        "dead by the cut-off": "death_date <= cutoff",
        "not followed at the cut-off": "followed_to IS NULL",
        OTHER_AGE: _is_other_age(cohort, "cutoff"),
    }
    known_later = {
        "window ends after the data": f"window_end > {literal(data_end)}",
        "still in washout when the window opens": "washed_out > window_start",
        "died in the gap": "death_date <= window_start",
        "left in the gap": "followed_to <= window_start",
    }
    window_start = cohort.gap.sql_after("cutoff")
    return f"""
        SELECT *, {first_reason(known_by_then)} IS NULL AS eligible,
            {first_reason(known_by_then | known_later)} AS unscored
        FROM (
            SELECT p.subject_id, p.split, p.birth_date, death_date, cutoff, washed_out,
                last_day AS followed_to,
                {window_start} AS window_start,
                {cohort.window.sql_after(window_start)} AS window_end
            FROM subjects p LEFT JOIN ({moments(cutoff)}) m ON m.subject_id = p.subject_id
            LEFT JOIN spells s
                ON s.subject_id = p.subject_id AND cutoff BETWEEN first_day AND last_day)"""


def _count(engine: Engine, summary: Summary, training_end: date, min_cases: int) -> None:
    untrained = first_reason(
        {
            "no follow-up before training ends": f"coalesce(entry > {literal(training_end)}, TRUE)",
            OTHER_AGE: "other_age",
            "no time at risk after washout": "at_risk IS NULL",
        }
    )
    summary.counts["people"] = engine.rows(
        f"""SELECT split, IF(split = 'longitudinal', unscored, {untrained}) AS left_out,
                count(*) AS people
            FROM everyone
            LEFT JOIN (SELECT subject_id, min(first_day) AS entry, bool_or(other_age) AS other_age
                FROM spells GROUP BY 1)
                USING (subject_id)
            LEFT JOIN (SELECT DISTINCT subject_id, TRUE AS at_risk FROM exposure) USING (subject_id)
            GROUP BY 1, 2 ORDER BY 1, 2"""
    )
    at_risk = """SELECT subject_id, split, sex, from_age, to_age
        FROM exposure JOIN subjects USING (subject_id)"""
    cases = engine.rows(
        f"""SELECT split, token, only_sex, CAST(sum(cases) AS BIGINT) AS cases
            FROM (SELECT *, {icd.only_sex("token")} AS only_sex FROM (
                SELECT split, token, sex, count(*) AS cases
                FROM tokens JOIN ({at_risk}) USING (subject_id)
                WHERE age_days > from_age AND age_days <= to_age GROUP BY split, token, sex)
                WHERE {IS_OUTCOME})
            WHERE only_sex IS NULL OR sex IN (only_sex, 'unknown')
            GROUP BY split, token, only_sex ORDER BY token"""
    )
    summary.counts |= {"train_cases": [], "validation_cases": []}
    for row in cases:
        summary.counts[f"{row.pop('split')}_cases"].append(row)
    summary.counts["train_context"] = engine.rows(
        f"""SELECT token, count(DISTINCT subject_id) AS people FROM train WHERE NOT {IS_OUTCOME}
            GROUP BY token HAVING count(DISTINCT subject_id) >= {min_cases} ORDER BY token"""
    )
    _measure_cases(summary, min_cases)
    summary.facts |= engine.row(
        """SELECT count(*) FILTER (WHERE death_date > last_day) AS deaths_outside_follow_up,
                count(*) FILTER (WHERE last_day IS NULL) AS never_followed
            FROM subjects
            LEFT JOIN (SELECT subject_id, max(last_day) AS last_day FROM follow_up GROUP BY 1)
                USING (subject_id)"""
    )


def _measure_cases(summary: Summary, min_cases: int) -> None:
    train, validation = (summary.counts[f"{split}_cases"] for split in ("train", "validation"))
    common = {row["token"] for row in train if row["cases"] >= min_cases} - {"death"}
    summary.facts["trainable_diseases"] = len(common)
    summary.measure("enough_cases", len(common), where=f"diseases with {min_cases} training cases")
    if common:
        cases = sum(row["cases"] for row in validation if row["token"] in common)
        summary.measure("enough_cases", cases, where="cases among the validation people")
