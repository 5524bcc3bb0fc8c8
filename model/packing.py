"""Lives of many lengths in one batch, without padding them all to the longest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

SHORTEST_GROUP = 8


class Packing:
    """Tokens stay in one flat list. Only attention sees them padded, in groups of like length."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        starts = np.cumsum(lengths) - lengths
        group = np.ceil(np.log2(np.maximum(lengths, SHORTEST_GROUP)))
        self.shapes: list[tuple[int, int]] = []
        sources, real = [], []
        for members in (np.flatnonzero(group == g) for g in np.unique(group)):
            place = np.arange(lengths[members].max())
            # Padding repeats the last token, where causal attention never looks back on it.
            rows = starts[members, None] + np.minimum(place, lengths[members, None] - 1)
            self.shapes.append(rows.shape)
            sources.append(rows.ravel())
            real.append((place < lengths[members, None]).ravel())
        source, slots = np.concatenate(sources), np.flatnonzero(np.concatenate(real))
        self._padded = torch.as_tensor(source, device=device)
        self._flat = torch.as_tensor(slots[np.argsort(source[slots])], device=device)

    def pad(self, flat: Tensor) -> list[Tensor]:
        """[token, ...] as one [life, place, ...] for each group."""
        groups = flat.index_select(0, self._padded).split([n * length for n, length in self.shapes])
        return [rows.unflatten(0, shape) for rows, shape in zip(groups, self.shapes, strict=True)]

    def within_lives(self, function: Callable[..., Tensor], *flat: Tensor) -> Tensor:
        """Apply a function of padded lives, and return its result as a flat list again."""
        results = [
            function(*group).flatten(0, 1) for group in zip(*map(self.pad, flat), strict=True)
        ]
        return torch.cat(results).index_select(0, self._flat)
