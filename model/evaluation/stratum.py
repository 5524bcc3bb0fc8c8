"""One pass over a stratum's risks, which leaves only sums and its cases."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.evaluation.censoring import censoring_weights
from model.evaluation.cohort import Cohort
from model.evaluation.curves import Curves
from model.evaluation.placements import placements
from model.lives import NEVER, YEAR

MOST_BANDS, PEOPLE_PER_BAND = 5, 100
# One person's diagnoses come together, so the variance of any sum over outcomes is taken over
# clusters of people. They are few enough to keep a figure for each outcome in each.
CLUSTERS = 256


@dataclass(frozen=True)
class Stratum:
    """The last axis is the outcome. Pairs are model and rival; triples add their difference."""

    sex: int
    age: int  # of one of its people, in years
    people: int
    at_risk: np.ndarray
    had: np.ndarray
    cases: np.ndarray
    observed: np.ndarray  # [cluster, outcome]: cases, with those that censoring hid
    observed_variance: np.ndarray
    predicted: np.ndarray  # [cluster, outcome]
    rival_predicted: np.ndarray
    squared_errors: np.ndarray  # a pair
    # Each case that has controls, and triples of what the controls add to an AUC's variance.
    case_outcome: np.ndarray
    case_cluster: np.ndarray
    case_weight: np.ndarray
    case_placements: np.ndarray
    control_variance: np.ndarray
    control_influence: np.ndarray  # [3, cluster, outcome]


def score_stratum(
    cohort: Cohort, risks: np.ndarray, rival: np.ndarray, curves: Curves | None
) -> Stratum:
    """Scores are [person, outcome]."""
    pair = [torch.from_numpy(scores).float().T.contiguous() for scores in (risks, rival)]
    onsets, (outcomes, people), sex = cohort.onsets(), pair[0].shape, int(cohort.history.sex[0])
    length, seen = cohort.end - cohort.start, cohort.followed - cohort.start
    last_day, dies = np.where(seen < length, seen, NEVER), onsets.outcome == outcomes - 1
    lost = last_day < NEVER
    last_day[onsets.person[dies]], lost[onsets.person[dies]] = onsets.day[dies], False

    # The well drop out more than the ill, so weights are found within bands of predicted illness.
    illness, bands = pair[0].sum(0).numpy(), max(1, min(MOST_BANDS, people // PEOPLE_PER_BAND))
    band = np.searchsorted(np.quantile(illness, np.arange(1, bands) / bands), illness)
    controls, weight = censoring_weights(last_day, lost, band, onsets, outcomes)
    is_case, possible = onsets.day > 0, cohort.possible(sex)
    case, before = ((onsets.outcome[rows], onsets.person[rows]) for rows in (is_case, ~is_case))
    for matrix in (controls, *pair):
        matrix[~possible], matrix[before] = 0, 0
    of_cases = [scores.numpy()[case] for scores in pair]
    if curves:
        curves.add(case[0], of_cases[0], weight, pair[0], controls)

    def by_outcome(values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(case[0], values, outcomes)

    had, cluster = np.bincount(before[0], minlength=outcomes), case[1] % CLUSTERS
    squared_errors = [
        torch.linalg.vecdot(controls * scores, scores).numpy() + by_outcome(weight * (1 - own) ** 2)
        for scores, own in zip(pair, of_cases, strict=True)
    ]
    compared = (controls.sum(1).numpy() > 0)[case[0]]
    observed = np.bincount(cluster * outcomes + case[0], weight, CLUSTERS * outcomes)
    return Stratum(
        sex,
        int(cohort.age[0] // YEAR),
        people,
        (people - had) * possible,
        had,
        by_outcome(),
        observed.reshape(CLUSTERS, outcomes).astype(np.float32),
        by_outcome(weight**2),
        _by_cluster(pair[0]).numpy(),
        pair[1].sum(1).numpy(),
        np.array(squared_errors),
        case[0][compared],
        cluster[compared],
        weight[compared],
        *_rank(case[0][compared], case[1][compared], weight[compared], pair, controls),
    )


def _rank(
    outcome: np.ndarray,
    person: np.ndarray,
    weight: np.ndarray,
    pair: list[Tensor],
    controls: Tensor,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    variance = np.zeros((3, len(controls)))
    influence = np.zeros((3, CLUSTERS, len(controls)), np.float32)
    present, row = np.unique(outcome, return_inverse=True)
    weights, case_weight = controls[present], np.bincount(row, weight)
    shares = weights * (torch.from_numpy(case_weight).float() / weights.sum(1))[:, None]
    placed, moved = [], []
    for scores in pair:
        of_cases, of_controls = placements(
            row, scores.numpy()[outcome, person], weight, scores[present], weights
        )
        auc = torch.from_numpy(np.bincount(row, weight * of_cases) / case_weight).float()
        placed.append(of_cases)
        moved.append(of_controls.sub_(auc[:, None]).mul_(shares))
    n = weights.sign().sum(1)
    for which, each in enumerate([*moved, moved[0] - moved[1]]):
        variance[which, present] = (
            torch.linalg.vector_norm(each, dim=1) ** 2 * n / (n - 1).clamp(min=1)
        )
        influence[which][:, present] = _by_cluster(each)
    return np.array([*placed, placed[0] - placed[1]]), variance, influence


def _by_cluster(matrix: Tensor) -> Tensor:
    whole = matrix.shape[1] // CLUSTERS
    rest = functional.pad(
        matrix[:, whole * CLUSTERS :], (0, (whole + 1) * CLUSTERS - matrix.shape[1])
    )
    return (matrix[:, : whole * CLUSTERS].unflatten(1, (whole, CLUSTERS)).sum(1) + rest).T
