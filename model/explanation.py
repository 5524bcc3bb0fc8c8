"""Shapley values of a history's tokens for its log risks.

A token that is left out is deleted. So the reference is a person of the same sex and age with no
history, and the values add up to the log of the risk over that person's.
"""

import numpy as np

from model.lives import Lives, Ragged, ranges
from model.network import Network
from model.risk import PEOPLE_PER_BATCH, model_risks

LEAST_RISK = 1e-12


def shapley_values(
    network: Network, lives: Lives, age: np.ndarray, days: int, pairs: int, rng: np.random.Generator
) -> np.ndarray:
    """[history row, outcome], from `pairs` of opposite random orders. A sex's row is 0."""
    history, counts = lives.history, lives.history.counts
    values = np.zeros((len(lives.tokens), network.outcomes), np.float32)
    # A variant for each row: a life with the first so many tokens of the order.
    size, owner = ranges(0 * counts, counts)
    row, variant = ranges(history.starts[owner], counts[owner])
    for _ in range(pairs):
        luck = rng.random(len(size))
        for keys in (luck, 1 - luck):
            order = np.lexsort((keys, size > 0, owner))
            rank = size[np.argsort(order)]
            kept = rank[row] <= size[variant]
            partial = Ragged(variant[kept], history.values[row[kept]], len(size))
            variants = Lives(lives.vocabulary, owner, partial, lives.exposure.take(owner))
            gains = np.diff(_log_risks(network, variants, age[owner], days), axis=0, prepend=0)
            values[order] += gains * (size > 0)[:, None]
    return values / (2 * pairs)


def _log_risks(network: Network, lives: Lives, age: np.ndarray, days: int) -> np.ndarray:
    risks = [
        model_risks(network, batch, age[people], 0 * people, 0 * people + days)
        for people, batch in lives.batches(PEOPLE_PER_BATCH)
    ]
    return np.log(np.concatenate(risks).clip(min=LEAST_RISK))
