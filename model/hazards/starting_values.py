"""Overall rates, which gradient steps would take long to reach."""

import math

import numpy as np

from model.lives import Lives


def has_company(lives: Lives) -> np.ndarray:
    """For each row, whether the next is a disease of the same life and day."""
    is_disease = lives.tokens < len(lives.vocabulary.outcomes) - 1
    same_day = (np.diff(lives.ages) == 0) & (np.diff(lives.history.person) == 0)
    return np.append(same_day & is_disease[1:], False)


def company_log_odds(lives: Lives) -> float:
    row, span = lives.rows_by_span()
    start, end = lives.exposure.values[span].T
    is_disease = lives.tokens[row] < len(lives.vocabulary.outcomes) - 1
    company = has_company(lives)[
        row[is_disease & (lives.ages[row] > start) & (lives.ages[row] <= end)]
    ]
    return math.log((company.sum() + 0.5) / ((~company).sum() + 0.5))


def log_repeat_ratios(lives: Lives) -> np.ndarray:
    """For each outcome, the rate of its repeats over that of its first onsets."""
    row, span = lives.rows_by_span()
    (start, end), outcomes = lives.exposure.values[span].T, len(lives.vocabulary.outcomes)
    age, is_first = lives.ages[row], lives.is_first[row]

    def by_outcome(values: np.ndarray) -> np.ndarray:
        return np.bincount(lives.tokens[row], values, outcomes)[:outcomes]

    is_case, followed = (age > start) & (age <= end), np.diff(lives.exposure.values).sum(dtype=int)
    days_ill = by_outcome(is_first * (end - np.clip(age, start, end)))
    first_rate = (by_outcome(is_case & is_first) + 0.5) / (followed - days_ill + 1)
    return np.log((by_outcome(is_case & ~is_first) + 0.5) / (days_ill * first_rate + 0.5))
