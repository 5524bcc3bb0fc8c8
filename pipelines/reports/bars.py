"""Stacked bars in plain HTML. Starting the engine that draws other charts would slow every build."""

from dataclasses import dataclass
from itertools import count
from math import ceil

from etl.summary import Row

PALETTE = ["#0f6e84", "#e08a3c", "#7a5ea8", "#5a9e6f", "#c4535a", "#9aa5b1", "#d6b845", "#4f86c6",
           "#8c6d5a", "#d98cb3"]  # fmt: skip
MOST_STEPS, MOST_LABELS = 5, 8


@dataclass(frozen=True)
class Bars:
    stacks: dict[object, dict[str, int]]  # the parts of each bar, from the bottom up
    colours: dict[str, str]  # of each part
    ticks: range  # up the side, from nought to the top
    label_every: int


def stacked_bars(rows: list[Row], across: str, part: str) -> Bars | None:
    """Of the column `rows`, in the order given."""
    stacks: dict[object, dict[str, int]] = {}
    for row in rows:
        stacks.setdefault(row[across], {})[row[part]] = row["rows"]
    if not stacks:
        return None
    highest = max(sum(parts.values()) for parts in stacks.values())
    round_steps = (digit * 10**power for power in count(1) for digit in (1, 2, 5))
    step = next(step for step in round_steps if step * MOST_STEPS >= highest)
    names = sorted({row[part] for row in rows})
    return Bars(
        stacks,
        {name: PALETTE[number % len(PALETTE)] for number, name in enumerate(names)},
        range(0, highest + step, step),
        ceil(len(stacks) / MOST_LABELS),
    )
