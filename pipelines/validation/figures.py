"""Figures as they may leave a site."""

import numpy as np

from etl.summary import Row
from model.evaluation.curves import Curve, net_benefit
from model.evaluation.estimates import Discrimination, Estimate
from model.evaluation.result import Evaluation
from pipelines.disclosure import SMALLEST_COUNT, is_small, rounded

WITHHELD = {"cases": None, "predicted_over_observed": None}
CASES_PER_POINT, MOST_POINTS, FEWEST_POINTS = 30, 10, 3
THRESHOLDS = 25


def plain(estimate: Estimate | None) -> Row | None:
    return estimate.as_row() if estimate else None


def aucs(found: Discrimination | None) -> Row:
    return {name: found and plain(getattr(found, name)) for name in ("auc", "baseline_auc", "lead")}


def overall_ratio(evaluation: Evaluation) -> Row | None:
    """Of all diseases. The hidden ones are left out where their sum would tell something of one."""
    hidden = evaluation.diseases & np.array([*map(is_small, evaluation.cases)])
    above_fewest = (evaluation.cases[hidden] - 1).sum()
    below_most = (SMALLEST_COUNT - 1 - evaluation.cases[hidden]).sum()
    could_be_any = min(above_fewest, below_most) >= SMALLEST_COUNT - 2
    return _ratio(evaluation, evaluation.diseases & (could_be_any | ~hidden))


def overview(evaluation: Evaluation, outcomes: np.ndarray, whole: Evaluation | None = None) -> Row:
    """Of the outcomes that are judged, here or in the `whole` that this is part of. So none is hidden."""
    people, outcomes = rounded(evaluation.people), outcomes & (whole or evaluation).judged
    return {
        "people": people,
        "cases": rounded(evaluation.cases @ outcomes) if people and outcomes.any() else None,
        "diseases": int((evaluation.judged & outcomes).sum()),
        **aucs(evaluation.mean(outcomes)),
        "predicted_over_observed": _ratio(evaluation, outcomes),
    }


def _ratio(evaluation: Evaluation, outcomes: np.ndarray) -> Row | None:
    enough = evaluation.cases @ outcomes >= evaluation.min_cases
    return plain(evaluation.total_calibration(outcomes).ratio) if enough else None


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
