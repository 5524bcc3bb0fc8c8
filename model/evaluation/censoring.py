"""Weights that make up for people lost to follow-up."""

import numpy as np
import torch
from torch import Tensor

from model.evaluation.cohort import Onsets


def censoring_weights(
    last_day: np.ndarray, lost: np.ndarray, band: np.ndarray, onsets: Onsets, outcomes: int
) -> tuple[Tensor, np.ndarray]:
    """Of the controls [outcome, person], 0 for all others; and of each onset that is a case.

    A weight is one over the chance of still being seen: a Kaplan-Meier estimate for each outcome
    and band. An event on the day of a loss comes first, so a band's cases weigh as much as its
    Aalen-Johansen incidence times its people.
    """
    loss_days, is_case = np.unique(last_day[lost]), onsets.day > 0
    shape = outcomes, band.max() + 1, len(loss_days) + 1
    cells = shape[1] * shape[2]
    own = band * shape[2] + np.searchsorted(loss_days, last_day)
    at_onset = band[onsets.person] * shape[2] + np.searchsorted(loss_days, onsets.day)

    def everyone_but_onsets(counted: np.ndarray) -> Tensor:
        """Whoever has an onset leaves that outcome's count on another day, or was never in it."""
        table = np.tile(np.bincount(own, counted, cells).astype(np.float32), (outcomes, 1))
        np.subtract.at(
            table.ravel(), onsets.outcome * cells + own[onsets.person], counted[onsets.person]
        )
        return torch.from_numpy(table)

    ending, losses = (everyone_but_onsets(c.astype(np.float32)) for c in (np.ones(len(lost)), lost))
    np.add.at(ending.numpy(), (onsets.outcome[is_case], at_onset[is_case]), np.float32(1))
    ending, losses = ending.view(shape), losses.view(shape)
    staying = ending.sum(2, keepdim=True) - ending.cumsum(2)
    weights = (1 + losses / staying.clamp_(min=1)).cumprod(2).roll(1, 2)
    weights[:, :, 0] = 1
    weights = weights.flatten(1)
    controls = weights.gather(1, torch.from_numpy(own).expand(outcomes, -1)) * torch.from_numpy(
        ~lost
    )
    controls[onsets.outcome, onsets.person] = 0
    return controls, weights.numpy()[onsets.outcome[is_case], at_onset[is_case]].astype(float)
