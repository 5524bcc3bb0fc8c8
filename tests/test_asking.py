"""Asking `predict` for codes, groups of codes and names."""

import csv
import dataclasses
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.linear_model import Ridge

import castalia
from castalia import InputError
from etl.simulator import NORTH, simulate, write_omop
from model.bundle import Bundle
from model.names import RIDGE, Names
from model.vocabulary import Outcome, Vocabulary
from tests.conftest import command, takes_minutes
from tests.drawn import EXAMPLES, Site

AT, HISTORY = "2020-01-01", "male I10@52 E11@55"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Parkinson's disease is too rare here to be learnt."""
    site = Site(tmp_path_factory.mktemp("asking")).set(
        text={"names": True}, cohort={"min_cases": 60}
    )
    write_omop(simulate(NORTH, 3000, seed=1), site.extract, "parquet")
    return site, castalia.train(
        site.file, site.folder / "bundle", steps=60, workspace=site.workspace
    ).bundle


def asked(bundle, *ask, history=HISTORY, **options):
    rows = castalia.predict_history(bundle, history, age=60, ask=ask, **options)
    return {row.token: row for row in rows}


def test_a_blend_is_the_ridge_regression_of_any_weights():
    rng, tokens = np.random.default_rng(0), [f"A0{n}" for n in range(9)]
    vectors, weights, wanted = (
        rng.normal(size=(9, 5)),
        rng.normal(size=(7, 3)),
        rng.normal(size=(2, 5)),
    )
    vocabulary = Vocabulary([*map(Outcome, [*tokens[1:7], "death"])], [], {})
    blends = Names("", "", tokens, vectors).blends(vocabulary, wanted)
    assert blends @ weights == pytest.approx(
        Ridge(RIDGE).fit(vectors[1:7], weights[:6]).predict(wanted)
    )


def test_a_trained_disease_has_one_risk_however_it_is_asked_for(trained):
    every = asked(bundle := trained[1])
    for spelling in ("I25", "i25.1", "I25*,", " chronic  ISCHAEMIC heart disease"):
        [row] = asked(bundle, spelling).values()
        assert (row.token, row.seen) == ("I25", True)
        assert row.risk == pytest.approx(every["I25"].risk, rel=1e-5)
    assert asked(bundle, "All-cause mortality", "I25")["death"].risk == pytest.approx(
        every["death"].risk, rel=1e-5
    )


def test_a_group_is_the_first_of_its_diseases(trained):
    every, found = asked(trained[1]), asked(trained[1], "k20.0 - 31, M54", "I10-I15", "N70-N98,I25")
    assert found.keys() == {"K20-K31,M54", "N70-N98,I25"}  # he has had I10
    none = np.prod([1 - every[token].risk for token in ("K21", "K29", "M54")])
    assert found["K20-K31,M54"].risk == pytest.approx(1 - none, rel=1e-3)


def test_an_unseen_disease_is_marked_and_rarer_than_a_trained_one(trained):
    every, found = (
        asked(trained[1]),
        asked(trained[1], "I20", "C53", "heart attack", "ovarian cancer"),
    )
    assert not any(row.seen for row in found.values())
    assert found["I20"].nearest[0] == found["heart attack"].nearest[0] == "I"
    assert (
        0
        == found["C53"].risk
        == found["ovarian cancer"].risk
        < found["I20"].risk
        < every["I25"].risk
    )
    printed = command(
        "predict", trained[1], "--history", HISTORY, "--age", 60, "--ask", "I20"
    ).stdout
    assert "Angina pectoris (by name, untrained" in printed


def test_a_site_gets_no_row_for_what_was_had(trained, tmp_path):
    site, bundle = trained
    options = {"at": AT, "workspace": site.workspace}
    whole = pq.read_table(
        castalia.predict(bundle, site.file, tmp_path / "a", **options).file
    ).to_pandas()
    for _ in range(2):  # over its own earlier file too
        result = castalia.predict(bundle, site.file, tmp_path / "b", ask=["G20", "I10"], **options)
    rows = pq.read_table(result.file).to_pandas()
    ill = {r["person"] for r in site.table("tokens") if r["token"] == "G20" and str(r["day"]) <= AT}
    assert ill & set(whole.source_id)
    assert set(rows.query("not seen and token == 'G20'").source_id) == set(whole.source_id) - ill
    found, expected = (table.query("token == 'I10'") for table in (rows, whole))
    assert list(found.source_id) == list(expected.source_id)
    assert list(found.risk) == pytest.approx(list(expected.risk), rel=1e-4)
    assert "untrained" in result.notes[0]


def test_what_cannot_be_answered_is_refused(trained, tmp_path):
    bundle = trained[1]
    for text, message in {
        "I29": "nor a category",
        "I25-I20": "No category",
        "A00-A09": "learnt no disease",
        "the stock market": "like no disease",
    }.items():
        with pytest.raises(InputError, match=message):
            asked(bundle, text)
    with pytest.raises(InputError, match="cannot be simulated"):
        asked(bundle, "I25", futures=5)
    loaded = Bundle.load(bundle)
    dataclasses.replace(loaded, names=None).save(tmp_path, "")
    with pytest.raises(InputError, match="names = true"):
        asked(tmp_path, "I20")
    dataclasses.replace(loaded, names=dataclasses.replace(loaded.names, fingerprint="0")).save(
        tmp_path, ""
    )
    assert not asked(tmp_path, "I20")["I20"].seen  # a code needs no text model
    with pytest.raises(InputError, match="is not the text model"):
        asked(tmp_path, "heart attack")


@takes_minutes
def test_names_beat_age_and_sex_for_withheld_diseases(site, shared, tmp_path):
    site.example("delphi-synthetic", cohort={"cutoff": {"age": 60}, "gap": "0d", "window": "9y"})
    castalia.study(
        site.file, "names", out=tmp_path / "study", minutes=0.3, workspace=site.workspace
    )
    with (tmp_path / "study/asking-by-name.csv").open() as file:
        rows = {row["against"]: row for row in csv.DictReader(file)}
    assert float(rows["age and sex"]["lead_low"]) > 0
    assert rows["the nearest trained name"]["its_auc"] != rows["age and sex"]["its_auc"]


@takes_minutes
def test_the_cancer_example(tmp_path):
    options = ["--people", "5000", "--steps", "80", "--asked", "1y"]
    script = [sys.executable, EXAMPLES / "cancer_course.py", tmp_path, *options]
    printed = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    aucs = {line[:24].strip(): line[24:].strip() for line in printed.splitlines()[2:]}
    assert len(aucs) == 5
    assert (
        min(float(aucs[outcome]) for outcome in ("any metastasis", "lymph nodes", "death")) > 0.55
    )
