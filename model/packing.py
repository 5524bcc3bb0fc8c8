"""Lives of many lengths in one batch, without padding them all to the longest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from model.kernels import attention
from model.lives import NEVER, ranges

SHORTEST_GROUP = {"cpu": 8, "cuda": 128}  # a GPU minds a further call more than padding


def window_start(position: Tensor, window: int) -> Tensor:
    """A token attends to its life's first token, and to those after this position."""
    return (position // (window // 2) - 1).clamp(min=0) * (window // 2)


class Packing:
    """Tokens stay in one flat list. Only attention sees them padded, in groups of like length.

    A long life is cut into windows that overlap by half, each of which begins with the life's
    first token. `sees` is the last row that each row may attend to, or -1 for itself alone.
    """

    def __init__(
        self,
        lengths: np.ndarray,
        device: torch.device,
        window: int = NEVER,
        sees: np.ndarray | None = None,
    ) -> None:
        half = window // 2
        windows = np.maximum(-(-lengths // half) - 1, lengths > 0)
        number, life = ranges(np.zeros_like(lengths), windows)
        first = (np.cumsum(lengths) - lengths)[life, None]
        offset = half * number[:, None]
        size = np.minimum(window, lengths[life, None] - offset)
        group = np.ceil(np.log2(np.maximum(size[:, 0], SHORTEST_GROUP[device.type])))
        self._shapes: list[tuple[int, int]] = []
        self._masks: list[Tensor | None] = []
        sources, own = [], []
        for members in (np.flatnonzero(group == g) for g in np.unique(group)):
            place = np.arange(size[members].max())
            # Padding repeats the last token, where causal attention never looks back on it.
            within = offset[members] * (place > 0) + np.minimum(place, size[members] - 1)
            rows = first[members] + within
            self._shapes.append(rows.shape)
            self._masks.append(None if sees is None else _mask(rows, sees).to(device))
            sources.append(rows.ravel())
            own.append(((place < size[members]) & (place >= offset[members].clip(0, half))).ravel())
        source, slots = np.concatenate(sources), np.flatnonzero(np.concatenate(own))
        self._padded = torch.as_tensor(source, device=device)
        self._flat = torch.as_tensor(slots[np.argsort(source[slots])], device=device)

    def pad(self, flat: Tensor) -> list[Tensor]:
        """[token, ...] as one [life, place, ...] for each group."""
        groups = flat.index_select(0, self._padded).split([n * size for n, size in self._shapes])
        return [rows.unflatten(0, shape) for rows, shape in zip(groups, self._shapes, strict=True)]

    def flatten(self, groups: list[Tensor]) -> Tensor:
        return torch.cat([group.flatten(0, 1) for group in groups]).index_select(0, self._flat)

    def within_lives(self, function: Callable[[Tensor], Tensor], flat: Tensor) -> Tensor:
        return self.flatten([*map(function, self.pad(flat))])

    def attend(self, layer: int, mixed: Tensor, dropout: float = 0) -> Tensor:
        groups = zip(self.pad(mixed), self._masks, strict=True)
        return self.flatten([attention(group, mask, dropout) for group, mask in groups])


def _mask(rows: np.ndarray, sees: np.ndarray) -> Tensor:
    last, size = sees[rows][:, :, None], rows.shape[1]
    seen = np.where(last < 0, np.eye(size, dtype=bool), rows[:, None] <= last) & np.tri(
        size, dtype=bool
    )
    return torch.from_numpy(np.where(seen, np.float32(0), np.float32("-inf"))[:, None])


def attend_from_last(mixed: Tensor, lengths: Tensor, window: int) -> Tensor:
    """What each life's last token attends to. One query a life needs no padding."""
    life, last = torch.repeat_interleave(lengths), lengths.cumsum(0) - 1
    position = torch.arange(len(life), device=life.device) - (last + 1 - lengths)[life]
    unseen = (position > 0) & (position <= window_start(lengths - 1, window)[life])
    queries = mixed[last, 0] * mixed.shape[3] ** -0.5
    scores = torch.linalg.vecdot(queries.index_select(0, life), mixed[:, 1])
    scores.masked_fill_(unseen[:, None], -torch.inf)
    weights = (scores - torch.segment_reduce(scores, "max", lengths=lengths)[life]).exp_()
    return (
        sum_by_life(mixed[:, 2] * weights[..., None], lengths)
        / sum_by_life(weights, lengths)[..., None]
    )


def sum_by_life(flat: Tensor, lengths: Tensor) -> Tensor:
    rows, starts = torch.arange(len(flat), device=flat.device), lengths.cumsum(0) - lengths
    return functional.embedding_bag(rows, flat.flatten(1), starts, mode="sum").unflatten(
        1, flat.shape[1:]
    )
