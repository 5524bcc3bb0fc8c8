"""Figures as they may leave a site."""

from dataclasses import replace

import numpy as np

from etl.summary import Row
from model.evaluation.curves import Curve, net_benefit
from model.evaluation.estimates import Discrimination, Estimate
from model.evaluation.result import Evaluation
from pipelines.disclosure import is_small, rounded

CASES_PER_POINT, MOST_POINTS, FEWEST_POINTS = 30, 10, 3
THRESHOLDS = 25
STAND_IN = 2  # in a total, for any disease's 1 to 4 cases


def plain(estimate: Estimate | None) -> Row | None:
    return estimate.as_row() if estimate else None


def aucs(found: Discrimination | None) -> Row:
    return {name: found and plain(getattr(found, name)) for name in ("auc", "baseline_auc", "lead")}


def total_ratio(evaluation: Evaluation, outcomes: np.ndarray) -> Row | None:
    observed = (
        _masked(evaluation, np.array([each.observed for each in evaluation.calibration])) @ outcomes
    )
    if observed < evaluation.min_cases:
        return None
    return plain(replace(evaluation.total_calibration(outcomes), observed=float(observed)).ratio)


def overview(evaluation: Evaluation, outcomes: np.ndarray) -> Row:
    people = rounded(evaluation.people)
    return {
        "people": people,
        "cases": people and rounded(_masked(evaluation, evaluation.cases) @ outcomes),
        "diseases": int((evaluation.judged & outcomes).sum()),
        **aucs(evaluation.mean(outcomes)),
        "predicted_over_observed": total_ratio(evaluation, outcomes),
    }


def _masked(evaluation: Evaluation, counts: np.ndarray) -> np.ndarray:
    """Rounding a total is not enough: at its edge, subtraction still gives the hidden part."""
    return np.where([*map(is_small, evaluation.cases)], STAND_IN, counts)


def calibration_points(curve: Curve) -> list[Row]:
    groups = min(MOST_POINTS, int(curve.cases.sum() // CASES_PER_POINT))
    if groups < FEWEST_POINTS:
        return []
    counted = (
        (rounded(people), risk, rounded(cases)) for people, risk, cases in curve.calibration(groups)
    )
    return [
        {"predicted": float(f"{risk:.3g}"), "observed": float(f"{cases / people:.3g}")}
        for people, risk, cases in counted
        if people and cases
    ]


def decision_points(curve: Curve) -> list[Row]:
    """Net benefit for 1,000 people, from a quarter of the incidence to eight times it."""
    cases, controls = (rounded(count) or 0 for count in curve.flagged(0))
    if cases < CASES_PER_POINT * FEWEST_POINTS:
        return []
    people, points = cases + controls, []
    for threshold in np.geomspace(0.25, 8, THRESHOLDS) * cases / people:
        if threshold < 0.9:
            flagged = [rounded(count) or 0 for count in curve.flagged(threshold)]
            for whom, counts in {
                "flagged by the model": flagged,
                "everyone": (cases, controls),
            }.items():
                benefit = 1000 * net_benefit(counts[0], counts[1], people, threshold)
                points.append(
                    {
                        "threshold": float(f"{threshold:.3g}"),
                        "act on": whom,
                        "benefit": round(benefit, 2),
                    }
                )
    return points
