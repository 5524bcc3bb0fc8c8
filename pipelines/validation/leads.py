"""How the AUC changes with the gap before the window, and with the window's length."""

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

    def at(lead: str, age: np.ndarray, start: int, end: int) -> Row:
        found = judge.evaluate(Cohort.at(lives, age, start, end, reach))
        row = {"time": lead, "years": round(Duration.parse(lead).nominal_days / YEAR, 1)}
        # Past the bundle's longest horizon its scores rank people, but are not risks.
        unscaled = {"predicted_over_observed": None} if end > reach.horizon else {}
        return row | overview(found, found.diseases) | unscaled

    def within_reach(leads: tuple[str, ...]) -> list[tuple[str, int]]:
        days = ((lead, Duration.parse(lead).nominal_days) for lead in leads)
        return [pair for pair in days if pair[1] <= reach.horizon]

    return {
        "by_gap": [
            at(gap, opens - days, days, days + window.nominal_days)
            for gap, days in within_reach(GAPS)
        ],
        "by_horizon": [
            at(horizon, closes - days, 0, days) for horizon, days in within_reach(HORIZONS)
        ],
    }
