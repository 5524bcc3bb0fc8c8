"""explain, similar, burden and study."""

import itertools
import math
import re

import numpy as np
import pytest

import castalia
from castalia import InputError
from etl.simulator.diseases import LINKS
from model.burden import simulate_burden
from model.explanation import shapley_values
from model.likeness import nearest_lives
from model.risk import model_risks
from pipelines.analyses import study
from tests.conftest import command
from tests.lives import lives, network
from tests.test_report import table


@pytest.fixture
def north(demo):
    return {"site": demo / "sites/north.toml", "workspace": demo.parent / "castalia-workspace"}


def test_shapley_values_are_those_over_all_orders():
    net, sex, age = network(), (0, "sex_male"), np.array([20_000])
    tokens = [(15_000, "C61"), (17_000, "bmi_high"), (19_000, "E11")]

    def worth(some):
        return np.log(model_risks(net, lives({1: [sex, *some]}), age, 0 * age, 0 * age + 30)[0])

    ordinary = np.median([worth([(17_000, token)]) for token in ("C61", "E11", "I21")], 0)
    exact = np.zeros((3, 4))
    for order in itertools.permutations(tokens):
        for n, token in enumerate(order):
            exact[tokens.index(token)] += (
                worth(order[: n + 1]) - (worth(order[:n]) if n else ordinary)
            ) / 6
    people = lives({1: [sex], 2: [sex, *tokens]})
    found = shapley_values(net, people, age.repeat(2), 30, 200, np.random.default_rng(0))
    assert found[2:] == pytest.approx(exact, abs=0.1 * np.abs(exact).max())
    assert found.sum(0) == pytest.approx(worth(tokens) - worth([]), abs=1e-3)


def test_explain_recovers_the_planted_links(demo, north, tmp_path):
    run = command(
        "explain", demo / "bundle", north["site"], "--out", tmp_path / "e", "--workspace", north["workspace"],
        env={"NUMBA_DISABLE_JIT": "1"},  # compiling takes longer than mapping so few
    )  # fmt: skip
    assert run.returncode == 0, run.stderr
    rows = [
        row
        for row in table(tmp_path / "e/links.csv")
        if row["when"] == "ever" and row["outcome"] != "death"
    ]
    folds = np.array([float(row["fold"]) for row in rows])
    planted = np.array([LINKS.get(row["earlier"], {}).get(row["outcome"], 1) for row in rows])
    assert np.median(folds[planted >= 2]) > np.quantile(folds[planted == 1], 0.9)
    assert np.median(folds[planted == 1]) == pytest.approx(1, abs=0.1)
    assert (planted[np.argsort(-folds)[:20]] > 1).mean() > 0.5 > 5 * (planted > 1).mean()
    page = (tmp_path / "e/report.html").read_text()
    assert ("stays on site" in page, page.count("<svg")) == (True, 4)


def test_a_persons_fold_changes_multiply_to_their_risk(demo, tmp_path):
    history = "female I10@50 H25@53 E11@55"
    castalia.explain(demo / "bundle", out=tmp_path / "e", history=history, age=60, token="n18")
    folds = {row["token"]: float(row["fold"]) for row in table(tmp_path / "e/folds.csv")}
    ill, well = (
        next(
            row.risk
            for row in castalia.predict_history(demo / "bundle", text, age=60)
            if row.token == "N18"
        )
        for text in (history, "female")
    )
    assert math.prod(folds.values()) == pytest.approx(ill / well, rel=0.01)
    assert folds["H25"] < min(folds["I10"], folds["E11"])
    with pytest.raises(InputError, match="no risk of E11"):
        castalia.explain(demo / "bundle", out=tmp_path / "e", history=history, age=60, token="E11")


def test_the_nearest_history_to_a_typed_copy_is_its_owners(demo, site):
    people = [
        {"person": n, "sex": "F" if n < 5 else "M", "born": "1950-01-01"} for n in range(1, 6)
    ]
    site.set(cohort={"data_end": "2022-12-31"}).omop(
        person=people,
        period=[{"person": n, "date": "2000-01-01", "end": "2022-12-31"} for n in range(1, 6)],
        condition="""
            person | date       | code
            1      | 2005-01-01 | ICD10/M54
            2      | 2005-01-01 | ICD10/E11
            2      | 2015-01-01 | ICD10/N18
            3      | 2015-01-01 | ICD10/E11
            5      | 2005-01-01 | ICD10/E11""",
    )
    options = {"out": site.folder / "s", "workspace": site.workspace}
    castalia.similar(demo / "bundle", site.file, history="female E11@55", age=60, **options)
    first, *others = table(site.folder / "s/similar.csv")
    assert [*first.values()] == ["2", "1.0", "E11@55.0", "N18@65.0", "13.0"]
    assert {row["source_id"] for row in others} == {"1", "3", "4"}
    castalia.similar(demo / "bundle", site.file, person="2", at="2010-01-01", **options)
    assert "2" not in {row["source_id"] for row in table(site.folder / "s/similar.csv")}


def test_burden_at_constant_rates_has_its_closed_form():
    people = lives({n: [(0, "sex_female"), *[(9, "E11")] * (n % 2)] for n in range(400)})
    cases, lived = simulate_burden(
        network(constant=True), people, np.full(400, 20_000), np.arange(400) % 2, 3, 20, 0
    )

    def years_waiting(rate):
        return -np.diff(np.exp(-rate * np.arange(4))) / rate

    (well, ill), years = cases.mean(0)[..., 1] / 200, lived.mean(0)[..., 1] / 200
    assert [*well, *ill] == pytest.approx([*0.3 * years_waiting(0.4), 0, 0, 0], abs=0.02)
    assert years[0] == pytest.approx(years_waiting(0.1) - years_waiting(0.4), abs=0.02)
    assert years[1] == pytest.approx(years_waiting(0.1), abs=0.02)


def test_burden_is_back_tested_on_observed_cases(demo, north, tmp_path):
    castalia.burden(demo / "bundle", out=tmp_path, years=3, futures=3, by="age", **north)
    checks = table(tmp_path / "back-test.csv")
    expected, observed = (
        sum(float(row[name]) for row in checks) for name in ("expected", "observed")
    )
    assert expected == pytest.approx(observed, rel=0.25)
    rows = [
        row for row in table(tmp_path / "burden.csv") if (row["token"], row["year"]) == ("I10", "2")
    ]
    everyone, *groups = (float(row["cases"]) for row in rows)
    assert everyone == pytest.approx(sum(groups), abs=1.5)


def test_a_copied_life_overlaps_wholly():
    born, (a, b, c) = (0, "sex_male"), [(9, token) for token in ("C61", "E11", "I21")]
    real = lives({1: [born, a, b], 2: [born, c]})
    assert nearest_lives(
        lives({1: [born, a, b], 2: [born, a, b, c], 3: [born]}), real
    ) == pytest.approx([1, 2 / 3, 0])


@pytest.mark.parametrize(
    ("what", "file", "rows"),
    [("scaling", "model-size-and-data-size", 2), ("ablations", "one-part-at-a-time", 5),
     ("occurrences", "first-against-all-occurrences", 2), ("futures", "hits", 2),
     ("synthetic", "copied-lives", 2)],
)  # fmt: skip
def test_each_study_runs(north, tmp_path, monkeypatch, what, file, rows):
    run = study.Trainer.run
    monkeypatch.setattr(study.Trainer, "run", lambda trainer, _: run(trainer, steps=5))
    monkeypatch.setattr(study, "SIZES", study.SIZES[:2])
    monkeypatch.setattr(study, "SHARES", [0.25])
    page = castalia.study(what=what, out=tmp_path, **north)
    assert len(found := table(tmp_path / f"{file}.csv")) >= rows
    assert len({tuple(row.values())[1:] for row in found}) > 1
    assert not re.search(r"\b(nan|None)\b", page.read_text())
