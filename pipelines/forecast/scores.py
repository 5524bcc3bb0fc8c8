"""A forecast's error and correlation. Intervals come from drawing people, whose visits are alike."""

import numpy as np

from etl.summary import Row
from model.evaluation.estimates import Estimate
from pipelines.disclosure import SMALLEST_COUNT, rounded

DRAWS = 1000


def score(forecast: np.ndarray, observed: np.ndarray, last: np.ndarray) -> Row:
    """All are [person, visit]; `observed` is NaN where there is nothing to forecast."""
    known = np.isfinite(observed)
    x, y, carried = (
        np.where(known, table, 0).astype(float) for table in (forecast, observed, last)
    )
    terms = [known, abs(x - y), abs(carried - y), x, y, x * x, y * y, x * y]
    sums = np.stack(terms, 2).sum(1)[known.any(1)]
    figures: Row = {
        "people": rounded(len(sums)),
        "mae": None,
        "r": None,
        "mae_over_carry_forward": None,
    }
    if len(sums) < SMALLEST_COUNT:
        return figures
    drawn = np.random.default_rng(0).multinomial(
        len(sums), np.full(len(sums), 1 / len(sums)), DRAWS
    )
    n, error, carried_error, x, y, xx, yy, xy = np.vstack([sums.sum(0), drawn @ sums]).T
    with np.errstate(divide="ignore", invalid="ignore"):
        r = (n * xy - x * y) / np.sqrt((n * xx - x * x) * (n * yy - y * y))
        found = {"mae": error / n, "r": r, "mae_over_carry_forward": error / carried_error}
    return figures | {
        name: Estimate(*map(float, [values[0], *np.quantile(values[1:], [0.025, 0.975])])).as_row()
        for name, values in found.items()
        if np.isfinite(values).all()
    }
