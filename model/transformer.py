"""A causal transformer over (token, age) pairs. Age takes the place of position."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from model.lives import YEAR
from model.packing import Packing


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    dropout: float = 0.0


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
        width, self.heads = shape.width, shape.heads
        self.before_attention = nn.LayerNorm(width, bias=False)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.before_mlp = nn.LayerNorm(width, bias=False)
        self.mlp_in = nn.Linear(width, 4 * width, bias=False)
        self.mlp_out = nn.Linear(4 * width, width, bias=False)
        self.dropout = nn.Dropout(shape.dropout)

    def forward(self, x: Tensor, packing: Packing) -> Tensor:
        attended = packing.within_lives(self.attend, self.query_key_value(self.before_attention(x)))
        x = x + self.dropout(self.attention_out(attended))
        hidden = functional.gelu(self.mlp_in(self.before_mlp(x)))
        return x + self.dropout(self.mlp_out(hidden))

    def attend(self, mixed: Tensor) -> Tensor:
        query, key, value = mixed.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return attended.transpose(1, 2).flatten(2)


class Transformer(nn.Module):
    def __init__(self, tokens: int, shape: Shape) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokens, shape.width)
        self.age_encoding = AgeEncoding(shape.width)
        self.dropout = nn.Dropout(shape.dropout)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))
        self.final_norm = nn.LayerNorm(shape.width, bias=False)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                depth = math.sqrt(2 * shape.layers) if name.endswith("_out.weight") else 1
                nn.init.normal_(weight, std=0.02 / depth)

    def forward(self, tokens: Tensor, ages: Tensor, packing: Packing) -> Tensor:
        """The state after each token."""
        x = self.dropout(self.embedding(tokens) + self.age_encoding(ages))
        for block in self.blocks:
            x = block(x, packing)
        return self.final_norm(x)
