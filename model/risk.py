"""Risks within a horizon, from rates, with death competing."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from model.bundle import LONGEST_HORIZON
from model.lives import YEAR, Lives
from model.network import Foresight, Network

# Rates are held constant between these leads, in days, so a risk never falls with its horizon.
STEPS = (
    *(0, 7, 30, 91, 183, 274, 365, 548, 731),
    *(round(n * YEAR) for n in range(3, 10)),
    LONGEST_HORIZON,
    2 * LONGEST_HORIZON,  # reached only to rank people after the longest gap
)
PEOPLE_PER_BATCH = 1024
LEAST_LOG_RATE = -60


@torch.no_grad()
def model_risks(
    network: Network,
    lives: Lives,
    age: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    groups: np.ndarray | None = None,
    outlook: Foresight | None = None,
) -> np.ndarray:
    """[person, outcome]: the risk between `start` and `end` days after `age`.

    `lives` end at `age`. The risk is that of someone alive and free of the outcome at `start`.
    With `groups` [group, outcome], of which the last is death, it is that of each one's first.
    """
    log_rates = (outlook or network.outlook)(lives, age).log_rates
    return _accumulate(network, lives, log_rates, start, end, groups)


@torch.no_grad()
def blended_risks(
    network: Network,
    lives: Lives,
    age: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    blends: np.ndarray,
    shifts: np.ndarray | float = 0,
) -> np.ndarray:
    """[person, blend]: the same of log rates that are `blends` [blend, outcome] of the outcomes'."""
    log_rates, weights = network.outlook(lives, age).log_rates, network.tensor(blends.T)

    def blended(lead: float) -> Tensor:
        own = log_rates(lead).clamp(min=LEAST_LOG_RATE)
        return torch.cat([own @ weights + network.tensor(np.array(shifts)), own[:, -1:]], 1)

    return _accumulate(network, lives, blended, start, end, None)[:, :-1]


@torch.no_grad()
def baseline_risks(
    network: Network,
    lives: Lives,
    age: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """The same from age and sex alone."""
    ages, sex = network.tensor(age), network.tensor(lives.sex)
    return _accumulate(
        network, lives, lambda lead: network.baseline(ages + lead, sex), start, end, groups
    )


def in_batches(
    risks: Callable[..., np.ndarray],
    network: Network,
    lives: Lives,
    *when: np.ndarray,
    out: np.ndarray,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Fills `out` [person, outcome] with either of the above."""
    for rows, batch in lives.batches(PEOPLE_PER_BATCH):
        out[rows[0] : rows[-1] + 1] = risks(network, batch, *(days[rows] for days in when), groups)
    return out


def _accumulate(
    network: Network,
    lives: Lives,
    log_rates: Callable[[float], Tensor],
    first: np.ndarray,
    last: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    start, end = network.tensor(first), network.tensor(last)
    risk, waiting = torch.zeros((), device=start.device), torch.ones((), device=start.device)
    for low, high in pairwise(STEPS):
        years = (end.clamp(max=high) - start.clamp(min=low)).clamp(min=0)[:, None] / YEAR
        if years.any():
            middle = min((low + high) / 2, LONGEST_HORIZON)
            rates = log_rates(middle).clamp(LEAST_LOG_RATE, 20).exp_()
            if groups is not None:
                possible = network.tensor(~lives.vocabulary.impossible[lives.sex + 1])
                rates = rates * possible @ network.tensor(groups.T)
            leaving = rates + rates[:, -1:]
            leaving[:, -1] = rates[:, -1]  # death does not compete with itself
            change = (leaving * -years).expm1_().mul_(waiting)  # in the share who still wait
            risk = torch.addcmul(risk, change, rates.div_(leaving), value=-1)
            waiting = change.add_(waiting)
    return risk.clamp(max=1).cpu().numpy()
