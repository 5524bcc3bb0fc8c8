"""The tokens that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DEATH = "death"
SEXES = ("female", "unknown", "male")  # as numbers: -1, 0, 1
SEX_TOKENS = tuple(f"sex_{sex}" for sex in SEXES)


def level_tokens(measurement: str, edges: Sequence[float]) -> list[str]:
    """A measurement is a token for each range of values; with no edges, one for being measured."""
    if not edges:
        return [measurement]
    return [f"{measurement}<{edges[0]:g}", *(f"{measurement}>={edge:g}" for edge in edges)]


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
    # Each measurement's encoder: the values from which its further levels start.
    edges: dict[str, list[float]] = field(default_factory=dict)
    # For each token that carries a vector: the centre and the spread of each of its numbers.
    vectors: dict[str, list[list[float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert self.outcomes[-1].token == DEATH

    @cached_property
    def tokens(self) -> list[str]:
        return [*(outcome.token for outcome in self.outcomes), *SEX_TOKENS, *self.context]

    @cached_property
    def learnt(self) -> np.ndarray:
        """Which outcomes have risks worth reporting."""
        return np.array([outcome.cases is not None for outcome in self.outcomes])

    @property
    def learnt_places(self) -> dict[str, int]:
        return {self.tokens[i]: i for i in np.flatnonzero(self.learnt).tolist()}

    @cached_property
    def impossible(self) -> np.ndarray:
        """[sex + 1, outcome]: whether the outcome belongs to the other sex."""
        return np.array(
            [
                [sex != "unknown" and o.only_sex not in (None, sex) for o in self.outcomes]
                for sex in SEXES
            ]
        )

    @cached_property
    def kinds(self) -> list[str]:
        """The prefixes, such as lab:, of the inputs that a site may lack."""
        return sorted({token[: token.index(":") + 1] for token in self.context if ":" in token})

    @cached_property
    def kind_of(self) -> np.ndarray:
        """For each token, its place in `kinds`, or -1."""
        places = {kind: place for place, kind in enumerate(self.kinds)}
        return np.array([places.get(token[: token.find(":") + 1], -1) for token in self.tokens])

    @cached_property
    def measurement_of(self) -> np.ndarray:
        """For each token that is a level of a measurement, the id of the lowest; else -1."""
        lowest = np.full(len(self.tokens), -1)
        for measurement, edges in self.edges.items():
            first = self._ids[measurement]
            lowest[first : first + len(edges) + 1] = first
        return lowest

    def encode(
        self, tokens: pa.Array | pa.ChunkedArray, values: np.ndarray | None = None
    ) -> np.ndarray:
        """Ids, with -1 for unknown tokens. A measurement's is that of its value's level."""
        known = pa.array(list(self._ids), pa.string())
        place = pc.index_in(tokens, known).fill_null(len(known))
        ids = np.array([*self._ids.values(), -1], np.int32)[place.to_numpy()]
        if values is not None and self.edges:
            rows = np.flatnonzero(~np.isnan(values) & (ids >= 0))
            first, values = ids[rows], values[rows].astype(np.float32)
            for edges in self._edges_by_token.T:
                ids[rows] += values >= edges[first]
        return ids

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = {token: i for i, token in enumerate(self.tokens)}
        ids |= {alias: ids[token] for alias, token in self.aliases.items()}
        return ids | {name: ids[level_tokens(name, edges)[0]] for name, edges in self.edges.items()}

    @cached_property
    def _edges_by_token(self) -> np.ndarray:
        table = np.full((len(self.tokens), max(map(len, self.edges.values()))), np.inf, np.float32)
        for measurement, edges in self.edges.items():
            table[self._ids[measurement], : len(edges)] = edges
        return table
