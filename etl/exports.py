"""Built tables, in the forms that other tools read."""

from functools import partial
from pathlib import Path

import meds
import numpy as np
import pyarrow as pa

from etl import icd
from etl.engines import Engine
from etl.engines.duck.engine import DuckDB
from etl.lifestyle import LEVELS
from etl.sql import literal
from etl.token_kinds import IS_DISEASE, TOKEN_ORDER

LABEL_SCHEMA = pa.schema(
    meds.LabelSchema.schema().field(name)
    for name in ("subject_id", "prediction_time", "boolean_value")
)


def write_tokens(engine: Engine, what: str, file: Path) -> None:
    table = "histories" if what == "tokens" else what
    engine.write_parquet(
        f"""SELECT source_id, subject_id, CAST(day AS TIMESTAMP) AS time,
                t.* EXCLUDE (subject_id, day)
            FROM {table} t JOIN subjects USING (subject_id) ORDER BY {TOKEN_ORDER}""",
        file,
    )


def write_subjects(engine: Engine, file: Path) -> None:
    engine.write_parquet("SELECT * FROM subjects ORDER BY subject_id", file)


def write_labels(engine: Engine, folder: Path, people: str = "split = 'longitudinal'") -> None:
    """A file of MEDS labels for each outcome that one of these people gets in the window.

    People are left out where they are not at risk, or are lost before the answer is known.
    """
    engine.table(
        "held_out",
        f"""SELECT * FROM landmarks JOIN subjects USING (subject_id)
            WHERE {people} AND unscored IS NULL""",
    )
    engine.table(
        "onsets", "SELECT subject_id, token, day FROM tokens JOIN held_out USING (subject_id)"
    )
    seen = engine.arrow("SELECT DISTINCT token FROM outcomes JOIN held_out USING (subject_id)")
    for token in seen["token"].to_pylist():
        is_case = "coalesce(day <= least(window_end, followed_to), FALSE)"
        engine.write_parquet(
            f"""SELECT subject_id, CAST(cutoff + 1 AS TIMESTAMP) - INTERVAL 1 MICROSECOND
                    AS prediction_time, {is_case} AS boolean_value
                FROM held_out
                LEFT JOIN (SELECT subject_id, day FROM onsets WHERE token = {literal(token)})
                    USING (subject_id)
                WHERE coalesce(day > window_start, TRUE)
                    AND sex IN ('unknown', coalesce({icd.only_sex(literal(token))}, sex))
                    AND ({is_case} OR followed_to >= window_end OR death_date = followed_to)
                ORDER BY subject_id""",
            folder / f"{token}.parquet",
            LABEL_SCHEMA,
        )


def write_delphi(engine: DuckDB, folder: Path) -> None:
    """train.bin, val.bin and labels.csv. A stored token is its line in the labels, less one."""
    both = "(SELECT * FROM train UNION ALL SELECT * FROM validation)"
    diseases = engine.arrow(f"SELECT DISTINCT token FROM {both} WHERE {IS_DISEASE} ORDER BY token")[
        "token"
    ].to_pylist()
    habits = [f"{item}_{level}" for item in ("BMI", "Smoking", "Alcohol") for level in LEVELS]
    labels = {"sex_female": "Female", "sex_male": "Male"} | {
        habit.lower(): habit for habit in habits
    }
    labels |= {token: f"{token} {icd.titles().get(token, '')}".strip() for token in diseases} | {
        "death": "Death"
    }
    (folder / "labels.csv").write_text(
        "\n".join(["Padding", "No event", *labels.values(), ""]), encoding="utf-8"
    )
    engine.load("stored", pa.table({"token": list(labels), "stored": np.arange(len(labels)) + 1}))
    ids_fit = not engine.count(f"subjects WHERE subject_id NOT BETWEEN 0 AND {2**32 - 1}")
    person = "subject_id" if ids_fit else "row_number() OVER (ORDER BY subject_id)"
    for split, name in [("train", "train.bin"), ("validation", "val.bin")]:
        engine.stream(
            f"""SELECT person, age_days, stored FROM {split} JOIN stored USING (token)
                JOIN (SELECT subject_id, {person} AS person FROM subjects) USING (subject_id)
                ORDER BY {TOKEN_ORDER}""",
            partial(_write_triples, folder / name),
        )


def _write_triples(file: Path, batches: pa.RecordBatchReader) -> None:
    with file.open("wb") as stream:
        for rows in batches:
            np.stack([column.to_numpy() for column in rows.columns], 1).astype("<u4").tofile(stream)
