"""What a model may read beside diagnoses: measurements, drugs, procedures and vectors."""

import pyarrow as pa

from etl import vectors
from etl.engines import Engine
from etl.measurements import CODE_SHAPED, DAILY, open_measurements
from etl.settings import Site
from etl.sql import days_between, literal, union
from etl.summary import Row, Summary

# Each table of inputs, and the column that it adds to a history.
TABLES = {"inputs": ("value", "FLOAT"), "vectors": ("vector", "VARCHAR")}
PREFIXES = {"measurements": "lab:", "drugs": "drug:", "procedures": "procedure:"}
FEWEST_READINGS_JUDGED, VECTORS_SAMPLED = 20, 5000
VECTORS = f"""SELECT subject_id, CAST(time AS DATE) AS day, text_value AS vector,
        substr(code, {len(vectors.PREFIX) + 1}) AS token
    FROM events WHERE kind = '{vectors.KIND}'"""


def input_tables(engine: Engine, site: Site, summary: Summary) -> dict[str, str]:
    """Queries for subject_id, day, age_days, token and the table's own column."""
    coded = []
    for kind in filter(site.tokens.inputs.__contains__, PREFIXES):
        if kind == "measurements":
            open_measurements(engine, site.measurements)
            measure_readings(engine, summary)
            rows = f"SELECT subject_id, day, variable AS code, value FROM ({DAILY})"
        else:
            rows = first_events(kind.removesuffix("s"))
        coded.append(
            f"SELECT subject_id, day, '{PREFIXES[kind]}' || code AS token, value FROM ({rows})"
        )
    queries = {"inputs": union(coded), "vectors": VECTORS * ("vectors" in site.tokens.inputs)}
    return {
        name: f"""SELECT subject_id, day, {days_between("birth_date", "day")} AS age_days, token,
                {TABLES[name][0]}
            FROM ({query}) JOIN persons USING (subject_id)
            WHERE death_date IS NULL OR day <= death_date"""
        for name, query in queries.items()
        if query
    }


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


def some_vectors(engine: Engine, token: str) -> pa.ChunkedArray:
    """The latest of each of some people in `train`."""
    engine.table(
        "latest",
        f"""SELECT subject_id, max(day) AS day FROM train WHERE token = {literal(token)}
            GROUP BY subject_id ORDER BY stable_hash(CAST(subject_id AS VARCHAR)) LIMIT {VECTORS_SAMPLED}""",
    )
    return engine.arrow(
        f"""SELECT min(vector) FROM train JOIN latest USING (subject_id, day)
            WHERE token = {literal(token)} GROUP BY subject_id ORDER BY subject_id"""
    )[0]
