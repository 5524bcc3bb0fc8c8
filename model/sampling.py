"""Futures, and risks by simulation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from model.device import repeatable
from model.errors import ModelError
from model.lives import CACHED_TOKENS, NEVER, Lives
from model.network import Network
from model.walk import Start

USUAL_NEW_TOKENS, MOST_NEW_TOKENS = 48, 5000  # in a future


@dataclass(frozen=True)
class Futures:
    """`copies` futures for each of `people` in turn, and their events in order of future and age."""

    people: np.ndarray
    copies: range
    future: np.ndarray
    token: np.ndarray
    age: np.ndarray
    expected: np.ndarray | None  # [person, outcome]: first onsets, summed over the copies


def sample(
    network: Network,
    lives: Lives,
    age: np.ndarray,
    end: np.ndarray,
    futures: int,
    seed: int,
    integrate: bool = False,
) -> Iterator[Futures]:
    """`lives` end at `age`, and go on until `end` or death. A person's batches come together."""
    order, done = np.argsort(-lives.history.counts, kind="stable"), 0
    most_futures, most_tokens, cache_bytes = _batch_limits(network.device)
    while done < len(lives):
        places = min(lives.history.counts[order[done]] + USUAL_NEW_TOKENS, network.shape.window)
        life_bytes = 8 * places * network.shape.layers * network.shape.width
        room = int(np.clip(cache_bytes // life_bytes, 1, most_futures))
        readable = most_tokens // lives.history.counts[order[done]]
        people = order[done : done + max(1, min(room // futures, readable))]
        for first in range(0, futures, room):
            copies = range(first, min(first + room, futures))
            own_seed = int(np.random.default_rng([seed, done, first]).integers(2**62))
            start = Start(lives.take(people), age[people], end[people], len(copies), own_seed)
            with repeatable(network.device, own_seed):
                batch = Futures(people, copies, *_walk(network, start, integrate))
            yield batch
        done += len(people)


def simulated_risks(
    network: Network, lives: Lives, age: np.ndarray, days: int, futures: int, seed: int
) -> np.ndarray:
    """[person, outcome]. Rates are integrated along each future: far less noisy than a count."""
    risks = np.zeros((len(lives), network.outcomes), np.float32)
    for batch in sample(network, lives, age, age + days, futures, seed, integrate=True):
        risks[batch.people] += batch.expected
    return np.minimum(risks / futures, 1)


def _batch_limits(device: torch.device) -> tuple[int, int, int]:
    """Its futures, the tokens of their histories, and the bytes of their keys and values."""
    if device.type == "cpu":  # which is fastest within its own cache
        return 1024, 2 * CACHED_TOKENS, 400_000_000
    gigabytes = max(torch.cuda.get_device_properties(device).total_memory >> 30, 1)
    return 400 * gigabytes, 7500 * gigabytes, 100_000_000 * gigabytes


@torch.inference_mode()
def _walk(
    network: Network, start: Start, integrate: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    walk = network.walk(start)
    steps: list[tuple[torch.Tensor, ...]] = []
    if integrate:
        walk.expected = torch.zeros(len(start.lives), network.outcomes, device=network.device)
    while len(walk.future):
        if len(steps) == MOST_NEW_TOKENS:
            raise ModelError(
                f"A future passed the limit of {MOST_NEW_TOKENS:,} tokens. Sample a shorter time;"
                " if it is short already, the bundle's rates are not credible."
            )
        steps.append(walk.step())
    future, token, age = (torch.cat(parts).cpu().numpy() for parts in zip(*steps, strict=True))
    # In order of future. A day has each disease once, though the published network can draw it twice.
    order = np.sort(
        np.unique((future * NEVER + age) * network.outcomes + token, return_index=True)[1]
    )
    order = order[np.argsort(future[order], kind="stable")]
    expected = None if walk.expected is None else walk.expected.cpu().numpy()
    return future[order], token[order], age[order], expected
