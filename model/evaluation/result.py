"""A cohort's strata, summed up for any of them and any of the outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from model.evaluation.cohort import Cohort
from model.evaluation.curves import Curves
from model.evaluation.estimates import Calibration, Discrimination, Estimate
from model.evaluation.stratum import CLUSTERS, Stratum, score_stratum

# For some of a cohort's people: the model's risks and a rival's scores, each [person, outcome].
type Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
MEDIAN_DRAWS = 400


def evaluate(
    cohort: Cohort, score: Scorer, wanted: np.ndarray, min_cases: int, curves: Curves | None = None
) -> Evaluation:
    strata = [
        score_stratum(cohort.take(people), *score(people), curves) for people in cohort.strata()
    ]
    return Evaluation(strata, wanted, min_cases)


@dataclass(frozen=True)
class Evaluation:
    """Strata count by their cases, so an AUC is the mean placement of all its cases."""

    strata: list[Stratum]
    wanted: np.ndarray
    min_cases: int

    def by(self, label: Callable[[Stratum], str]) -> dict[str, Evaluation]:
        return {
            name: replace(
                self, strata=[stratum for stratum in self.strata if label(stratum) == name]
            )
            for name in dict.fromkeys(map(label, self.strata))
        }

    def total(self, name: str, *axes: int) -> np.ndarray:
        """A stratum's field, over the strata. `axes` are its sizes before the outcome's."""
        return sum((getattr(s, name) for s in self.strata), np.zeros((*axes, len(self.wanted))))

    @property
    def people(self) -> int:
        return sum(stratum.people for stratum in self.strata)

    @property
    def diseases(self) -> np.ndarray:
        return self.wanted & (np.arange(len(self.wanted)) < len(self.wanted) - 1)

    @cached_property
    def cases(self) -> np.ndarray:
        return self.total("cases").astype(int)

    @cached_property
    def at_risk(self) -> np.ndarray:
        return self.total("at_risk").astype(int)

    @cached_property
    def calibration(self) -> list[Calibration]:
        predicted, observed = (each.sum(0) for each in self._expectations)
        # Of a sum of weighted cases among so many people.
        variance = self.total("observed_variance") - observed**2 / np.maximum(self.at_risk, 1)
        rows = zip(predicted, observed, variance.clip(min=0), strict=True)
        return [Calibration(*map(float, row)) for row in rows]

    def total_calibration(self, outcomes: np.ndarray) -> Calibration:
        predicted, observed = (each @ outcomes for each in self._expectations)
        surprise = observed - predicted * observed.sum() / max(predicted.sum(), 1e-12)
        return Calibration(
            float(predicted.sum()), float(observed.sum()), float(surprise @ surprise)
        )

    @cached_property
    def judged(self) -> np.ndarray:
        """The outcomes with enough cases that have controls."""
        compared = np.bincount(self._each_case("outcome", int), minlength=len(self.wanted))
        return self.wanted & (compared >= self.min_cases)

    @cached_property
    def discrimination(self) -> dict[int, Discrimination]:
        values, variances, _ = self._aucs
        return {
            int(i): Discrimination.of(values[:, i], variances[:, i])
            for i in np.flatnonzero(self.judged)
        }

    def mean(self, outcomes: np.ndarray) -> Discrimination | None:
        """Of those that are judged."""
        if not (chosen := outcomes & self.judged).any():
            return None
        if chosen.sum() == 1:
            return self.discrimination[int(chosen.argmax())]
        values, _, influence = self._aucs
        return Discrimination.of(
            values[:, chosen].mean(1), (influence[..., chosen].mean(2) ** 2).sum(1)
        )

    def median(self, outcomes: np.ndarray) -> Estimate | None:
        """Its variance is that under random multiples of each cluster's influence."""
        if not (chosen := outcomes & self.judged).any():
            return None
        values, _, influence = (each[0][..., chosen] for each in self._aucs)
        draws = values + np.random.default_rng(0).normal(size=(MEDIAN_DRAWS, CLUSTERS)) @ influence
        return Estimate.normal(np.median(values), np.median(draws, 1).var(), 0, 1)

    @cached_property
    def _expectations(self) -> list[np.ndarray]:
        return [self.total(name, CLUSTERS) for name in ("predicted", "observed")]

    def _each_case(self, name: str, kind: type = float, *axes: int) -> np.ndarray:
        nobody: np.ndarray = np.zeros((*axes, 0), kind)
        return np.concatenate([nobody, *(getattr(s, f"case_{name}") for s in self.strata)], -1)

    @cached_property
    def _aucs(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Triples of values, variances and each cluster's influence."""
        outcome, cluster = (self._each_case(name, int) for name in ("outcome", "cluster"))
        weight, placed, size = (
            self._each_case("weight"),
            self._each_case("placements", float, 3),
            len(self.wanted),
        )

        def summed(index: np.ndarray, triples: np.ndarray, length: int) -> np.ndarray:
            return np.array([np.bincount(index, each, length) for each in triples])

        cases, total = (
            np.bincount(outcome, minlength=size),
            np.bincount(outcome, weight, size).clip(min=1),
        )
        values = summed(outcome, placed * weight, size) / total
        moved = (placed - values[:, outcome]) * weight
        of_cases = summed(outcome, moved**2, size) * cases / np.maximum(cases - 1, 1)
        influence = summed(cluster * size + outcome, moved, CLUSTERS * size).reshape(
            3, CLUSTERS, size
        )
        return (
            values,
            (of_cases + self.total("control_variance", 3)) / total**2,
            (influence + self.total("control_influence", 3, CLUSTERS)) / total,
        )
