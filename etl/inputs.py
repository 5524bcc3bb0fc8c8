"""What a model may read beside diagnoses: measurements, drugs and procedures."""

from etl.engines import Engine
from etl.measurements import CODE_SHAPED, DAILY, open_measurements
from etl.settings import Site
from etl.sql import days_between, union
from etl.summary import Row, Summary

TABLE = "inputs"
PREFIXES = {"measurements": "lab:", "drugs": "drug:", "procedures": "procedure:"}
FEWEST_READINGS_JUDGED = 20


def input_rows(engine: Engine, site: Site, summary: Summary) -> str:
    """A query for subject_id, day, age_days, token and, of a measurement, value."""
    queries = []
    for kind in dict.fromkeys(site.tokens.inputs):
        if kind == "measurements":
            open_measurements(engine, site.measurements)
            measure_readings(engine, summary)
            rows = f"SELECT subject_id, day, variable AS code, value FROM ({DAILY})"
        else:
            rows = first_events(kind.removesuffix("s"))
        queries.append(
            f"SELECT subject_id, day, '{PREFIXES[kind]}' || code AS token, value FROM ({rows})"
        )
    return f"""SELECT subject_id, day, {days_between("birth_date", "day")} AS age_days, token, value
        FROM ({union(queries)}) JOIN persons USING (subject_id)
        WHERE death_date IS NULL OR day <= death_date"""


def first_events(kind: str) -> str:
    """The first day of each of a person's codes of this kind."""
    return f"""SELECT subject_id, CAST(min(time) AS DATE) AS day, code, CAST(NULL AS FLOAT) AS value
        FROM (SELECT subject_id, time, descriptor FROM events WHERE time IS NOT NULL)
        JOIN (SELECT descriptor, code FROM described
            WHERE kind = '{kind}' AND regexp_matches(code, '{CODE_SHAPED}')) USING (descriptor)
        GROUP BY subject_id, code"""


def measure_readings(engine: Engine, summary: Summary) -> None:
    """Analyte by analyte, so that common ones cannot hide another's wrong unit."""
    summary.counts["measurements"] = engine.rows(
        """SELECT IF(is_known, variable, 'others') AS item, count(*) AS rows, count(value) AS usable
            FROM measured GROUP BY 1 ORDER BY 1"""
    )
    for row in summary.counts["measurements"]:
        if row["rows"] >= FEWEST_READINGS_JUDGED:
            summary.measure("absurd_values", row["rows"] - row["usable"], row["rows"], row["item"])


def latest_values(engine: Engine, quantiles: tuple[float, ...]) -> list[Row]:
    """Each measurement's `quantiles` in `train`. A person counts once, however often measured."""
    return engine.rows(
        f"""SELECT token, count(*) AS people, quantile_cont(value, {list(quantiles)}) AS quantiles
            FROM (SELECT token, arg_max(value, day) AS value FROM train
                WHERE value IS NOT NULL GROUP BY token, subject_id)
            GROUP BY token"""
    )
