"""Estimates with 95% intervals, and comparing or pooling several. None of this needs torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Z95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @classmethod
    def normal(
        cls, value: float, variance: float, least: float = -math.inf, most: float = math.inf
    ) -> Estimate:
        margin = Z95 * math.sqrt(variance)
        return cls(
            float(value), float(max(value - margin, least)), float(min(value + margin, most))
        )

    @property
    def variance(self) -> float:
        """From the longer arm, since the other may have met a limit."""
        return (max(self.high - self.value, self.value - self.low) / Z95) ** 2

    def as_row(self, digits: int = 4) -> dict[str, float]:
        return {name: round(value, digits) for name, value in vars(self).items()}

    def log(self) -> Estimate:
        return Estimate(*map(math.log, vars(self).values()))

    def exp(self) -> Estimate:
        return Estimate(*map(math.exp, vars(self).values()))


@dataclass(frozen=True)
class Discrimination:
    auc: Estimate
    baseline_auc: Estimate
    lead: Estimate

    @classmethod
    def of(cls, values: np.ndarray, variances: np.ndarray) -> Discrimination:
        return cls(*map(Estimate.normal, values, variances, (0, 0, -1), (1, 1, 1), strict=True))


@dataclass(frozen=True)
class Calibration:
    predicted: float
    observed: float  # cases, with those that censoring hid
    variance: float

    @property
    def ratio(self) -> Estimate:
        log_ratio = math.log(max(self.predicted, 1e-12) / self.observed)
        return Estimate.normal(log_ratio, self.variance / self.observed**2).exp()


def chi_squared(estimates: Sequence[Estimate]) -> float:
    """Of their spread about their weighted mean. It has one degree of freedom less than they are."""
    values, weights = _values_and_weights(estimates)
    return float(weights @ (values - np.average(values, weights=weights)) ** 2)


def heterogeneity(estimates: Sequence[Estimate]) -> float:
    """I squared: the share of their spread that is beyond chance."""
    freedom = len(estimates) - 1
    return 1 - freedom / max(chi_squared(estimates), freedom)


def pooled(estimates: Sequence[Estimate]) -> Estimate:
    """With random effects, by DerSimonian and Laird."""
    values, weights = _values_and_weights(estimates)
    if len(estimates) > 1:
        excess = max(0, chi_squared(estimates) - (len(estimates) - 1))
        weights = 1 / (1 / weights + excess / (weights.sum() - weights @ weights / weights.sum()))
    return Estimate.normal(np.average(values, weights=weights), 1 / weights.sum())


def _values_and_weights(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    values, variances = np.array([(each.value, each.variance) for each in estimates]).T
    return values, 1 / np.maximum(variances, 1e-10)
