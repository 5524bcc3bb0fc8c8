"""How the AUC changes with the gap before the window, and with the window's length."""

from dataclasses import replace

import numpy as np

from etl.duration import Duration
from etl.summary import Row
from model.bundle import Reach
from model.evaluation.cohort import Cohort
from model.lives import YEAR, Lives
from pipelines.validation.figures import overview
from pipelines.validation.judging import Judge

GAPS = ("0d", "1y", "2y", "5y", "10y")
HORIZONS = ("6m", "1y", "2y", "5y", "10y")


def by_gap_and_horizon(
    judge: Judge,
    lives: Lives,
    opens: np.ndarray,
    closes: np.ndarray,
    window: Duration,
    reach: Reach,
) -> Row:
    """Every window ends with the site's own. It is the history that is cut earlier."""
    # Each one's name, the ages at which history ends, and the days until the window opens and closes.
    cuts = {
        "by_gap": [(g, opens - d, d, d + window.nominal_days) for g, d in _within(reach, GAPS)],
        "by_horizon": [(h, closes - d, 0, d) for h, d in _within(reach, HORIZONS)],
    }
    ages = np.array([age for each in cuts.values() for _, age, _, _ in each])
    judge = replace(judge, outlook=judge.network.looking_back(lives, ages))

    def at(lead: str, age: np.ndarray, start: int, end: int) -> Row:
        found = judge.evaluate(Cohort.at(lives, age, start, end, reach))
        row = {"time": lead, "years": round(Duration.parse(lead).nominal_days / YEAR, 1)}
        # Past the bundle's longest horizon its scores rank people, but are not risks.
        unscaled = {"predicted_over_observed": None} if end > reach.horizon else {}
        return row | overview(found, found.diseases) | unscaled

    return {name: [at(*cut) for cut in each] for name, each in cuts.items()}


def _within(reach: Reach, leads: tuple[str, ...]) -> list[tuple[str, int]]:
    days = ((lead, Duration.parse(lead).nominal_days) for lead in leads)
    return [pair for pair in days if pair[1] <= reach.horizon]
