"""How well risks at a cut-off foretell a later window, within age and sex.

A case gets the outcome in the window. A control does not, or dies first. Someone lost to
follow-up is neither, and others in the stratum stand in for them by weight.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from model.lives import YEAR, Lives, Ragged, first_ages
from model.statistics import censoring_weights, placements

STRATUM_YEARS, LARGEST_STRATUM = 5, 16_000
MOST_BANDS, PEOPLE_PER_BAND = 5, 100
Z95 = 1.959964

# For some people: the model's and the baseline's risks, each [person, outcome].
Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Cohort:
    """People to score. `start`, `end` and `followed` are days after each one's `age`."""

    history: Lives
    later: Ragged  # tokens after the history, up to the end of the window or of follow-up
    age: np.ndarray
    start: np.ndarray
    end: np.ndarray
    followed: np.ndarray

    def strata(self) -> Iterator["Stratum"]:
        """A large one is dealt into several, so that no matrix grows with the people."""
        key = 3 * (self.age // (STRATUM_YEARS * YEAR)).astype(int) + self.history.sex
        for people in (np.flatnonzero(key == value) for value in np.unique(key)):
            hands = math.ceil(len(people) / LARGEST_STRATUM)
            yield from (Stratum(self, people[hand::hands]) for hand in range(hands))


@dataclass(frozen=True)
class Comparison:
    """One outcome in one stratum: who is a case, who a control, and everyone's weight."""

    outcome: int
    cases: np.ndarray
    controls: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Stratum:
    cohort: Cohort
    people: np.ndarray

    @cached_property
    def onsets(self) -> np.ndarray:
        """[outcome, person], in days since the window opened."""
        cohort, people = self.cohort, self.people
        before = cohort.history.take(people).onsets()
        ages = np.minimum(before, first_ages(cohort.later.take(people), before.shape[1]))
        return np.ascontiguousarray(ages.T) - (cohort.age + cohort.start)[people].astype(np.int32)

    def comparisons(self, illness: np.ndarray | None = None) -> Iterator[Comparison]:
        """The well drop out more than the ill, so weights are found within bands of `illness`."""
        band = np.zeros(len(self.people), int)
        if illness is not None:
            bands = min(MOST_BANDS, len(band) // PEOPLE_PER_BAND)
            band = np.searchsorted(np.quantile(illness, np.arange(1, bands) / bands), illness)
        cohort, onsets = self.cohort, self.onsets
        length = (cohort.end - cohort.start)[self.people]
        seen = np.minimum((cohort.followed - cohort.start)[self.people], length)
        dies = onsets[-1] <= seen
        lost = (seen < length) & ~dies
        last_day = np.where(dies, onsets[-1], np.where(lost, seen, length.max()))
        is_case = (onsets > 0) & (onsets <= seen)
        for outcome in np.flatnonzero(is_case.any(1)):
            at_risk, case = onsets[outcome] > 0, is_case[outcome]
            days, censored = np.where(case, onsets[outcome], last_day), lost & ~case
            weights = np.zeros(len(days))
            weights[at_risk] = censoring_weights(days[at_risk], censored[at_risk], band[at_risk])
            controls = np.flatnonzero(at_risk & ~case & ~censored)
            yield Comparison(int(outcome), np.flatnonzero(case), controls, weights)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Discrimination:
    auc: Estimate
    baseline_auc: Estimate
    lead: Estimate

    @classmethod
    def of(cls, values: np.ndarray, variances: np.ndarray) -> "Discrimination":
        margins = Z95 * np.sqrt(variances)
        lows, highs = np.maximum(values - margins, [0, 0, -1]), np.minimum(values + margins, 1)
        return cls(*(Estimate(*map(float, row)) for row in zip(values, lows, highs, strict=True)))


@dataclass(frozen=True)
class Calibration:
    predicted: float
    observed: float  # cases, with those that censoring hid
    variance: float

    @property
    def ratio(self) -> Estimate:
        value, spread = (
            self.predicted / self.observed,
            np.exp(Z95 * self.variance**0.5 / self.observed),
        )
        return Estimate(value, float(value / spread), float(value * spread))


@dataclass(frozen=True)
class Evaluation:
    at_risk: np.ndarray
    cases: np.ndarray
    calibration: list[Calibration]
    discrimination: dict[int, Discrimination]  # of the outcomes with enough cases
    mean_discrimination: Discrimination | None  # of the diseases among those
    total_calibration: Calibration  # of all diseases that are `wanted`


def evaluate(cohort: Cohort, score: Scorer, wanted: np.ndarray, min_cases: int) -> Evaluation:
    """Strata count by their cases, so an AUC is the mean placement of all its cases."""
    outcomes, people = len(wanted), len(cohort.age)
    comparable, case_weight = np.zeros(outcomes, int), np.zeros(outcomes)
    for stratum in cohort.strata():
        for c in stratum.comparisons():
            if len(c.controls):
                comparable[c.outcome] += len(c.cases)
                case_weight[c.outcome] += c.weights[c.cases].sum()
    is_disease = wanted & (np.arange(outcomes) < outcomes - 1)
    aucs = _Aucs(case_weight, wanted & (comparable >= min_cases), is_disease, people)

    at_risk, cases = np.zeros((2, outcomes), int)
    predicted, observed, variance = np.zeros((3, outcomes))
    predicted_each, observed_each = np.zeros((2, people))
    for stratum in cohort.strata():
        risks, baseline = (np.ascontiguousarray(matrix.T) for matrix in score(stratum.people))
        free = stratum.onsets > 0
        illness, risks = risks.sum(0), risks * free
        at_risk += free.sum(1)
        predicted += risks.sum(1, dtype=float)
        predicted_each[stratum.people] = is_disease.astype(risks.dtype) @ risks
        for c in stratum.comparisons(illness):
            weights = c.weights[c.cases]
            cases[c.outcome] += len(weights)
            observed[c.outcome] += weights.sum()
            variance[c.outcome] += weights @ weights
            observed_each[stratum.people[c.cases]] += weights * is_disease[c.outcome]
            aucs.add(stratum.people, c, risks[c.outcome], baseline[c.outcome])

    # One person's diagnoses come together, so the total's variance is taken over people.
    total, expected = observed_each.sum(), predicted_each.sum()
    surprise = observed_each - predicted_each * (total / expected if expected else 0)
    return Evaluation(
        at_risk,
        cases,
        [Calibration(*map(float, row)) for row in zip(predicted, observed, variance, strict=True)],
        *aucs.finish(),
        Calibration(float(expected), float(total), float(surprise @ surprise)),
    )


class _Aucs:
    """Gathers placements as triples: the model's, the baseline's, and their difference."""

    def __init__(
        self, case_weight: np.ndarray, judged: np.ndarray, is_disease: np.ndarray, people: int
    ) -> None:
        self.case_weight, self.judged, self.in_mean = case_weight, judged, judged & is_disease
        self.cases: dict[int, list[tuple[np.ndarray, ...]]] = {}
        self.control_variance = np.zeros((len(judged), 3))
        self.influence = np.zeros((3, people))  # of each person, on the sum of the AUCs

    def add(self, people: np.ndarray, c: Comparison, *scores: np.ndarray) -> None:
        if not (self.judged[c.outcome] and len(c.controls)):
            return
        weights, control_weights = c.weights[c.cases], c.weights[c.controls]
        placed = [placements(s[c.cases], weights, s[c.controls], control_weights) for s in scores]
        of_cases, of_controls = (np.stack([a, b, a - b]) for a, b in zip(*placed, strict=True))
        shares = weights / self.case_weight[c.outcome]
        self.cases.setdefault(c.outcome, []).append((people[c.cases], shares, of_cases))
        control_shares, n = control_weights / control_weights.sum(), len(c.controls)
        centred = of_controls - (of_controls @ control_shares)[:, None]
        influence = centred * (control_shares * shares.sum())
        self.control_variance[c.outcome] += (influence**2).sum(1) * n / max(n - 1, 1)
        if self.in_mean[c.outcome]:
            self.influence[:, people[c.controls]] += influence

    def finish(self) -> tuple[dict[int, Discrimination], Discrimination | None]:
        each, in_mean = {}, []
        for outcome, parts in sorted(self.cases.items()):
            people, shares, placed = (np.concatenate(p, -1) for p in zip(*parts, strict=True))
            scale = shares.sum()  # near 1: the first pass knew no risks, so had no bands
            shares, self.control_variance[outcome] = (
                shares / scale,
                self.control_variance[outcome] / scale**2,
            )
            values, m = placed @ shares, len(people)
            influence = (placed - values[:, None]) * shares
            variances = (influence**2).sum(1) * m / max(m - 1, 1) + self.control_variance[outcome]
            each[outcome] = Discrimination.of(values, variances)
            if self.in_mean[outcome]:
                self.influence[:, people] += influence
                in_mean.append(values)
        if not in_mean:
            return each, None
        variances = (self.influence**2).sum(1) / len(in_mean) ** 2
        return each, Discrimination.of(np.mean(in_mean, 0), variances)
