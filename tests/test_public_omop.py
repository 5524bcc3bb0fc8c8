"""Public OMOP extracts, against the facts that were counted in them with plain SQL."""

import json
import subprocess
import sys

import pytest

import castalia
from tests.conftest import ROOT, command, takes_minutes
from tests.drawn import lines

EVERY_CHAPTER = {"diseases": ["A00-Z99"]}


@pytest.fixture
def example(site, shared):
    return site.example


def pairs(site):
    found = {
        (row["person"], row["token"]) for row in site.table("tokens") if len(row["token"]) == 3
    }
    return len({person for person, _ in found}), len({token for _, token in found}), len(found)


def test_synpuf(example):
    site = example("synpuf-omop", tokens=EVERY_CHAPTER)
    assert site.counts("events", "rows", "source_table") == {
        "condition_occurrence": 5121, "procedure_occurrence": 4713, "observation": 733, "measurement": 1065,
        "drug_exposure": 2140, "device_exposure": 29, "visit_occurrence": 1847, "death": 4,
        "observation_period": 43,
    }  # fmt: skip
    assert set(site.counts("events", "rows", "dropped")) == {None}
    assert site.counts("tokens", "diagnoses", "route") == {
        "ICD-9-CM code, through the GEM": 5565,
        "ICD-9-CM code spans several categories": 282,
        "no route to ICD-10": 11 + 73,
    }
    assert pairs(site) == (38, 601, 2590)
    assert sorted(row["sex"] for row in site.table("subjects")) == ["female"] * 22 + ["male"] * 28
    assert min(event["time"].year for event in site.events() if event["kind"] == "device") >= 2008
    site.build()


def test_gibleed_stops_at_the_unmapped_gate(example):
    site = example("gibleed-omop")
    run = command("build", site.file, "--workspace", site.workspace)
    assert run.returncode == 3
    for words in (
        "64,853 of 65,332 (99.3%)",
        "mostly SNOMED codes",
        "`vocabulary`",
        "max_unmapped",
    ):
        assert words in run.stderr
    assert "SNOMED/444814009" in next(site.workspace.rglob("data-report-failed.html")).read_text()
    tokens = site.set(gates={"max_unmapped": 1.0}).tokens()
    assert len(tokens) == 479
    assert {"3 1958-01-29 K92", "32 1987-06-09 K92", "35 1997-07-25 K92"} <= set(tokens)


def test_mimic_tokens(example):
    site = example("mimic-iv-omop", tokens=EVERY_CHAPTER)
    assert pairs(site) == (100, 450, 2037)
    assert site.counts("tokens", "diagnoses", "dropped") == {
        None: 3762,
        "not mapped": 62 + 9,
        "left out by type, status or map": 12_608,
    }
    tokens = site.tokens()
    assert sum(token.endswith("death") for token in tokens) == 15

    def of(person):
        return [token.split(" ", 1)[1] for token in tokens if token.startswith(f"{person} ")]

    def on(day, categories):
        return [f"{day} {category}" for category in categories.split()]

    assert of(8692405834444096922) == on("2167-11-11", "I21 I71 K21")
    assert of(-2067961723109232727) == on("2169-01-24", "E78 I10 I25 I60") + on(
        "2170-02-25", "E66 I67 K22 M17"
    )
    assert of(7633320537823105326) == on("2180-02-25", "E66 E78 F17 F41 I25 Z95") + lines(
        "2180-03-06 K21"
    )
    assert not [
        t
        for t in of(-3780452582396805474)
        if t.startswith(("2115-12", "2116-01")) and t.endswith("E87")
    ]
    assert any(token.endswith("E87") for token in of(7131048714591189903))


def test_mimic_goes_through_build_and_validate(shared, demo, tmp_path):
    file = ROOT / "examples/mimic-iv-omop.toml"
    assert castalia.build(file, workspace=tmp_path / "w").people == 100
    result = castalia.validate(demo / "bundle", file, tmp_path / "v", workspace=tmp_path / "w")
    assert result.summary["people_scored"] >= 80
    assert result.summary["mean_auc"] is None
    assert "There are too few cases to judge" in result.report.read_text()


@takes_minutes
def test_risks_match_a_world_whose_truth_is_known(shared, site):
    def tool(*arguments):
        program = [sys.executable, shared / "tools/known_truth.py", *arguments]
        return subprocess.run(program, cwd=site.folder, capture_output=True, check=True).stdout

    tool("make", ".", "--seed", "11", "--persons", "24000")
    site.set(name="a", path="train", gates={})
    castalia.train(site.file, site.folder / "b", steps=400, workspace=site.workspace)
    site.set(name="b", path="test")
    castalia.predict(
        site.folder / "b",
        site.file,
        site.folder / "r.parquet",
        at="2020-06-30",
        workspace=site.workspace,
    )
    figures = json.loads(tool("score", ".", "r.parquet"))
    assert all(
        0.8 < value < 1.25 for name, value in figures.items() if name.startswith("predicted")
    )
    assert 0.6 < figures["gain"] < 1.1
