"""Forecasts of a measurement, with the real distilgpt2."""

import csv
import re

import numpy as np
import pytest
import torch
from scipy.stats import pearsonr

import castalia
from castalia import InputError
from etl.visit_tables import visit_rows
from model.errors import ModelError
from model.forecast.attribution import attributions
from model.forecast.backbones import LanguageModel, Recurrent
from model.forecast.fitting import fit
from model.forecast.network import Forecaster
from model.forecast.visits import Visits
from pipelines.forecast.scores import score

pytest.importorskip("transformers", reason="the extra `language` is not installed")


def visits_of(site, leads=(365,)):
    build = site.set(tokens={"inputs": ["measurements", "drugs"]}).build("tokens")
    with build.reading("tokens") as engine:
        features, *tables = visit_rows(engine, "lab:hba1c")
    return features, Visits.from_tables(features, *tables, leads)


def test_a_visit_holds_only_what_came_before_it(site, monkeypatch):
    monkeypatch.setattr("etl.visit_tables.FEWEST_PEOPLE", 1)
    site.omop(
        measurement="""
            person | date       | code         | value
            1      | 2001-01-01 | LOINC/4548-4 | 5
            1      | 2001-01-02 | LOINC/2089-1 | 90
            1      | 2001-03-01 | LOINC/2089-1 | 100
            1      | 2001-10-01 | LOINC/4548-4 | 6
            1      | 2002-01-15 | LOINC/4548-4 | 7
            1      | 2004-01-01 | LOINC/4548-4 | 8
            1      | 2004-01-02 | LOINC/2089-1 | 200
        """
    )
    features, visits = visits_of(site, leads=(365, 730))
    assert features == ["lab:hba1c", "lab:ldl"]
    nan = np.nan
    np.testing.assert_array_equal(visits.values, [[[5, nan], [6, 100], [7, nan], [8, nan]]])
    np.testing.assert_array_equal(visits.later, [[[7, nan], [nan, 8], [nan, 8], [nan, nan]]])


def test_a_backbone_learns_what_a_regression_cannot_sees_no_future_and_is_explained():
    rng = np.random.default_rng(0)
    values = rng.normal(7, 1, (1500, 6, 2)).astype(np.float32)
    values[:, :, 1][rng.random((1500, 6)) < 0.3] = np.nan
    later = np.abs(values[:, :, 1:] - 7) + values[:, :, :1]
    splits = rng.choice(["train", "validation", "longitudinal"], 1500)
    visits = Visits(values, np.zeros((1500, 6, 3), np.float32), later, splits)
    train, validation, test = map(visits.of_split, ("train", "validation", "longitudinal"))
    torch.manual_seed(0)
    fit(network := Forecaster(train, Recurrent()), train, validation, 60, 300, seed=0)
    errors = [
        np.nanmean(abs(n.forecast(test) - test.later)) for n in (network, Forecaster(train, None))
    ]
    assert errors[0] < 0.7 * errors[1]
    found, later, last = network.forecast(test)[:, :, 0], test.later[:, :, 0], test.values[:, :, 0]
    figures, known = score(found, later, last), np.isfinite(later)
    assert figures["mae"]["value"] == pytest.approx(np.nanmean(abs(found - later)), abs=1e-4)
    assert figures["r"]["value"] == pytest.approx(pearsonr(found[known], later[known])[0], abs=1e-4)
    assert figures["mae_over_carry_forward"]["high"] < 1

    longest = test.take(test.lengths.argsort()[-1:])
    shares, change = attributions(network, longest, 0)
    assert shares.sum() == pytest.approx(change, rel=0.02)
    before = network.forecast(longest)
    longest.values[:, 3:] += 1
    assert (network.forecast(longest) == before)[0, :, 0].tolist()[:4] == [True, True, True, False]


def test_real_labs_give_a_report(site, shared, tmp_path):
    def forecast(code):
        return castalia.forecast(
            site.file,
            code=code,
            lead="6m",
            minutes=0.02,
            out=tmp_path / "f",
            workspace=site.workspace,
        )

    site.example("mimic-iv-tables")
    with pytest.raises(InputError, match=r"has the code 'sugar'. The commonest are LOCAL/5"):
        forecast("sugar")
    page = forecast("50912").read_text()
    assert "Forecasts of creatinine" in page
    assert float(re.search(r"change within ([\d.]+)%", page)[1]) <= 2
    with (tmp_path / "f/metrics.csv").open() as file:
        rows = [*csv.DictReader(file)]
    assert len({row["model"] for row in rows if row["mae"]}) == 6
    assert all(bool(row["mae"]) == (row["people"] not in ("", "0")) for row in rows)


def test_a_model_that_looks_ahead_or_is_a_pickle_is_refused(tmp_path):
    with pytest.raises(ModelError, match="looks at later visits"):
        LanguageModel("sentence-transformers/all-MiniLM-L6-v2", pretrained=True)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    torch.save({}, tmp_path / "pytorch_model.bin")
    with pytest.raises(ModelError, match="cannot be loaded"):
        LanguageModel(str(tmp_path), pretrained=True)
