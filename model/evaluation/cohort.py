"""People to score, and what became of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from model.bundle import Reach
from model.lives import YEAR, Lives, Ragged

STRATUM_YEARS, LARGEST_STRATUM = 5, 4096


class Onsets(NamedTuple):
    person: np.ndarray
    outcome: np.ndarray
    day: np.ndarray  # since the window opened


@dataclass(frozen=True)
class Cohort:
    """`start`, `end` and `followed` are days after each one's `age`."""

    history: Lives
    later: Ragged  # tokens after the history, up to the end of the window or of follow-up
    age: np.ndarray
    start: np.ndarray
    end: np.ndarray
    followed: np.ndarray
    # [group, outcome]. If set, the first of each group is what is scored. The last is death alone.
    groups: np.ndarray | None = None

    @classmethod
    def at(cls, lives: Lives, age: np.ndarray, start: int, end: int, reach: Reach) -> Cohort:
        """Those of some whole lives who are at risk from `age` until the window opens."""
        owner, (first, last) = lives.exposure.person, lives.exposure.values.T
        span = np.flatnonzero(
            (first <= age[owner]) & (age[owner] + start < last) & reach.covers(age[owner])
        )
        chosen, age = lives.take(owner[span]), age[owner[span]]
        is_past = chosen.ages <= age[chosen.history.person]
        past, later = replace(chosen, history=chosen.history[is_past]), chosen.history[~is_past]
        return cls(
            past, later, age, np.full(len(age), start), np.full(len(age), end), last[span] - age
        )

    def __len__(self) -> int:
        return len(self.age)

    def take(self, people: np.ndarray) -> Cohort:
        days = (self.age[people], self.start[people], self.end[people], self.followed[people])
        return Cohort(self.history.take(people), self.later.take(people), *days, groups=self.groups)

    def strata(self) -> Iterator[np.ndarray]:
        """A large one is dealt into several, so that no matrix grows with the people."""
        key = 3 * (self.age // (STRATUM_YEARS * YEAR)).astype(int) + self.history.sex
        for people in (np.flatnonzero(key == value) for value in np.unique(key)):
            hands = math.ceil(len(people) / LARGEST_STRATUM)
            yield from (people[hand::hands] for hand in range(hands))

    def possible(self, sex: int) -> np.ndarray:
        possible = ~self.history.vocabulary.impossible[sex + 1]
        return possible if self.groups is None else (self.groups & possible).any(1)

    def onsets(self) -> Onsets:
        """Those before the window, and those seen in it. A disease of the other sex is none."""
        vocabulary, parts = self.history.vocabulary, (self.history.history, self.later)
        person = np.concatenate([part.person for part in parts])
        outcome, age = np.concatenate([part.values for part in parts]).T
        seen = age <= (self.age + np.minimum(self.end, self.followed))[person]
        rows = np.flatnonzero(seen & (outcome < len(vocabulary.outcomes)))
        rows = rows[~vocabulary.impossible[self.history.sex[person[rows]] + 1, outcome[rows]]]
        outcome = outcome[rows]
        if self.groups is not None:
            member, outcome = np.nonzero(self.groups.T[outcome])
            rows = rows[member]
        if self.groups is not None or vocabulary.repeats or vocabulary.aliases:
            firsts = np.unique(outcome * len(self) + person[rows], return_index=True)[1]
            rows, outcome = rows[firsts], outcome[firsts]
        return Onsets(
            person[rows], outcome.astype(int), age[rows] - (self.age + self.start)[person[rows]]
        )
