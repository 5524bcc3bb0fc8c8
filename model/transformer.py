"""A causal transformer over (token, age) pairs. Age takes the place of position."""

import math
from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from model.kernels import dropout, gelu
from model.lives import YEAR
from model.packing import Packing, attend_from_last
from model.shape import Shape

# From a layer's number, [token, query key or value, head, feature] and a dropout rate.
type Attention = Callable[[int, Tensor, float], Tensor]


class AgeEncoding(nn.Module):
    frequencies: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        frequencies = 10_000 ** (-torch.arange(0, width, 2) / width)
        self.register_buffer("frequencies", frequencies, persistent=False)
        self.mix = nn.Linear(width, width, bias=False)

    def forward(self, ages: Tensor) -> Tensor:
        angles = (ages / YEAR)[..., None] * self.frequencies
        return self.mix(torch.stack([angles.sin(), angles.cos()], -1).flatten(-2))


class Block(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, self.shape = shape.width, shape
        self.before_attention = nn.LayerNorm(width, bias=False)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.before_mlp = nn.LayerNorm(width, bias=False)
        self.mlp_in = nn.Linear(width, 4 * width, bias=False)
        self.mlp_out = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Tensor, layer: int, attend: Attention) -> Tensor:
        return self.update(x, attend(layer, self.mix(x), self.shape.dropout * self.training))

    def mix(self, x: Tensor) -> Tensor:
        return self.query_key_value(self.before_attention(x)).unflatten(
            1, (3, self.shape.heads, -1)
        )

    def update(self, x: Tensor, attended: Tensor) -> Tensor:
        rate = self.shape.dropout * self.training
        x = x + dropout(self.attention_out(attended.flatten(1)), rate)
        hidden = gelu(self.mlp_in(self.before_mlp(x)), self.shape.gelu)
        return x + dropout(self.mlp_out(hidden), rate)


class Transformer(nn.Module):
    def __init__(self, tokens: int, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(tokens, shape.width)
        self.age_encoding = AgeEncoding(shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.final_norm = nn.LayerNorm(shape.width, bias=False)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                depth = math.sqrt(2 * shape.layers) if name.endswith("_out.weight") else 1
                nn.init.normal_(weight, std=0.02 / depth)

    def forward(
        self, tokens: Tensor, ages: Tensor, attend: Attention, added: Tensor | None = None
    ) -> Tensor:
        """The state after each token. `added` joins their embeddings."""
        x = self._embed(tokens, ages, added)
        for layer, block in enumerate(self.blocks):
            x = block(x, layer, attend)
        return self.final_norm(x)

    def last_states(
        self,
        tokens: Tensor,
        ages: Tensor,
        lengths: np.ndarray,
        added: Tensor | None = None,
        keep: Callable[[Tensor], None] = lambda _: None,
    ) -> Tensor:
        """The state after each life, which spares most of the last layer. `keep` sees each `mix`."""
        x, counts = self._embed(tokens, ages, added), torch.as_tensor(lengths, device=tokens.device)
        last, packing = counts.cumsum(0) - 1, Packing(lengths, tokens.device, self.shape.window)
        for layer, block in enumerate(cast(Iterable[Block], self.blocks)):
            keep(mixed := block.mix(x))
            if layer == len(self.blocks) - 1:
                attended = attend_from_last(mixed, counts, self.shape.window)
                return self.final_norm(block.update(x[last], attended))
            x = block.update(x, packing.attend(layer, mixed))
        return self.final_norm(x[last])

    def _embed(self, tokens: Tensor, ages: Tensor, added: Tensor | None) -> Tensor:
        x = self.embedding(tokens) + self.age_encoding(ages)
        return dropout(x if added is None else x + added, self.shape.dropout * self.training)
