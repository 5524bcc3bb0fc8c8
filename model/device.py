"""Where a network runs, and how it repeats itself there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(device: torch.device, seed: int) -> Iterator[None]:
    """Draws come from the seed, and sums keep their order. The caller's torch is left as it was."""
    if device.type == "cpu":  # its sums are in order already, and asking for that is a slow import
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
        return
    was_asked = torch.are_deterministic_algorithms_enabled()
    only_warned = torch.is_deterministic_algorithms_warn_only_enabled()
    with torch.random.fork_rng([device]):
        torch.default_generator.manual_seed(seed)
        torch.cuda.manual_seed(seed)
        torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(was_asked, warn_only=only_warned)
