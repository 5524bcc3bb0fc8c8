"""Lives as the Delphi paper lays them out: with no-event tokens between the real ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from model.lives import NEVER, YEAR, Lives

NO_EVENT = -1
NO_EVENTS, OLDEST_NO_EVENT = 20, 36_525
REGULAR_NO_EVENTS = 1 + 5 * YEAR * np.arange(NO_EVENTS)


def random_no_events(draws: np.ndarray) -> np.ndarray:
    return np.floor(1 + (OLDEST_NO_EVENT - 1) * draws)


@dataclass(frozen=True)
class Sequences:
    """In order of person and age."""

    person: np.ndarray
    token: np.ndarray
    age: np.ndarray
    people: int

    @classmethod
    def of(cls, lives: Lives, records: int = NEVER) -> Sequences:
        """Each life's first records. An unknown sex is no token."""
        history, unknown = lives.history, lives.vocabulary.tokens.index("sex_unknown")
        every = cls(history.person, lives.tokens, lives.ages.astype(float), len(lives))
        known = every[every.token != unknown]
        return known[known.place < records]

    def __getitem__(self, rows: np.ndarray) -> Sequences:
        return Sequences(self.person[rows], self.token[rows], self.age[rows], self.people)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.person, minlength=self.people)

    @cached_property
    def place(self) -> np.ndarray:
        return np.arange(len(self.person)) - (np.cumsum(self.counts) - self.counts)[self.person]

    @cached_property
    def inputs(self) -> np.ndarray:
        """The rows that have a next token, which is their target."""
        return np.flatnonzero(self.person[1:] == self.person[:-1])

    def with_no_events(self, ages: np.ndarray, until: np.ndarray | None = None) -> Sequences:
        """At those of `ages` [person, any] that are not past `until`, or else the last token."""
        if until is None:
            np.maximum.at(until := np.full(self.people, -np.inf), self.person, self.age)
        ages = np.broadcast_to(ages, (self.people, ages.shape[-1]))
        person, which = np.nonzero(ages <= until[:, None])
        both = Sequences(
            np.append(self.person, person),
            np.append(self.token, np.full(len(person), NO_EVENT)),
            np.append(self.age, ages[person, which]),
            self.people,
        )
        return both[np.argsort(both.person * NEVER + both.age, kind="stable")]

    def last(self, tokens: int) -> Sequences:
        return self[self.place >= self.counts[self.person] - tokens]

    def before(self, rows: np.ndarray, gap: float = 0) -> np.ndarray:
        """For each row, the last of its life that is more than `gap` days earlier, else -1."""
        moments = self.person * NEVER + self.age
        found = np.searchsorted(moments, moments[rows] - gap) - 1
        return np.where(found >= rows - self.place[rows], found, -1)
