"""The likelihood of lives: log rates at events, less the integral of the rates still at risk.

It is taken twice over. At no lead, each day is predicted from the state before that day. At a
random lead, each day is predicted from the state that long before it, which teaches the horizon.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.hazards.starting_values import has_company
from model.lives import NEVER, YEAR, Lives

if TYPE_CHECKING:
    from model.hazards.network import HazardNetwork

POINTS_PER_INTERVAL = 2
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Moments:
    """When rates are asked for. `row` is the last token known `lead` days before `age`."""

    row: np.ndarray
    age: np.ndarray
    lead: np.ndarray


def negative_log_likelihood(
    network: HazardNetwork, lives: Lives, draws: np.ndarray, horizon: int
) -> tuple[Tensor, Tensor]:
    """Of the rates, averaged over the two leads; and of which diagnoses share a day.

    Both are summed over the lives. `draws` has two uniform numbers for each.
    """
    row, span = (np.tile(index, 2) for index in lives.rows_by_span())
    person, onsets, repeats = lives.history.person[row], lives.onsets(), lives.vocabulary.repeats
    is_second = np.arange(len(row)) >= len(row) // 2
    # Cubing favours short leads, where rates change fastest.
    lead = (horizon * draws[person, 0] ** 3).astype(int) * is_second
    first, last = lives.exposure.values[span].T
    first, age, token = first + lead, lives.ages[row], lives.tokens[row]

    case = np.flatnonzero((age > first) & (age <= last) & (token < network.outcomes))
    onset = onsets[person[case], token[case]]
    # A repeat counts only where the state knows of the disease: else the question is the onset.
    is_repeat = onset < age[case] - lead[case]
    counts = (onset >= 0) & (is_repeat | (onset == age[case]))
    case, is_repeat = case[counts], is_repeat[counts]
    known_row = lives.row_at(person[case], age[case] - lead[case] - 1)

    next_age = np.append(lives.ages[1:], NEVER)
    next_age[lives.history.starts[1:] - 1] = NEVER
    start, end = np.maximum(first, age + lead), np.minimum(last, next_age[row] + lead)
    piece = np.repeat(np.flatnonzero(end > start), POINTS_PER_INTERVAL)
    stratum = np.arange(len(piece)) % POINTS_PER_INTERVAL
    jitter = (
        draws[person[piece], 1] + GOLDEN * (start[piece] + is_second[piece] + 2 * stratum)
    ) % 1
    # Stratified, and squared so that points crowd where rates are steep: just after a token.
    place, length = (stratum + jitter) / POINTS_PER_INTERVAL, (end - start)[piece]
    point = start[piece] + length * place**2
    years = 2 * place * length / POINTS_PER_INTERVAL / YEAR

    moments = Moments(
        np.append(known_row, row[piece]),
        np.append(age[case] - 0.5, point),
        np.append(lead[case], lead[piece]),
    )
    log_rates, company = network.at(lives, network.read(lives), moments)
    at_cases, at_points = log_rates.split([len(case), len(piece)])
    outcome = network.tensor(token[case], torch.long)
    events = at_cases.gather(1, outcome[:, None]).sum()
    own_onsets = network.tensor(onsets, torch.int32)[network.tensor(person[piece], torch.long)]
    at_risk = (own_onsets > network.tensor(point, torch.int32)[:, None]).float()
    if repeats:
        had = (own_onsets >= 0) & (own_onsets <= network.tensor(age[piece], torch.int32)[:, None])
        at_risk = at_risk + had * network.again.exp()
        events = events + network.again[outcome] @ network.tensor(is_repeat)
    integral = network.tensor(years) @ (at_points.exp() * at_risk).sum(1)

    same_day = functional.binary_cross_entropy_with_logits(
        company[: len(case)],
        network.tensor(has_company(lives)[row[case]]),
        network.tensor(~is_second[case] & (token[case] < network.outcomes - 1)),
        reduction="sum",
    )
    return (integral - events) / 2, same_day
