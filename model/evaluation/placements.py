"""The placements behind an AUC and its DeLong variance, for many outcomes at once."""

import numpy as np
import torch
from torch import Tensor


def placements(
    row: np.ndarray,
    cases: np.ndarray,
    weights: np.ndarray,
    controls: Tensor,
    control_weights: Tensor,
) -> tuple[np.ndarray, Tensor]:
    """For each case, the share of its row's controls below it; for each control, of cases above.

    Ties count half. The weighted mean of either is the AUC. Only the cases, being few, are sorted.
    """
    order, counts = np.lexsort((cases, row)), np.bincount(row, minlength=len(controls))
    slot = row[order], np.arange(len(row)) - (counts.cumsum() - counts)[row[order]]
    most = int(counts.max(initial=0))
    ranked = torch.full((len(controls), most + 1), torch.inf, dtype=controls.dtype)
    share = torch.zeros(len(controls), ranked.shape[1] + 1)
    ranked.numpy()[slot], share[:, 1:].numpy()[slot] = cases[order], weights[order]
    share = share.cumsum(1) / share.sum(1, keepdim=True)  # of the cases in earlier slots

    # A control's place is 2j below the case in slot j, and 2j + 1 level with it.
    below = torch.searchsorted(ranked, controls)
    is_level = ranked.gather(1, below) == controls
    place = below.mul_(2).add_(is_level)
    at_place = torch.zeros(len(controls), 2 * ranked.shape[1]).scatter_add_(
        1, place, control_weights
    )
    passed = at_place.double().cumsum(1).numpy()
    first = torch.searchsorted(ranked, ranked).numpy()[slot]
    of_cases = np.empty(len(row))
    of_cases[order] = (passed[slot[0], 2 * first] + passed[slot[0], 2 * first + 1]) / 2
    past_level = share.gather(1, torch.searchsorted(ranked, ranked, right=True))
    above = 1 - torch.stack([share[:, :-1], (share[:, :-1] + past_level) / 2], 2).flatten(1)
    return of_cases / passed[row, -1], above.gather(1, place)
