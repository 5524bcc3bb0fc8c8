"""The statistics of a validation, against other libraries and slow textbook forms."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from dcurves import dca
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from scipy.stats import chi2
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score
from statsmodels.stats.meta_analysis import combine_effects

from model.evaluation import cohort as cohorts
from model.evaluation.cohort import Cohort
from model.evaluation.curves import RISKS, Curves, net_benefit
from model.evaluation.estimates import Calibration, Estimate, chi_squared, heterogeneity, pooled
from model.evaluation.next_event import next_event_auc
from model.evaluation.placements import placements
from model.evaluation.result import evaluate
from model.lives import Lives, Ragged, encode_history
from pipelines.reports.wording import calibration_verdict
from pipelines.validation.figures import overall_ratio
from pipelines.validation.subgroups import chance_if_equal, levels_of
from tests.lives import VOCABULARY, lives, network

AGE, I21, NO = 20_000, 2, 10_000


def score(
    onset, risk, death=None, followed=None, age=AGE, sex="sex_female", baseline=None, curves=None
):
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
        cohort,
        lambda people: (both[0][people], both[1][people]),
        np.array([0, 0, 1, 1], bool),
        1,
        curves,
    )


@pytest.mark.parametrize("seed", range(5))
def test_weighted_auc_with_ties_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    risk, weight, case = rng.integers(0, 9, 200), rng.uniform(1, 3, 200), rng.random(200) < 0.2
    controls = (torch.tensor(each[None, ~case]).float() for each in (risk, weight))
    of_cases, [of_controls] = placements(
        np.zeros(case.sum(), int), risk[case], weight[case], *controls
    )
    expected = roc_auc_score(case, risk, sample_weight=weight)
    assert np.average(of_cases, weights=weight[case]) == pytest.approx(expected)
    assert np.average(of_controls, weights=weight[~case]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_statistics_under_censoring_and_ties_are_those_of_other_libraries(seed):
    rng, n, curves = np.random.default_rng(seed), 190, Curves(4)  # too few for bands
    risk = rng.choice(RISKS[-500::40], n)
    onset, death, lost = (100 + 30 * rng.geometric(p, n) for p in (risk / 6, 0.02, 0.04))
    result = score(onset, risk, death, lost, curves=curves)
    day = np.minimum.reduce([onset, death, lost, np.full(n, 465)])
    fate = np.select([onset == day, death == day, day == 465], [1, 2, 3], 0)

    # Half a day puts an event before a loss on its day, as Castalia does.
    losses = KaplanMeierFitter().fit(day + 0.5 * (fate == 0), fate == 0)
    weight = (fate > 0) / losses.survival_function_at_times(day).to_numpy()
    case, curve = fate == 1, curves.of(I21)
    jittered = day + 0.5 * (fate % 3 == 0) + rng.uniform(0, 0.1, n)
    incidence = AalenJohansenFitter(calculate_variance=False).fit(jittered, fate % 3, 1)
    assert result.calibration[I21].observed / n == pytest.approx(
        incidence.cumulative_density_.iloc[-1, 0], rel=1e-5
    )
    ours = (
        result.discrimination[I21].auc.value,
        curve.auc,
        curve.average_precision,
        result.total("squared_errors", 2)[0, I21] / n,
    )
    theirs = (roc_auc_score, roc_auc_score, average_precision_score, brier_score_loss)
    assert ours == pytest.approx([f(case, risk, sample_weight=weight) for f in theirs], rel=1e-5)
    fit = LogisticRegression(alpha=0, tol=1e-9).fit(
        np.log(risk / (1 - risk))[:, None], case, weight
    )
    assert curve.slope.value == pytest.approx(fit.coef_[0, 0], rel=1e-4)


def test_calibration_and_decision_curves_are_those_of_other_libraries():
    rng, n, thresholds = np.random.default_rng(0), 6000, [0.05, 0.125, 0.25]
    risk = rng.choice(RISKS[-700:-100:50], n)
    onset, whole, censored = (
        101 + rng.exponential(-365 / np.log1p(-risk)).astype(int),
        Curves(4),
        Curves(4),
    )
    lost = 101 + rng.exponential(1000, n).astype(int)
    score(onset, risk, curves=whole)
    score(onset, risk, followed=lost, curves=censored)
    observed, predicted = calibration_curve(onset <= 465, risk, n_bins=1000, strategy="uniform")
    _, our_risks, our_cases = np.array(points := whole.of(I21).calibration(100_000)).T
    assert [*our_risks, *(our_cases / np.array(points)[:, 0])] == pytest.approx(
        [*predicted, *observed]
    )
    # Under censoring dcurves estimates among the flagged alone, so the two differ by chance.
    for curves, leaves, tolerance in [(whole, NO, 1e-6), (censored, lost, 2e-3)]:
        people = pd.DataFrame(
            {"risk": risk, "case": 1 * (onset <= leaves), "day": np.minimum(onset, leaves)}
        )
        theirs = dca(people, "case", ["risk"], thresholds, time=465, time_to_outcome_col="day")
        ours = [net_benefit(*curves.of(I21).flagged(t), n, t) for t in thresholds]
        assert ours == pytest.approx(
            list(theirs.query("model == 'risk'").net_benefit), abs=tolerance
        )


def test_pooling_and_the_subgroup_test_are_those_of_statsmodels():
    values, variances = np.array([0.6, 0.7, 0.64]), np.array([1e-4, 4e-4, 9e-4])
    estimates, theirs = (
        [*map(Estimate.normal, values, variances, strict=True)],
        combine_effects(values, variances, "dl"),
    )
    assert vars(pooled(estimates)) == pytest.approx(
        vars(Estimate.normal(theirs.mean_effect_re, theirs.var_eff_w_re))
    )
    assert chi2.sf(chi_squared(estimates), 2) == pytest.approx(theirs.test_homogeneity().pvalue)
    assert heterogeneity(estimates) == pytest.approx(theirs.i2)


def simulated(rng, n):
    """Two linked diseases, death, and the loss of three people in ten. Returns their true risks too."""
    rate = np.exp(rng.normal(-2.3, 0.8, (n, 1)) + rng.normal(0, 0.3, (n, 2)))
    days = 1 + rng.exponential(365 / np.column_stack([rate, np.full(n, 0.1)])).astype(int)
    followed = np.minimum(days[:, 2], 1 + rng.exponential(365 / 0.36, n).astype(int))
    person, outcome = np.nonzero(days <= followed[:, None])
    everyone, zeros = np.arange(n), np.zeros(n, int)
    women = Ragged(everyone, np.tile([4, 0], (n, 1)), n)
    later = Ragged(person, np.column_stack([outcome + 1, AGE + days[person, outcome]]), n)
    history = Lives(VOCABULARY, everyone, women, women[:0])
    risk = np.column_stack([zeros, rate / (rate + 0.1) * -np.expm1(-rate - 0.1), zeros + 0.095])
    return Cohort(history, later, zeros + AGE, zeros, zeros + 365, followed), risk


def judged(cohort, risk, curves=None):
    rival = risk[:, [0, 2, 1, 3]]
    return evaluate(cohort, lambda p: (risk[p], rival[p]), np.array([0, 1, 1, 0], bool), 25, curves)


def test_intervals_cover_the_truth_95_times_in_100():
    def estimates(people):
        result = judged(*simulated(rng, people), curves := Curves(4))
        one, mean = result.discrimination[I21], result.mean(result.diseases)
        ratios = result.calibration[I21].ratio, result.total_calibration(result.diseases).ratio
        return (
            one.auc,
            one.lead,
            mean.auc,
            mean.lead,
            result.median(result.diseases),
            *ratios,
            curves.of(I21).slope,
        )

    rng = np.random.default_rng(0)
    truth = [each.value for each in estimates(1_000_000)]
    covered = [
        [e.low <= t <= e.high for e, t in zip(estimates(1500), truth, strict=True)]
        for _ in range(1200)
    ]
    assert np.mean(covered, 0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("factor", "verdict"), [(1, "close"), (2, "too high"), (0.5, "too low")])
def test_wrong_risks_are_flagged_despite_drop_out(factor, verdict):
    cohort, risk = simulated(np.random.default_rng(1), 20_000)
    result = judged(cohort, (factor * risk).clip(max=1))
    ratio = result.total_calibration(result.diseases).ratio
    assert (calibration_verdict(vars(ratio)), ratio.value) == (
        verdict,
        pytest.approx(factor, rel=0.04),
    )


def test_a_group_is_the_first_of_its_diseases_among_those_with_none():
    cohort, _ = simulated(np.random.default_rng(0), 4)
    later = Ragged(
        np.array([0, 0, 1, 1, 2]),
        np.array([[2, 5], [1, 20], [1, 30], [2, 40], [0, 30]]) + np.array([0, AGE]),
        4,
    )
    groups = np.array([[1, 1, 1, 0], [0, 0, 0, 1]], bool)
    grouped = Cohort(
        cohort.history, later, cohort.age, cohort.start + 10, cohort.end, cohort.end, groups
    )
    assert np.column_stack(grouped.onsets()).tolist() == [
        [0, 0, -5],
        [1, 0, 20],
    ]  # C61 is not a woman's


def test_the_papers_auc_compares_cases_with_people_who_never_get_the_disease():
    net, born = network(constant=True), (0, "sex_male")
    # The score of I21 is the age, and each life has one target in the bracket from 50 to 55.
    net.along = lambda _, steps: (
        lambda rows: torch.tensor(steps.age[rows]).float()[:, None].expand(-1, 4)
    )
    people = {n: [born, (19_000 + n, "bmi_high"), (19_001 + n, "E11")] for n in (10, 30, 50, 70)}
    people |= {n: [born, (19_000 + n, "bmi_high"), (19_001 + n, "I21")] for n in (40, 80)}
    found = next_event_auc(net, lives(people), no_events=0)
    assert (found.auc[I21], found.cases[I21]) == ((2 / 4 + 4 / 4) / 2, 2)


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
    assert result.mean(result.diseases).lead.high == pytest.approx(found.lead.high, abs=0.002)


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
    ratio = score(onset, risk, death, lost).calibration[I21].ratio
    assert ratio.low < 1 < ratio.high < 1.06


def test_a_large_stratum_is_scored_in_parts_with_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    risk = rng.random(4000) / 2
    onset = np.where(rng.random(4000) < risk, 200, NO)
    whole = score(onset, risk)
    monkeypatch.setattr(cohorts, "LARGEST_STRATUM", 1000)
    parts = score(onset, risk)
    assert parts.discrimination[I21] != whole.discrimination[I21]
    assert vars(parts.discrimination[I21].auc) == pytest.approx(
        vars(whole.discrimination[I21].auc), abs=0.002
    )
    assert vars(parts.calibration[I21]) == pytest.approx(vars(whole.calibration[I21]))


def test_the_subgroup_test_raises_false_alarms_as_rarely_as_it_says():
    placed = np.random.default_rng(0).beta(2, 1, (4000, 5, 25))
    chances = np.array(
        [
            chance_if_equal(
                [(Estimate.normal(level.mean(), level.var(ddof=1) / 25), 25) for level in levels]
            )
            for levels in placed
        ]
    )
    assert [(chances < p).mean() for p in (0.05, 0.005)] == pytest.approx([0.05, 0.005], rel=0.4)


def test_a_level_is_one_whatever_its_letter_case():
    levels = levels_of(
        pa.chunked_array([["WHITE"] * 30 + ["Asian"] * 100, ["White"] * 70 + [None]])
    )
    sizes = {name: len(people) for name, people in levels.items()}
    assert sizes == {"Asian": 100, "White": 100, "all others": 1}


def test_a_level_named_like_the_rest_keeps_its_people():
    levels = levels_of(pa.chunked_array([["all others"] * 100 + ["everyone"] * 101 + ["rare"] * 2]))
    assert sorted(map(len, levels.values())) == [2, 100, 101]
    assert [*levels_of(pa.chunked_array([["Everyone"] * 100]))] == ["Everyone (as given)"]


@pytest.mark.parametrize(
    ("rare", "counted"), [([1], 0), ([1, 1, 2], 0), ([4, 4, 3], 0), ([1, 2, 3], 6)]
)
def test_hidden_cases_are_in_the_overall_ratio_only_where_their_sum_tells_nothing(rare, counted):
    cases, totals = np.array([40, *rare]), []
    evaluation = SimpleNamespace(cases=cases, diseases=cases > 0, min_cases=5)
    evaluation.total_calibration = lambda outcomes: (
        totals.append(cases @ outcomes) or Calibration(1, 1, 1)
    )
    overall_ratio(evaluation)
    assert totals == [40 + counted]
