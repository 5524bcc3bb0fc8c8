"""What needs all ages and both sexes at once, from the weights of cases and controls by risk."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from model.evaluation.estimates import Z95, Estimate

# A bin is a risk's leading 16 bits, so it is under 0.8% wide. The lowest holds all under 2^-24.
FIRST_BIN, BINS = (127 - 24) << 7, 24 << 7
EDGES = (
    (np.arange(FIRST_BIN, FIRST_BIN + BINS + 1, dtype=np.int32) << 16)
    .view(np.float32)
    .astype(float)
)
RISKS = (EDGES[1:] + EDGES[:-1]) / 2
NEWTON_STEPS = 30


class Curves:
    def __init__(self, outcomes: int) -> None:
        self._tables = np.zeros((4, outcomes, BINS))  # as the fields of a `Curve`

    def add(
        self,
        outcome: np.ndarray,
        cases: np.ndarray,
        weights: np.ndarray,
        risks: Tensor,
        controls: Tensor,
    ) -> None:
        cell = outcome, _bins(torch.from_numpy(cases)).numpy()
        bins, tables = _bins(risks), iter(self._tables)
        for of_cases, of_controls in [(weights, controls), (weights**2, controls**2)]:
            np.add.at(next(tables), cell, of_cases)
            next(tables)[:] += (
                torch.zeros(len(risks), BINS).scatter_add_(1, bins, of_controls).numpy()
            )

    def of(self, outcomes: int | np.ndarray) -> Curve:
        """Of one outcome, or of several pooled."""
        tables = self._tables[:, outcomes].reshape(4, -1, BINS).sum(1)
        used = tables.any(0)
        return Curve(RISKS[used], *tables[:, used])


@dataclass(frozen=True)
class Curve:
    """In order of risk."""

    risk: np.ndarray
    cases: np.ndarray
    controls: np.ndarray
    case_squares: np.ndarray  # of their weights
    control_squares: np.ndarray

    @property
    def auc(self) -> float:
        below = self.controls.cumsum() - self.controls / 2
        return float(self.cases @ below / (self.cases.sum() * self.controls.sum()))

    @property
    def average_precision(self) -> float:
        cases, everyone = (_from_each_up(n) for n in (self.cases, self.cases + self.controls))
        return float(self.cases @ (cases / everyone) / cases[0])

    @property
    def slope(self) -> Estimate | None:
        """Of the outcome's log odds on the risk's, with a sandwich variance. None if it has no end."""
        everyone, odds = self.cases + self.controls, np.log(self.risk / (1 - self.risk))
        design = np.stack([np.ones_like(odds), odds - np.average(odds, weights=everyone)])
        fitted = np.array([np.log(self.cases.sum() / self.controls.sum()), 0])
        for _ in range(NEWTON_STEPS):
            chance = 1 / (1 + np.exp(-fitted @ design))
            inverse = np.linalg.pinv(design * everyone * chance * (1 - chance) @ design.T)
            step = inverse @ design @ (self.cases - everyone * chance)
            fitted += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-6 and len(odds) > 1:
                spread = self.case_squares * (1 - chance) ** 2 + self.control_squares * chance**2
                variance = (inverse @ (design * spread @ design.T) @ inverse)[1, 1]
                margin = Z95 * float(variance) ** 0.5
                return Estimate(*(float(fitted[1]) + side * margin for side in (0, -1, 1)))
        return None

    def calibration(self, groups: int) -> list[tuple[float, float, float]]:
        """The people, mean risk and cases of groups that expect equally many cases."""
        everyone = self.cases + self.controls
        expected = everyone * self.risk
        group = (groups * (expected.cumsum() - expected / 2) / expected.sum()).astype(int)
        sums = zip(
            *(np.bincount(group, each) for each in (everyone, expected, self.cases)), strict=True
        )
        return [(people, risks / people, cases) for people, risks, cases in sums if people]

    def flagged(self, threshold: float) -> tuple[float, float]:
        """The cases and the controls whose risk is at least that."""
        above = self.risk >= threshold
        return float(self.cases[above].sum()), float(self.controls[above].sum())


def net_benefit(cases: float, controls: float, people: float, threshold: float) -> float:
    return (cases - controls * threshold / (1 - threshold)) / people


def _from_each_up(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum()[::-1]


def _bins(risks: Tensor) -> Tensor:
    return (risks.view(torch.int32) >> 16).sub_(FIRST_BIN).clamp_(0, BINS - 1).long()
