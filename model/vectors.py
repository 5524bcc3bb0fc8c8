"""The vectors that some rows of a history carry."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.errors import ModelError

if TYPE_CHECKING:
    from model.vocabulary import Vocabulary

FURTHEST = 6  # standard deviations; an outlier counts as this far out
ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Vectors:
    """Only `place` follows the rows about, so taking some people copies no vector."""

    place: np.ndarray  # of each row, in its token's table
    tables: dict[int, np.ndarray]  # [vector, number], standardised

    def __getitem__(self, rows: np.ndarray) -> Vectors:
        return Vectors(self.place[rows], self.tables)


def parse(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """[vector, number], from JSON lists of one length."""
    numbers = pc.list_flatten(pc.split_pattern(pc.utf8_trim(texts, "[]"), ","))
    return numbers.cast(pa.float32()).to_numpy().reshape(len(texts), -1)


def encode_vectors(
    vocabulary: Vocabulary,
    token: np.ndarray,
    moment: np.ndarray,
    texts: pa.ChunkedArray,
    source: np.ndarray,
) -> tuple[np.ndarray, Vectors]:
    """Which of some sorted rows stay, and the vectors of all. `source` is each one's row of `texts`.

    Those of one token and `moment` have no order, so the first stands for their mean.
    """
    stays, place, tables = np.ones(len(token), bool), np.zeros(len(token), np.int32), {}
    for name in vocabulary.vectors:
        rows = np.flatnonzero(token == (own := vocabulary.tokens.index(name)))
        stays[rows[1:]] = np.diff(moment[rows]) != 0
        place[rows] = np.cumsum(stays[rows]) - 1
        scores = _standardised(vocabulary, name, texts, source[rows])
        tables[own], counts = scores[stays[rows]], np.bincount(place[rows])
        several = counts[place[rows]] > 1
        sums = np.add.reduceat(scores[several], np.flatnonzero(stays[rows][several]), dtype=float)
        tables[own][counts > 1] = sums / counts[counts > 1, None]
    return stays, Vectors(place, tables)


def _standardised(
    vocabulary: Vocabulary, name: str, texts: pa.ChunkedArray, rows: np.ndarray
) -> np.ndarray:
    centre, spread = np.array(vocabulary.vectors[name], np.float32)
    scores, order = np.empty((len(rows), len(centre)), np.float16), np.argsort(rows)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        own = rows[some := order[start : start + ROWS_AT_ONCE]]
        # Arrow would join all the texts before taking some.
        numbers = parse(texts[own[0] : own[-1] + 1].take(own - own[0]))
        if numbers.shape[1] != len(centre):
            raise ModelError(
                f"The bundle reads {name.partition(':')[0]} as vectors of {len(centre):,} numbers, and"
                f" this site's have {numbers.shape[1]:,}. Use the encoder that it was trained on."
            )
        scores[some] = ((numbers - centre) / spread).clip(-FURTHEST, FURTHEST)
    return scores


def check_encoders(vocabulary: Vocabulary, tokens: pa.ChunkedArray) -> None:
    """Else notes that another model embedded would pass for a kind that the site lacks."""
    kinds = {token.partition(":")[0] for token in vocabulary.vectors}
    for token in tokens.unique().to_pylist():
        if (kind := token.partition(":")[0]) in kinds and token not in vocabulary.vectors:
            raise ModelError(
                f"This site's {kind} come from another encoder than the bundle's. Its model card names"
                " the text model; set that as `model` under [text]."
            )


def changes_of_mean(person: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """How much each vector moves the mean of its person's so far. Rows are in order of person."""
    first, rows = np.searchsorted(person, person), np.arange(len(person))
    sums = np.cumsum(numbers, 0, dtype=np.float64)
    means = (sums - (sums - numbers)[first]) / (rows - first + 1)[:, None]
    return (means - means[rows - 1] * (rows > first)[:, None]).astype(np.float32)
