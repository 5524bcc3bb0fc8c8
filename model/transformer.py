"""A causal transformer over (token, age) pairs. Age takes the place of position."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from model.kernels import dropout, gelu
from model.lives import YEAR
from model.shape import Shape

# From a layer's number, [token, query key or value, head, feature] and a dropout rate.
Attention = Callable[[int, Tensor, float], Tensor]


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

    def forward(self, x: Tensor, layer: int, attend: Attention, wanted: Tensor | None) -> Tensor:
        mixed = self.query_key_value(self.before_attention(x)).unflatten(
            1, (3, self.shape.heads, -1)
        )
        rate = self.shape.dropout * self.training
        attended = attend(layer, mixed, rate).flatten(1)
        if wanted is not None:
            x, attended = x[wanted], attended[wanted]
        x = x + dropout(self.attention_out(attended), rate)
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
        self,
        tokens: Tensor,
        ages: Tensor,
        attend: Attention,
        wanted: Tensor | None = None,
        added: Tensor | None = None,
    ) -> Tensor:
        """The state after each token, or after the `wanted` ones. `added` joins their embeddings."""
        x = self.embedding(tokens) + self.age_encoding(ages)
        if added is not None:
            x = x + added
        x = dropout(x, self.shape.dropout * self.training)
        for layer, block in enumerate(self.blocks):
            x = block(x, layer, attend, wanted if layer == len(self.blocks) - 1 else None)
        return self.final_norm(x)
