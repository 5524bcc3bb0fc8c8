"""People's histories as flat arrays. Ages are whole days."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from model.vectors import Vectors, check_encoders, encode_vectors
from model.vocabulary import Vocabulary

YEAR = 365.25
NEVER = 1 << 20  # an age that nobody reaches
MOST_TOKENS_PER_BATCH = 60_000
CACHED_TOKENS = 10_000  # a pass over so many stays in the processor's cache


def ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The runs start..start+count laid end to end, and which run each element is from."""
    run = np.repeat(np.arange(len(counts)), counts)
    return np.arange(len(run)) + (starts - np.cumsum(counts) + counts)[run], run


@dataclass(frozen=True)
class Ragged:
    """Rows that belong to people, in order of person."""

    person: np.ndarray
    values: np.ndarray  # [row, 2]
    people: int
    vectors: Vectors | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.person, minlength=self.people)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def __getitem__(self, rows: np.ndarray) -> Ragged:
        return self.dealt(rows, self.person[rows], self.people)

    def take(self, people: np.ndarray) -> Ragged:
        return self.dealt(*ranges(self.starts[people], self.counts[people]), len(people))

    def dealt(self, rows: np.ndarray, person: np.ndarray, people: int) -> Ragged:
        """These rows, each to a `person` among new people."""
        return Ragged(person, self.values[rows], people, self.vectors and self.vectors[rows])


@dataclass(frozen=True)
class Lives:
    vocabulary: Vocabulary
    subject_ids: np.ndarray
    history: Ragged  # (token, age), by age; each life starts with its sex at age 0
    exposure: Ragged  # (from, to): at risk after the first age, up to and including the second

    @classmethod
    def from_tables(
        cls, vocabulary: Vocabulary, tokens: pa.Table, exposure: pa.Table | None = None
    ) -> Lives:
        """From (subject_id, age_days, token) and (subject_id, from_age, to_age), in any order.

        People are in order of subject_id.
        """
        subject_ids, person = np.unique(tokens["subject_id"].to_numpy(), return_inverse=True)
        history = encode_history(vocabulary, person, tokens, len(subject_ids))
        owner, spans = np.zeros(0, np.int64), np.zeros((0, 2), np.int32)
        if exposure is not None:
            exposure = exposure.sort_by([("subject_id", "ascending"), ("from_age", "ascending")])
            owner = np.searchsorted(subject_ids, exposure["subject_id"].to_numpy())
            spans = np.stack([exposure[end].to_numpy() for end in ("from_age", "to_age")], 1)
        return cls(vocabulary, subject_ids, history, Ragged(owner, spans, len(subject_ids)))

    def __len__(self) -> int:
        return len(self.subject_ids)

    @property
    def tokens(self) -> np.ndarray:
        return self.history.values[:, 0]

    @property
    def ages(self) -> np.ndarray:
        return self.history.values[:, 1]

    @property
    def last_ages(self) -> np.ndarray:
        return self.ages[self.history.counts.cumsum() - 1]

    @cached_property
    def sex(self) -> np.ndarray:
        """-1 female, 0 unknown, 1 male."""
        return self.tokens[self.history.starts] - len(self.vocabulary.outcomes) - 1

    @cached_property
    def is_first(self) -> np.ndarray:
        """False for the rows that repeat a disease, or a kind of vector."""
        if not (self.vocabulary.repeats or self.history.vectors):
            return np.ones(len(self.tokens), bool)
        is_first = self.tokens >= len(self.vocabulary.outcomes)
        if self.history.vectors:
            is_first &= ~np.isin(self.tokens, list(self.history.vectors.tables))
        keys = self.history.person * len(self.vocabulary.tokens) + self.tokens
        is_first[np.unique(keys, return_index=True)[1]] = True
        return is_first

    @cached_property
    def replaced(self) -> np.ndarray:
        return levels_replaced(self.vocabulary, self.history)

    def vectors_of(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The rows that carry this token's vectors, and those. A typed or sampled life has none."""
        token, vectors = self.vocabulary.tokens.index(name), self.history.vectors
        if not vectors:
            return np.zeros(0, int), np.zeros((0, len(self.vocabulary.vectors[name][0])))
        rows = np.flatnonzero(self.tokens == token)
        return rows, vectors.tables[token][vectors.place[rows]].astype(np.float32)

    def without(self, hidden: np.ndarray) -> Lives:
        """Less the kinds of input that are `hidden` [person, kind]."""
        kind = self.vocabulary.kind_of[self.tokens]
        return replace(self, history=self.history[(kind < 0) | ~hidden[self.history.person, kind]])

    def rows_by_span(self) -> tuple[np.ndarray, np.ndarray]:
        """Each span of exposure beside each history row of its person: the rows, and the spans."""
        owner = self.exposure.person
        return ranges(self.history.starts[owner], self.history.counts[owner])

    def take(self, people: np.ndarray) -> Lives:
        parts = self.subject_ids[people], self.history.take(people), self.exposure.take(people)
        return Lives(self.vocabulary, *parts)

    def batches(self, size: int, tokens: int = CACHED_TOKENS) -> Iterator[tuple[np.ndarray, Lives]]:
        """Runs of at most `size` people, fewer if their lives are long, and those lives."""
        start, starts = 0, self.history.starts
        while start < len(self):
            full = np.searchsorted(starts, starts[start] + tokens)
            people = np.arange(start, start := min(start + size, int(full)))
            yield people, self.take(people)

    def onsets(self, possible_only: bool = True) -> np.ndarray:
        """[person, outcome]: the age at onset, NEVER if none, -1 where it cannot occur."""
        onsets = first_ages(self.history, len(self.vocabulary.outcomes))
        if possible_only:
            onsets[self.vocabulary.impossible[self.sex + 1]] = -1
        return onsets

    def row_at(self, person: np.ndarray, age: np.ndarray) -> np.ndarray:
        """The history row of each person's last token up to and including that age."""
        keys = self.history.person * NEVER + self.ages
        return np.searchsorted(keys, person * NEVER + age, "right") - 1


def encode_history(
    vocabulary: Vocabulary, person: np.ndarray, tokens: pa.Table, people: int
) -> Ragged:
    """Known tokens in order. Where an alias makes a disease occur twice, the first stays.

    A measurement is a token only when its level changes.
    """
    values = tokens["value"].to_numpy() if "value" in tokens.column_names else None
    token, age = vocabulary.encode(tokens["token"], values), tokens["age_days"].to_numpy()
    outcomes, size = len(vocabulary.outcomes), len(vocabulary.tokens)
    known = np.flatnonzero(token >= 0)
    # Counting from the sexes puts them first within a day, and death last.
    within_day = (token[known] - outcomes) % size
    rows = known[np.argsort((person[known] * NEVER + age[known]) * size + within_day)]
    if vocabulary.aliases:
        shared = vocabulary.encode(pa.array(vocabulary.aliases.values()))
        suspects = np.flatnonzero(np.isin(token[rows], shared))
        keys = (person[rows[suspects]] * size + token[rows[suspects]]) * NEVER
        _, firsts = np.unique(keys + age[rows[suspects]] * vocabulary.repeats, return_index=True)
        rows = np.delete(rows, np.delete(suspects, firsts))
    history = Ragged(person[rows], np.stack([token[rows], age[rows]], 1).astype(np.int32), people)
    if vocabulary.vectors and "vector" in tokens.column_names:
        check_encoders(vocabulary, tokens["token"])
        stays, vectors = encode_vectors(
            vocabulary, token[rows], person[rows] * NEVER + age[rows], tokens["vector"], rows
        )
        history = replace(history, vectors=vectors)[stays]
    if vocabulary.edges:
        return history[levels_replaced(vocabulary, history) != history.values[:, 0]]
    return history


def levels_replaced(vocabulary: Vocabulary, history: Ragged) -> np.ndarray:
    """For each row of a measurement, the token of that person's reading before it; else -1."""
    token = history.values[:, 0]
    measurement = vocabulary.measurement_of[token]
    keys, rows = (
        history.person * len(vocabulary.tokens) + measurement,
        np.flatnonzero(measurement >= 0),
    )
    rows = rows[np.argsort(keys[rows], kind="stable")]
    follows, replaced = keys[rows[1:]] == keys[rows[:-1]], np.full(len(token), -1)
    replaced[rows[1:][follows]] = token[rows[:-1][follows]]
    return replaced


def first_ages(history: Ragged, outcomes: int) -> np.ndarray:
    """[person, outcome]: the age at which it first occurs in `history`, else NEVER."""
    ages = np.full((history.people, outcomes), NEVER, np.int32)
    token, age = history.values.T
    rows = token < outcomes
    np.minimum.at(ages.ravel(), history.person[rows] * outcomes + token[rows], age[rows])
    return ages
