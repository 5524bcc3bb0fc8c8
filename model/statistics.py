"""Censoring weights, and the placements behind an AUC and its DeLong variance."""

import numpy as np


def censoring_weights(days: np.ndarray, censored: np.ndarray, band: np.ndarray) -> np.ndarray:
    """One over the chance of still being seen on one's last day; 0 for the censored.

    The chance is a Kaplan-Meier estimate within each band. An event on the day of a censoring
    comes first, so a band's cases weigh as much as its Aalen-Johansen incidence times its people.
    """
    if not censored.any():
        return np.ones(len(days))
    shape = band.max() + 1, days.max() + 1
    cell = band * shape[1] + days
    ending, lost = (
        np.bincount(c, minlength=shape[0] * shape[1]).reshape(shape) for c in (cell, cell[censored])
    )
    could_be_lost = ending.sum(1, keepdims=True) - ending.cumsum(1) + lost
    still_seen = np.cumprod(1 - lost / np.maximum(could_be_lost, 1), 1)
    return np.divide(1, still_seen[band, days - 1], out=np.zeros(len(days)), where=~censored)


def placements(
    cases: np.ndarray, case_weights: np.ndarray, controls: np.ndarray, control_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each case, the share of controls below it; for each control, of cases above it.

    Ties count half. The weighted mean of either is the AUC. Only the cases, being few, are sorted.
    """
    order = np.argsort(cases)
    ranked = cases[order]
    below, not_above = np.searchsorted(ranked, controls), np.searchsorted(ranked, controls, "right")
    case_share = np.append(0, case_weights[order].cumsum()) / case_weights.sum()
    passed = sum(np.bincount(at, control_weights, len(cases) + 1) for at in (below, not_above))
    of_cases = np.empty(len(cases))
    of_cases[order] = np.cumsum(passed)[:-1] / (2 * control_weights.sum())
    return of_cases, 1 - (case_share[below] + case_share[not_above]) / 2
