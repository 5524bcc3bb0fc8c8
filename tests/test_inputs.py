"""Measurements, drugs and procedures as inputs."""

import csv
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import castalia
from castalia import GateFailed
from etl.simulator import NORTH, simulate, write_omop
from model.lives import Lives
from model.vocabulary import Outcome, Vocabulary, level_tokens
from tests.drawn import lines

EVERY_KIND = {"inputs": ["measurements", "drugs", "procedures"]}


def inputs(site):
    rows = DeltaTable(site.build("tokens")["tokens"].data / "inputs").to_pyarrow_table(
        engine="datafusion"
    )
    return sorted(
        f"{r['subject_id']} {r['day']} {r['token']}"
        + ("" if r["value"] is None else f" {r['value']:.3g}")
        for r in rows.to_pylist()
    )


def test_units_are_harmonised_and_absurd_values_left_out(site):
    site.set(tokens=EVERY_KIND, measurements={"ldl": "LOCAL/kolesterol ldl"}).omop(
        measurement="""
            person | date       | code          | source_value   | value | unit
            1      | 2001-01-01 | LOINC/4548-4  |                | 6.5   | %
            1      | 2001-01-01 | LOINC/4548-4  |                | 6.1   |
            1      | 2001-01-02 | LOINC/59261-8 |                | 53    | mmol/mol
            1      | 2001-01-03 | LOINC/4548-4  |                | 53    |
            1      | 2001-01-04 | LOINC/4548-4  |                | 7     | furlongs
            1      | 2001-01-05 | LOINC/2160-0  |                | 177   | µmol/L
            1      | 2001-01-06 | LOINC/718-7   |                | 135   | g/L
            1      | 2001-01-07 |               | kolesterol ldl | 3     | mmol / L
            1      | 2001-01-08 | LOINC/59260-0 |                | 8     |
            2      | 2001-01-06 | LOINC/2276-4  |                | 50    | µg/L
            2      | 2001-01-07 | LOINC/2276-4  |                | 5     | mcg/dL
            2      | 2001-01-08 | LOINC/2276-4  |                | 5     | ask Zebulon!
            2      | 2001-01-01 | LOINC/1751-7  |                | 4.2   | g/dL
            2      | 2001-01-02 | LOINC/1751-7  |                | 42    | g/L
            2      | 2001-01-03 | LOINC/1751-7  |                | 7     |
            2      | 2001-01-04 |               | Zebulon's arm  | 1     | m
            2      | 2001-01-05 | LOINC/1751-7  |                |       | g/L
        """,
        drug="person | date | code \n 1 | 2003-01-01 | ATC/A10BA02 \n 1 | 2002-01-01 | ATC/A10BA02",
        procedure="person | date | code \n 2 | 2004-01-01 | CPT4/45378",
    )
    assert inputs(site) == lines("""
        1 2001-01-01 lab:hba1c 6.5
        1 2001-01-02 lab:hba1c 7
        1 2001-01-05 lab:creatinine 2
        1 2001-01-06 lab:haemoglobin 13.5
        1 2001-01-07 lab:ldl 116
        1 2001-01-08 lab:haemoglobin 12.9
        2 2001-01-06 lab:LOINC/2276-4:mg/dl 0.005
        2 2001-01-07 lab:LOINC/2276-4:mg/dl 0.005
        1 2002-01-01 drug:ATC/A10BA02
        2 2001-01-01 lab:LOINC/1751-7:mg/dl 4.2e+03
        2 2001-01-02 lab:LOINC/1751-7:mg/dl 4.2e+03
        2 2001-01-03 lab:LOINC/1751-7 7
        2 2004-01-01 procedure:CPT4/45378
    """)
    assert inputs(site.set(tokens={"inputs": "drugs"})) == ["1 2002-01-01 drug:ATC/A10BA02"]


def test_an_analyte_in_the_wrong_unit_trips_the_gate(site):
    reading = {"person": 1, "date": "2001-01-01", "code": "LOINC/4548-4", "value": 53}
    site.omop(measurement=[reading] * 20 + [reading | {"code": "LOINC/2089-1"}] * 1000).build()
    with pytest.raises(GateFailed, match=r"20 of 20 .* absurd.*\(hba1c\)"):
        site.set(tokens=EVERY_KIND).build()


def test_a_reading_is_a_token_when_its_level_changes():
    edges = {"lab:a": [5.7, 6.5], "lab:b": [1.0]}
    context = ["drug:x", *(token for name in edges for token in level_tokens(name, edges[name]))]
    vocabulary = Vocabulary([Outcome("death")], context, {}, edges=edges)
    rows = [
        (1, 0, "sex_male", None), (1, 1, "lab:a", 5.69), (1, 2, "lab:b", 1.0), (1, 3, "lab:a", 5.0),
        (1, 4, "lab:a", 5.7), (1, 5, "drug:x", None), (1, 6, "lab:unknown", 3), (1, 7, "lab:a", 9),
        (2, 0, "sex_male", None), (2, 1, "lab:a", 7),
    ]  # fmt: skip
    table = pa.table([*zip(*rows, strict=True)], ["subject_id", "age_days", "token", "value"])
    lives, names = Lives.from_tables(vocabulary, table), np.array([*vocabulary.tokens, ""])
    assert [*zip(names[lives.tokens], names[lives.replaced], strict=True)] == [
        ("sex_male", ""), ("lab:a<5.7", ""), ("lab:b>=1", ""), ("lab:a>=5.7", "lab:a<5.7"),
        ("drug:x", ""), ("lab:a>=6.5", "lab:a>=5.7"), ("sex_male", ""), ("lab:a>=6.5", ""),
    ]  # fmt: skip
    poorer = lives.without(np.array([[False, True], [True, False]]))
    assert names[poorer.tokens].tolist() == ["sex_male", "drug:x", "sex_male", "lab:a>=6.5"]


def test_labs_are_learnt_reported_typed_and_exported(site, tmp_path):
    def call(function, *arguments, **options):
        return function(*arguments, workspace=site.workspace, **options)

    write_omop(simulate(NORTH, 5000, seed=1, labs=True), site.extract, "parquet")
    site.set(tokens=EVERY_KIND, cohort={"min_cases": 10, "gap": "0d", "window": "5y"})
    bundle = call(castalia.train, site.file, tmp_path / "bundle", steps=80).bundle
    low, high = (
        {
            row.token: row.risk
            for row in castalia.predict_history(bundle, f"male hba1c={n}@59", age=60)
        }
        for n in (5.2, 6.8)
    )
    assert high["E11"] > 2 * low["E11"]
    with pytest.raises(castalia.InputError, match="Give it in %"):
        castalia.predict_history(bundle, "male HbA1c=48@59", age=60)
    # A site that does not ask for inputs is read by the bundle's rules.
    summary = call(castalia.validate, bundle, site.set(tokens={}).file, tmp_path / "report").summary
    assert [row["kind"] for row in summary["inputs"]] == ["drugs", "measurements"]
    with (tmp_path / "report/inputs.csv").open() as file:
        gains = {(row["kind"], row["token"]): float(row["gain"]) for row in csv.DictReader(file)}
    assert gains["measurements", "E78"] > 0.05 > abs(gains["drugs", "E78"])
    assert "What each kind of input adds" in (tmp_path / "report/report.html").read_text()
    call(castalia.sample, bundle, site.file, out=tmp_path / "futures", people=20, horizon="5y")
    file = call(castalia.export, site.set(tokens=EVERY_KIND).file, "train", tmp_path / "t.parquet")
    rows = pq.read_table(file).to_pandas().query("token == 'lab:hba1c'")
    assert 5 < rows.value.median() < 7
    assert rows.time.max().date() == date(2019, 12, 31)
