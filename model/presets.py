"""Which network a preset is, how large, and how it is trained."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from model.errors import ModelError
from model.lives import Lives
from model.shape import Shape

if TYPE_CHECKING:
    from model.network import Network

TOKENS_PER_BATCH = 1600
EPOCHS_REMEMBERED = 2  # by weight decay, which is what keeps small data from being memorised
VALIDATION_SHARE = 0.4  # of the people trained on between two checks
MOST_LAYERS, WIDEST = 48, 1536


@dataclass(frozen=True)
class Recipe:
    """With `steps`, the published schedule. Without, the rate halves whenever validation stalls."""

    kind: str
    shape: Shape
    people_per_batch: int
    learning_rate: float
    weight_decay: float
    steps_between_checks: int
    people_checked: int
    steps_averaged: int = 1
    warm_up: int = 30
    largest_gradient: float = 5
    steps: int | None = None
    without: tuple[str, ...] = ()  # tokens that hold any of these are left out of the vocabulary

    def rate(self, step: int, stalls: int) -> float:
        if step < self.warm_up or not self.steps:
            return self.learning_rate * min(1, step / self.warm_up) / 2**stalls
        done = (step - self.warm_up) / (self.steps - self.warm_up)
        return self.learning_rate * (0.55 + 0.45 * math.cos(math.pi * done))


# Each size of the default network: the training cases from which it is picked, layers and width.
SIZES = {"small": (0, 1, 48), "medium": (500_000, 2, 96), "large": (5_000_000, 6, 144)}
_PAPER = Recipe(
    "delphi",
    Shape(layers=12, width=120, heads=12, gelu="tanh"),
    people_per_batch=128,
    learning_rate=6e-4,
    weight_decay=0.2,
    steps_between_checks=250,
    people_checked=25 * 128,
    warm_up=1000,
    largest_gradient=1,
    steps=200_000,
    without=(":",),  # all further kinds of input
)
PUBLISHED = {
    "delphi-2m": _PAPER,
    "delphi-2m-demo": replace(
        _PAPER,
        shape=replace(_PAPER.shape, dropout=0.1),
        learning_rate=2e-3,
        warm_up=500,
        steps=5000,
    ),
    "dt-transformer": replace(_PAPER, without=(*_PAPER.without, "bmi_")),
}
PRESETS = ("default", *SIZES, *PUBLISHED)


@dataclass(frozen=True)
class Choice:
    """What a user asks of training."""

    preset: str = "default"
    seed: int = 0
    layers: int | None = None
    width: int | None = None

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise ModelError(
                f"There is no preset {self.preset!r}. Choose from {', '.join(PRESETS)}."
            )
        if self.layers is not None and not 1 <= self.layers <= MOST_LAYERS:
            raise ModelError(f"layers must be between 1 and {MOST_LAYERS}.")
        if self.width is not None and not (0 < self.width <= WIDEST and self.width % 12 == 0):
            raise ModelError(f"width must be a multiple of 12, up to {WIDEST:,}.")

    @property
    def without(self) -> tuple[str, ...]:
        return PUBLISHED[self.preset].without if self.preset in PUBLISHED else ()

    def recipe(self, lives: Lives) -> Recipe:
        if recipe := PUBLISHED.get(self.preset):
            layers, width = self.layers or recipe.shape.layers, self.width or recipe.shape.width
            return replace(recipe, shape=replace(recipe.shape, layers=layers, width=width))
        cases = sum(outcome.cases or 0 for outcome in lives.vocabulary.outcomes)
        fitting = [name for name, (least, *_) in SIZES.items() if cases >= least][-1]
        _, layers, width = SIZES[fitting if self.preset == "default" else self.preset]
        width = self.width or width
        shape = Shape(self.layers or layers, width, heads=width // math.gcd(width, 24))
        people = min(len(lives), max(64, round(TOKENS_PER_BATCH / lives.history.counts.mean())))
        epoch, rate = len(lives) // people, 3e-3 * (48 / shape.width) ** 0.5
        between_checks = int(np.clip(epoch, 40, 400))
        return Recipe(
            "hazards",
            shape,
            people_per_batch=people,
            learning_rate=rate,
            weight_decay=float(np.clip(1 / (rate * EPOCHS_REMEMBERED * epoch), 0.02, 3)),
            steps_between_checks=between_checks,
            people_checked=int(VALIDATION_SHARE * between_checks * people),
            steps_averaged=int(np.clip(0.6 * epoch, 20, 300)),
        )


def network_class(kind: str) -> type[Network]:
    from model.delphi.network import DelphiNetwork
    from model.hazards.network import HazardNetwork

    return {network.kind: network for network in (HazardNetwork, DelphiNetwork)}[kind]
