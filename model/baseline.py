"""Rates by age and sex alone: what a model must beat, and what it starts from."""

import numpy as np
import torch
from torch import Tensor, nn

from model.lives import YEAR, Lives

KNOT_YEARS = (0, 1, 5, *range(10, 111, 10))
OLDEST = KNOT_YEARS[-1]
SMOOTHING = 4.0  # the penalty on a change of slope, in log rate a decade
NEWTON_STEPS = 25


def age_sex_basis(ages: Tensor, sex: Tensor) -> Tensor:
    """[..., 2 * knots]: straight lines between knots, and their difference by sex."""
    knots = torch.tensor(KNOT_YEARS, dtype=ages.dtype, device=ages.device)
    years = (ages / YEAR).clamp(0, OLDEST)[..., None]
    rise = ((years - knots[:-1]) / knots.diff()).clamp(0, 1)
    ends = torch.ones_like(years)
    hats = -torch.cat([ends, rise, 0 * ends], -1).diff()
    return torch.cat([hats, hats * sex[..., None]], -1)


class Baseline(nn.Module):
    """A penalised Poisson spline for each outcome. Being smooth, it gives away no small count."""

    coefficients: Tensor

    def __init__(self, outcomes: int) -> None:
        super().__init__()
        self.register_buffer("coefficients", torch.zeros(2 * len(KNOT_YEARS), outcomes))

    def forward(self, ages: Tensor, sex: Tensor) -> Tensor:
        """Log rates a year."""
        return age_sex_basis(ages, sex) @ self.coefficients

    def fit(self, lives: Lives) -> None:
        cases, years = (torch.from_numpy(table).flatten(1) for table in cases_and_years(lives))
        sex, age = (
            torch.cartesian_prod(torch.arange(-1.0, 2), torch.arange(OLDEST) + 0.5).double().T
        )
        basis, penalty = age_sex_basis(age * YEAR, sex), _penalty()
        overall = ((cases.sum(1) + 0.5) / (years.sum(1) + 1)).log()
        start = overall[:, None] * (torch.arange(len(penalty)) < len(KNOT_YEARS))
        products, fitted = (basis[:, :, None] * basis[:, None]).flatten(1), start.clone()
        for _ in range(NEWTON_STEPS):
            expected = (fitted @ basis.T).exp() * years
            gradient = (cases - expected) @ basis - (fitted - start) @ penalty
            curvature = (expected @ products).unflatten(1, penalty.shape) + penalty
            step = torch.linalg.solve(curvature, gradient)
            fitted += step / step.abs().amax(1, keepdim=True).clamp(min=1)
        self.coefficients.copy_(fitted.T)


def cases_and_years(lives: Lives) -> tuple[np.ndarray, np.ndarray]:
    """[outcome, sex + 1, year of age]: first occurrences, and person-years at risk of them."""
    outcomes = len(lives.vocabulary.outcomes)
    span_sex, (start, end) = lives.sex[lives.exposure.person] + 1, lives.exposure.values.T
    followed = _years_by_age(span_sex, start, end, 3)

    row, span = lives.rows_by_span()
    wanted = (lives.tokens[row] < outcomes) & lives.is_first[row]
    span, (token, age) = span[wanted], lives.history.values[row[wanted]].T
    cell, start, end = token * 3 + span_sex[span], start[span], end[span]
    already_ill = _years_by_age(cell, np.clip(age, start, end), end, 3 * outcomes)
    is_case = (age > start) & (age <= end)
    year = np.minimum((age[is_case] - 0.5) // YEAR, OLDEST - 1).astype(int)
    cases = np.bincount(cell[is_case] * OLDEST + year, minlength=3 * outcomes * OLDEST)

    possible = ~lives.vocabulary.impossible.T[:, :, None]
    years = (followed - already_ill.reshape(outcomes, 3, OLDEST)).clip(min=0)
    return cases.reshape(years.shape) * possible.astype(float), years * possible


def _years_by_age(group: np.ndarray, start: np.ndarray, end: np.ndarray, groups: int) -> np.ndarray:
    """[group, year of age]: how much of the spans falls in each."""

    def lived_up_to(age: np.ndarray) -> np.ndarray:
        whole, part = np.divmod(np.minimum(age / YEAR, OLDEST - 1e-9), 1)
        cell, size = group * OLDEST + whole.astype(int), groups * OLDEST
        ending = np.bincount(cell, minlength=size).reshape(groups, OLDEST)
        passing = ending.sum(1, keepdims=True) - ending.cumsum(1)
        return passing + np.bincount(cell, part, size).reshape(groups, OLDEST)

    return lived_up_to(end) - lived_up_to(start)


def _penalty() -> Tensor:
    """Rates bend little after childhood, and the ratio of the sexes changes little."""
    identity = torch.eye(len(KNOT_YEARS), dtype=torch.float64)
    steps = identity.diff(dim=0)
    bends = steps.diff(dim=0)
    by_age = SMOOTHING * bends.T @ bends + 0.3 * steps.T @ steps + 1e-3 * identity
    by_sex = 10 * SMOOTHING * steps.T @ steps + 0.1 * identity
    return torch.block_diag(by_age, by_sex)
