"""Gradient boosting on the history that the model reads."""

import numpy as np
from scipy import sparse

from model.evaluation.cohort import Cohort
from model.lives import YEAR
from pipelines.validation.people import at_most

FOLDS, TREES, MOST_CONTROLS = 3, 80, 20_000
SETTINGS = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.1}


def boosted_scores(cohort: Cohort, outcome: int) -> np.ndarray:
    """Each person's comes from trees that were fitted to other people's outcomes in the window."""
    import xgboost

    features, onsets = _features(cohort), cohort.onsets()
    is_case, had, dies = np.zeros((3, len(cohort)), bool)
    own = onsets.outcome == outcome
    is_case[onsets.person[own & (onsets.day > 0)]] = had[onsets.person[own]] = True
    dies[onsets.person[onsets.outcome == len(cohort.possible(0)) - 1]] = True
    controls = at_most(
        np.flatnonzero(~had & (dies | (cohort.followed >= cohort.end))), MOST_CONTROLS
    )
    known, scores = np.append(np.flatnonzero(is_case), controls), np.zeros(len(cohort))
    # Each fold has the same share of the cases: else their scores would be on different scales.
    fold = np.argsort(np.argsort(is_case, kind="stable")) % FOLDS
    for held in range(FOLDS):
        rows = known[fold[known] != held]
        trees = xgboost.train(
            SETTINGS, xgboost.QuantileDMatrix(features[rows], is_case[rows]), TREES
        )
        scores[fold == held] = trees.inplace_predict(features[fold == held])
    return scores


def _features(cohort: Cohort) -> sparse.csr_matrix:
    """The years since each token last occurred, and age."""
    lives, person = cohort.history, cohort.history.history.person
    tokens = len(lives.vocabulary.tokens)
    last = len(person) - 1 - np.unique((person * tokens + lives.tokens)[::-1], return_index=True)[1]
    since = (1 + cohort.age[person[last]] - lives.ages[last]) / YEAR
    history = sparse.csr_matrix((since, (person[last], lives.tokens[last])), (len(cohort), tokens))
    return sparse.hstack([history, 1 + cohort.age[:, None] / YEAR], "csr")
