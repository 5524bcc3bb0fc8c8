"""What the data report shows of the tokens, and what their gate judges."""

from collections import Counter

from etl.diagnoses import AFTER_DEATH_DAY, LEFT_OUT
from etl.engines import Engine
from etl.follow_up import end_of_month, infer_data_end, latest_credible_end
from etl.summary import Summary, total
from etl.token_kinds import IS_DISEASE, IS_OUTCOME
from etl.unmapped import NOT_MAPPED


def count_tokens(engine: Engine, summary: Summary) -> None:
    monthly = engine.rows(
        f"""SELECT route, IF(after_death, '{AFTER_DEATH_DAY}', dropped) AS dropped,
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
        + total(rows, dropped=AFTER_DEATH_DAY)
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
