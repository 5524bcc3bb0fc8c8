"""Cases and years lived with each disease, summed over people."""

import numpy as np

from model.evaluation.cohort import Cohort
from model.evaluation.stratum import score_stratum
from model.lives import NEVER, YEAR, Lives
from model.network import Network
from model.sampling import sample


def simulate_burden(
    network: Network,
    lives: Lives,
    age: np.ndarray,
    group: np.ndarray,
    years: int,
    futures: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """New cases, and years lived with the outcome, each [future, group, year, outcome].

    Everyone's first futures make up one possible future of the population, and so on.
    """
    outcomes = network.outcomes
    cases, begun, part_years = np.zeros((3, futures, group.max() + 1, years + 1, outcomes))
    for batch in sample(network, lives, age, age + int(years * YEAR), futures, seed):
        person = np.repeat(batch.people, len(batch.copies))
        copy, past = np.tile(batch.copies, len(batch.people)), lives.history.take(person)
        had = past.values[:, 0] < outcomes
        future, token = (
            np.append(past.person[had], batch.future),
            np.append(past.values[had, 0], batch.token),
        )
        time = np.append(np.zeros(had.sum()), (batch.age - age[person[batch.future]] - 0.5) / YEAR)
        firsts = np.unique(future * outcomes + token, return_index=True)[1]
        future, token, time = future[firsts], token[firsts], time[firsts]
        dies, death = token == outcomes - 1, np.full(len(person), float(NEVER))
        death[future[dies]] = time[dies]
        whose = copy[future], group[person[future]]
        np.add.at(cases, (*whose, time.astype(int), token), time > 0)
        # Each illness adds a year to every year from its onset, and death takes that back.
        for moment, sign in [(time, 1), (np.where(dies, years, death[future].clip(max=years)), -1)]:
            np.add.at(begun, (*whose, moment.astype(int), token), sign)
            np.add.at(part_years, (*whose, moment.astype(int), token), sign * (moment % 1))
    return cases[:, :, :years], (begun.cumsum(2) - part_years)[:, :, :years]


def observed_cases(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Of each outcome in the window: with those that censoring hid, and as seen."""
    totals = np.zeros((2, outcomes := len(cohort.history.vocabulary.outcomes)))
    for people in cohort.strata():
        own = cohort.take(people)
        # The number of tokens stands in for illness, by which drop-out is banded.
        illness = np.repeat(own.history.history.counts[:, None].astype(np.float32), outcomes, 1)
        stratum = score_stratum(own, illness, illness, None)
        totals += stratum.observed.sum(0), stratum.cases
    return totals[0], totals[1]
