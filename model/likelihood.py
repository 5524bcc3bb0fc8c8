"""The likelihood of lives: log rates at events, less the integral of the rates still at risk.

It is taken twice over. At no lead, each day is predicted from the state before that day. At a
random lead, each day is predicted from the state that long before it, which teaches the horizon.
"""

import numpy as np
import torch
from torch import Tensor

from model.lives import NEVER, YEAR, Lives, ranges
from model.network import Moments, Network

POINTS_PER_INTERVAL = 2


def negative_log_likelihood(
    network: Network, lives: Lives, horizon: int, rng: np.random.Generator
) -> Tensor:
    """Summed over the lives, and averaged over the two leads."""
    span_start, span_end = np.tile(lives.exposure.values, (2, 1)).T
    owner, spans = np.tile(lives.exposure.person, 2), len(lives.exposure.person)
    # Cubing favours short leads, where rates change fastest.
    lead = np.append(np.zeros(spans, int), (horizon * rng.random(spans) ** 3).astype(int))
    row, span = ranges(lives.history.starts[owner], lives.history.counts[owner])
    person, lead, onsets = owner[span], lead[span], lives.onsets()
    first, last, age = span_start[span] + lead, span_end[span], lives.ages[row]

    is_case = (age > first) & (age <= last) & (lives.tokens[row] < network.outcomes)
    is_case[is_case] = onsets[person[is_case], lives.tokens[row[is_case]]] >= 0
    case = np.flatnonzero(is_case)
    known_row = lives.row_at(person[case], age[case] - lead[case] - 1)

    next_age = np.append(lives.ages[1:], NEVER)
    next_age[lives.history.starts[1:] - 1] = NEVER
    start, end = np.maximum(first, age + lead), np.minimum(last, next_age[row] + lead)
    piece = np.repeat(np.flatnonzero(end > start), POINTS_PER_INTERVAL)
    # Stratified, and squared so that points crowd where rates are steep: just after a token.
    place = (
        np.arange(len(piece)) % POINTS_PER_INTERVAL + rng.random(len(piece))
    ) / POINTS_PER_INTERVAL
    length = (end - start)[piece]
    point = start[piece] + length * place**2
    years = 2 * place * length / POINTS_PER_INTERVAL / YEAR

    at = Moments(
        np.append(known_row, row[piece]),
        np.append(age[case] - 0.5, point),
        np.append(lead[case], lead[piece]),
    )
    at_cases, at_points = network.log_rates(lives, network.read(lives), at).split(
        [len(case), len(piece)]
    )
    at_risk = network.tensor(onsets[person[piece]] > point[:, None])
    events = at_cases.gather(1, network.tensor(lives.tokens[row[case], None], torch.long)).sum()
    return (network.tensor(years) @ (at_points.exp() * at_risk).sum(1) - events) / 2
