"""Shapley values of a history's tokens for its log risks.

A token that is left out is deleted, and the values add up to the log of the risk over that of
someone of the same sex and age with no history. An empty record mostly means someone not yet seen,
whose risks are unlike anyone else's. So the step from it to one ordinary token stands apart.
"""

import numpy as np

from model.lives import Lives, Ragged, ranges
from model.network import Network
from model.risk import in_batches, model_risks

LEAST_RISK, ORDINARY_TOKENS = 1e-12, 15


def shapley_values(
    network: Network, lives: Lives, age: np.ndarray, days: int, pairs: int, rng: np.random.Generator
) -> np.ndarray:
    """[history row, outcome], from `pairs` of opposite random orders. A sex's row has that step."""
    history, counts = lives.history, lives.history.counts
    values = np.zeros((len(lives.tokens), network.outcomes), np.float32)
    # A variant for each row: a life with the first so many tokens of the order.
    size, owner = ranges(0 * counts, counts)
    row, variant = ranges(history.starts[owner], counts[owner])
    ordinary = _with_an_ordinary_token(network, lives, age, days)
    for _ in range(pairs):
        luck = rng.random(len(size))
        for keys in (luck, 1 - luck):
            order = np.lexsort((keys, size > 0, owner))
            rank = size[np.argsort(order)]
            kept = rank[row] <= size[variant]
            partial = history.dealt(row[kept], variant[kept], len(size))
            variants = Lives(lives.vocabulary, owner, partial, lives.exposure.take(owner))
            worth = _log_risks(network, variants, age[owner], days)
            step = (ordinary - worth[history.starts]) * (counts > 1)[:, None]
            worth[history.starts] += step
            gains = np.diff(worth, axis=0, prepend=0)
            gains[history.starts] = step
            values[order] += gains
    return values / (2 * pairs)


def _with_an_ordinary_token(
    network: Network, lives: Lives, age: np.ndarray, days: int
) -> np.ndarray:
    """The median log risks with one common disease alone, at the mean age of each life's tokens."""
    diseases, history = lives.vocabulary.outcomes[:-1], lives.history
    common = sorted(
        range(len(diseases)), key=lambda i: (bool(diseases[i].only_sex), -(diseases[i].cases or 0))
    )
    tokens = np.array(common[:ORDINARY_TOKENS])
    owner = np.repeat(np.arange(len(lives)), len(tokens))
    when = (np.bincount(history.person, lives.ages) / (history.counts - 1).clip(min=1)).astype(int)
    rows = np.column_stack(
        [history.values[history.starts[owner]], np.tile(tokens, len(lives)), when[owner]]
    )
    singles = Ragged(np.arange(len(owner)).repeat(2), rows.reshape(-1, 2), len(owner))
    risks = _log_risks(
        network,
        Lives(lives.vocabulary, owner, singles, lives.exposure.take(owner)),
        age[owner],
        days,
    )
    return np.median(risks.reshape(len(lives), len(tokens), -1), 1)


def _log_risks(network: Network, lives: Lives, age: np.ndarray, days: int) -> np.ndarray:
    out = np.empty((len(lives), network.outcomes), np.float32)
    in_batches(model_risks, network, lives, age, 0 * age, 0 * age + days, out=out)
    return np.log(out.clip(min=LEAST_RISK))
