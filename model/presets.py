"""How large a network is, and how it is trained."""

from dataclasses import dataclass

import numpy as np

from model.errors import ModelError
from model.lives import Lives
from model.transformer import Shape

# Each size, and the training cases from which `default` picks it.
SIZES = {
    "small": (0, Shape(layers=1, width=48, heads=2)),
    "medium": (500_000, Shape(layers=2, width=96, heads=4)),
    "large": (5_000_000, Shape(layers=6, width=144, heads=6)),
}
PRESETS = ("default", *SIZES)
TOKENS_PER_BATCH = 1600
EPOCHS_REMEMBERED = 2  # by weight decay, which is what keeps small data from being memorised


@dataclass(frozen=True)
class Recipe:
    shape: Shape
    people_per_batch: int
    learning_rate: float
    weight_decay: float
    steps_averaged: int
    steps_between_checks: int


def check_preset(preset: str) -> None:
    if preset not in PRESETS:
        raise ModelError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")


def recipe_for(preset: str, lives: Lives) -> Recipe:
    check_preset(preset)
    if preset == "default":
        cases = sum(outcome.cases or 0 for outcome in lives.vocabulary.outcomes)
        preset = [name for name, (least, _) in SIZES.items() if cases >= least][-1]
    shape = SIZES[preset][1]
    people = min(len(lives), max(64, round(TOKENS_PER_BATCH / lives.history.counts.mean())))
    epoch, rate = len(lives) // people, 3e-3 * (48 / shape.width) ** 0.5
    return Recipe(
        shape=shape,
        people_per_batch=people,
        learning_rate=rate,
        weight_decay=float(np.clip(1 / (rate * EPOCHS_REMEMBERED * epoch), 0.02, 3)),
        steps_averaged=int(np.clip(0.6 * epoch, 20, 300)),
        steps_between_checks=int(np.clip(epoch, 40, 400)),
    )
