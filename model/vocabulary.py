"""The tokens that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DEATH = "death"
SEXES = ("female", "unknown", "male")  # as numbers: -1, 0, 1
SEX_TOKENS = tuple(f"sex_{sex}" for sex in SEXES)


@dataclass(frozen=True)
class Outcome:
    token: str
    title: str = ""
    cases: int | None = None  # in training: None if too few to learn from, 0 if not known
    only_sex: str | None = None


@dataclass(frozen=True)
class Vocabulary:
    """Ids run through the outcomes, which end with death, then the sexes, then other context."""

    outcomes: Sequence[Outcome]
    context: Sequence[str]
    aliases: dict[str, str]  # tokens that it lacks, and the ones they are read as
    repeats: bool = False  # whether a disease is a token each day that it is recorded

    def __post_init__(self) -> None:
        assert self.outcomes[-1].token == DEATH

    @cached_property
    def tokens(self) -> list[str]:
        return [*(outcome.token for outcome in self.outcomes), *SEX_TOKENS, *self.context]

    @cached_property
    def learnt(self) -> np.ndarray:
        """Which outcomes have risks worth reporting."""
        return np.array([outcome.cases is not None for outcome in self.outcomes])

    @cached_property
    def impossible(self) -> np.ndarray:
        """[sex + 1, outcome]: whether the outcome belongs to the other sex."""
        return np.array(
            [
                [sex != "unknown" and o.only_sex not in (None, sex) for o in self.outcomes]
                for sex in SEXES
            ]
        )

    def encode(self, tokens: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """Ids, with -1 for unknown tokens."""
        ids = {token: i for i, token in enumerate(self.tokens)}
        ids |= {alias: ids[token] for alias, token in self.aliases.items()}
        place = pc.index_in(tokens, pa.array(list(ids), pa.string())).fill_null(len(ids))
        return np.array([*ids.values(), -1], np.int32)[place.to_numpy()]
