"""Keys and values of lives that are being continued, so that no token is read twice."""

import math

import numpy as np
import torch
from torch import Tensor

from model.packing import window_start
from model.transformer import Transformer

ROOM = 16  # places added at a time
LEAST_SHARE_LIVE = 0.8


class Cache:
    """Each layer's is [place, key or value, feature, head, life]; place 0 has a life's first token.

    With lives innermost, a step is a few long vector operations. Fused attention takes twice as
    long here, as it sets up a tiny product for each head of each life.
    """

    def __init__(self, transformer: Transformer, history: Tensor) -> None:
        """`history` says which one each life continues."""
        self._transformer, self._window = transformer, transformer.shape.window
        self._history, self._layers = history, list[Tensor]()

    def read(
        self, tokens: Tensor, ages: Tensor, lengths: np.ndarray, added: Tensor | None = None
    ) -> Tensor:
        """Reads each history once, keeps a copy for each life, and returns each one's last state."""
        counts, life = torch.as_tensor(lengths, device=tokens.device), self._history
        first, self._next = (counts.cumsum(0) - counts)[life], counts[life]
        self._used = min(int(lengths.max()), self._window)
        positions = self._next + torch.arange(-self._used, ROOM, device=tokens.device)[:, None]
        positions[positions < 1] = -1
        positions[0] = 0
        self._positions, self._live = positions, torch.arange(len(life), device=tokens.device)
        rows = (first + positions[: self._used].clamp(min=0)).flatten()

        def keep(mixed: Tensor) -> None:
            kept = mixed[:, 1:].index_select(0, rows).unflatten(0, (self._used, -1))
            self._layers.append(self._with_room(kept.permute(0, 2, 4, 3, 1)))

        return self._transformer.last_states(tokens, ages, lengths, added, keep)

    def keep(self, rows: Tensor) -> None:
        """Only these of the lives go on. The others are cleared out once they are many."""
        self._live = self._live[rows]
        if len(self._live) < LEAST_SHARE_LIVE * len(self._next):
            self._positions, self._next = self._positions[:, self._live], self._next[self._live]
            self._layers = [*map(self._of_the_live, self._layers)]
            self._live = torch.arange(len(self._live), device=rows.device)
            self._positions = self._with_room(self._positions)

    def extend(self, tokens: Tensor, ages: Tensor) -> Tensor:
        """The states after one more token in each life."""
        if self._used == len(self._positions):
            self._grow()
        self._positions[self._used] = self._next
        self._used += 1
        positions = self._positions[: self._used]
        seen = (positions == 0) | (positions > window_start(self._next, self._window))
        self._mask = torch.where(seen, 0, -math.inf)[:, None]
        self._next = self._next + 1
        return self._transformer(tokens, ages, self._attend)

    def _attend(self, layer: int, mixed: Tensor, dropout: float) -> Tensor:
        everyone = mixed.new_zeros(len(self._next), *mixed.shape[1:])
        new = everyone.index_copy_(0, self._live, mixed).permute(1, 3, 2, 0)
        self._layers[layer][self._used - 1] = new[1:]
        keys, values = self._layers[layer][: self._used].permute(1, 2, 0, 3, 4)
        query = new[0].contiguous() / math.sqrt(len(keys))
        scores = torch.addcmul(self._mask, keys[0], query[0])
        for key, feature in zip(keys[1:], query[1:], strict=True):
            scores.addcmul_(key, feature)
        weights = scores.softmax(0)
        attended = torch.stack([torch.linalg.vecdot(value, weights, dim=0) for value in values])
        return attended.permute(2, 1, 0).contiguous().index_select(0, self._live)

    def _of_the_live(self, layer: Tensor) -> Tensor:
        kept = layer.new_empty(self._used + ROOM, *layer.shape[1:-1], len(self._live))
        used = kept[: self._used]
        torch.gather(layer[: self._used], -1, self._live.expand_as(used), out=used)
        return kept

    def _with_room(self, stored: Tensor) -> Tensor:
        roomy = stored.new_empty(self._used + ROOM, *stored.shape[1:])
        roomy[: self._used] = stored[: self._used]
        return roomy

    def _grow(self) -> None:
        if (unseen := self._used - self._window) > 0:
            self._used = self._window
            for stored in (self._positions, *self._layers):
                stored[1 : self._used] = stored[1 + unseen :].clone()
        else:
            self._positions = self._with_room(self._positions)
            self._layers = [self._with_room(layer) for layer in self._layers]
