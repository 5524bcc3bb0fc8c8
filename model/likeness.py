"""How like real lives sampled ones are."""

import numpy as np
import torch

from model.lives import Lives, Ragged

LIVES_AT_ONCE = 4096


def as_lives(start: Lives, age: np.ndarray, end: np.ndarray, new: Ragged) -> Lives:
    """Histories that end at `age` with their sampled events, at risk until `end` or death."""
    person = np.append(start.history.person, new.person)
    order = np.argsort(person, kind="stable")
    history = Ragged(
        person[order], np.concatenate([start.history.values, new.values])[order], len(start)
    )
    last, dies = end.copy(), new.values[:, 0] == len(start.vocabulary.outcomes) - 1
    last[new.person[dies]] = new.values[dies, 1]
    exposure = Ragged(np.arange(len(start)), np.column_stack([age, last]), len(start))
    return Lives(start.vocabulary, start.subject_ids, history, exposure)


def diseases_had(lives: Lives) -> torch.Tensor:
    """[person, disease], as 0 or 1."""
    had = torch.zeros(len(lives), len(lives.vocabulary.tokens))
    had[lives.history.person, lives.tokens] = 1
    return had[:, : len(lives.vocabulary.outcomes) - 1]


def nearest_lives(lives: Lives, among: Lives) -> np.ndarray:
    """For each life, the largest overlap (Jaccard) of its diseases with another's."""
    own, best = diseases_had(lives), torch.zeros(len(lives))
    for _, batch in among.batches(LIVES_AT_ONCE):
        shared = own @ (theirs := diseases_had(batch)).T
        either = own.sum(1)[:, None] + theirs.sum(1) - shared
        best = best.maximum((shared / either.clamp(min=1)).amax(1))
    return best.numpy()
