"""The size of a transformer. It stands apart so that choosing one needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    dropout: float = 0.0
    window: int = 256  # the most tokens that one attends to
    gelu: str = "none"  # its approximation
