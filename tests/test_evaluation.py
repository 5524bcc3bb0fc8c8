"""The statistics of a validation, against slow textbook forms."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

from model import evaluation
from model.evaluation import Cohort, evaluate
from model.lives import encode_history
from model.statistics import censoring_weights, placements
from tests.lives import VOCABULARY, lives

AGE, I21, NO = 20_000, 2, 10_000


def score(onset, risk, death=None, followed=None, age=AGE, sex="sex_female", baseline=None):
    """Of I21 in days 100 to 465, from each person's day of onset, of death and of leaving."""
    n = len(onset)
    age, sex = np.broadcast_to(age, n), np.broadcast_to(sex, n)
    death = np.full(n, NO) if death is None else np.array(death)
    followed = np.minimum(NO - 1 if followed is None else followed, death)
    rows = [
        {"person": p, "age_days": age[p] + days[p], "token": token}
        for token, days in (("I21", onset), ("death", death))
        for p in range(n)
        if days[p] <= min(followed[p], 465)
    ]
    later = pa.Table.from_pylist(rows)
    cohort = Cohort(
        lives({p: [(0, sex[p])] for p in range(n)}),
        encode_history(VOCABULARY, later["person"].to_numpy(), later, n),
        age, np.full(n, 100), np.full(n, 465), followed,
    )  # fmt: skip
    both = [
        np.tile(np.array(r, float)[:, None], 4)
        for r in (risk, np.zeros(n) if baseline is None else baseline)
    ]
    return evaluate(
        cohort, lambda people: (both[0][people], both[1][people]), np.array([0, 0, 1, 1], bool), 1
    )


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auc_with_ties_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    risk, weight, case = rng.integers(0, 9, 200), rng.uniform(1, 3, 200), rng.random(200) < 0.2
    of_cases, of_controls = placements(risk[case], weight[case], risk[~case], weight[~case])
    expected = roc_auc_score(case, risk, sample_weight=weight)
    assert np.average(of_cases, weights=weight[case]) == pytest.approx(expected)
    assert np.average(of_controls, weights=weight[~case]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_weighted_cases_are_the_aalen_johansen_incidence(seed):
    rng = np.random.default_rng(seed)
    days, fate = rng.integers(1, 12, 300), rng.choice(["case", "death", "lost"], 300)
    waiting, incidence = 1.0, 0.0
    for day in range(1, 12):
        today, at_risk = fate[days == day], (days >= day).sum()
        incidence += waiting * (today == "case").sum() / at_risk
        waiting *= 1 - (today != "lost").sum() / at_risk
    assert censoring_weights(days, fate == "lost", np.zeros(300, int))[
        fate == "case"
    ].sum() / 300 == pytest.approx(incidence)


def test_intervals_are_delongs():
    rng = np.random.default_rng(0)
    case = rng.random(300) < 0.2
    risk, other = (rng.integers(0, 9, 300) + lift * case for lift in (3, 1))
    result = score(np.where(case, 200, NO), risk, baseline=other)
    wins = [(np.sign(r[case, None] - r[~case]) + 1) / 2 for r in (risk, other)]
    found = result.discrimination[I21]
    for estimate, psi in zip(vars(found).values(), [*wins, wins[0] - wins[1]], strict=True):
        variance = psi.mean(1).var(ddof=1) / case.sum() + psi.mean(0).var(ddof=1) / (~case).sum()
        assert (estimate.value, estimate.high - estimate.value) == pytest.approx(
            (psi.mean(), 1.959964 * variance**0.5)
        )
    assert result.mean_discrimination.lead.high == pytest.approx(found.lead.high, abs=0.002)


def test_who_is_a_case_a_control_or_neither():
    #         gap  case  last day  too late  dies  lost  well
    onset = [100, 101, 465, 466, NO, NO, NO]
    death = [NO, NO, NO, NO, 300, NO, NO]
    followed = [999, 999, 465, 999, 999, 200, 999]
    result = score(onset, [0.9, 0.5, 0.2, 0.1, 0.3, 0.9, 0.1], death, followed)
    assert (result.at_risk[I21], result.cases[I21]) == (6, 2)
    # Of five still waiting on day 200 one is lost, so the other four count 1.25 each.
    assert result.calibration[I21].observed == pytest.approx(1 + 1.25)
    assert result.calibration[I21].predicted == pytest.approx(2.1)
    assert result.discrimination[I21].auc.value == pytest.approx((1 + 1.25 * 2 / 3) / 2.25)


def test_age_and_sex_alone_earn_nothing():
    age, sex = np.repeat([15_000, 25_000], 200), np.tile(["sex_female", "sex_male"], 200)
    risk = 0.1 + 0.4 * (age > AGE) + 0.2 * (sex == "sex_male")
    onset = np.where(np.random.default_rng(0).random(400) < risk, 200, NO)
    assert score(onset, risk, age=age, sex=sex).discrimination[I21].auc.value == pytest.approx(0.5)


def test_true_risks_are_calibrated_when_death_competes_and_the_well_drop_out():
    rng, n = np.random.default_rng(0), 30_000
    rate = rng.choice([0.1, 0.6], n)
    onset, death, lost = (
        101 + rng.exponential(365 / r, n).astype(int)
        for r in (rate, 0.3, np.where(rate < 0.5, 1.5, 0.1))
    )
    risk = rate / (rate + 0.3) * -np.expm1(-(rate + 0.3))
    ratio = score(onset, risk, death, lost).total_calibration.ratio
    assert ratio.low < 1 < ratio.high < 1.06


def test_a_large_stratum_is_scored_in_parts_with_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    risk = rng.random(6000) / 2
    onset = np.where(rng.random(6000) < risk, 200, NO)
    whole = score(onset, risk)
    monkeypatch.setattr(evaluation, "LARGEST_STRATUM", 1000)
    parts = score(onset, risk)
    assert parts.discrimination[I21] != whole.discrimination[I21]
    assert vars(parts.discrimination[I21].auc) == pytest.approx(
        vars(whole.discrimination[I21].auc), abs=0.002
    )
    assert vars(parts.calibration[I21]) == pytest.approx(vars(whole.calibration[I21]))
