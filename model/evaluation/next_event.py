"""The Delphi paper's AUC, to set beside published figures. It uses the future to pick its people.

Each token is scored from the last one before it. Cases are those of a disease, and controls one
random token for each person who never gets it, within sex and five-year brackets.
"""

from dataclasses import dataclass

import numpy as np
import torch

from model.evaluation.placements import placements
from model.lives import NEVER, YEAR, Lives
from model.network import Network
from model.sequences import NO_EVENTS, Sequences, random_no_events

CONTEXT, GAP_DAYS = 80, 0.1
YOUNGEST, BRACKET_YEARS, BRACKETS = 40, 5, 8
FEWEST_CASES_OF_A_SEX, PEOPLE_PER_BATCH = 2, 128


@dataclass(frozen=True)
class NextEventAuc:
    auc: np.ndarray  # the plain mean of an outcome's brackets; NaN if it has none
    cases: np.ndarray


@torch.inference_mode()
def next_event_auc(network: Network, lives: Lives, no_events: int = NO_EVENTS) -> NextEventAuc:
    rng, outcomes = np.random.default_rng(0), network.outcomes
    sums, brackets, counts = np.zeros((3, outcomes))
    for sex in (-1, 1):
        own = lives.take(np.flatnonzero(lives.sex == sex))
        if not (
            parts := [
                _score(network, batch, no_events, rng) for _, batch in own.batches(PEOPLE_PER_BATCH)
            ]
        ):
            continue
        *columns, controls = zip(*parts, strict=True)
        targets, outcome, score, case_bracket, control_bracket = map(np.concatenate, columns)
        common = np.bincount(targets, minlength=outcomes) >= FEWEST_CASES_OF_A_SEX
        splits = np.cumsum([len(each) for each in controls])[:-1]
        for bracket in range(BRACKETS):
            chosen = np.split(control_bracket == bracket, splits)
            matrix = torch.from_numpy(
                np.concatenate([c[rows] for c, rows in zip(controls, chosen, strict=True)])
            )
            never = ~matrix.T.isnan()
            case = np.flatnonzero(
                (case_bracket == bracket) & (common & never.any(1).numpy())[outcome]
            )
            present, row = np.unique(outcome[case], return_inverse=True)
            scores = matrix.T[present].nan_to_num().contiguous()
            placed, _ = placements(
                row, score[case], np.ones(len(case)), scores, never[present].float()
            )
            sums[present] += np.bincount(row, placed) / np.bincount(row)
            brackets[present] += 1
            counts[present] += np.bincount(row)
    return NextEventAuc(sums / np.where(brackets, brackets, np.nan), counts.astype(int))


def _score(
    network: Network, lives: Lives, no_events: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Outcomes among the targets; the cases; and the controls, NaN where they get the outcome."""
    pauses = random_no_events(rng.random((len(lives), no_events)))
    steps = Sequences.of(lives, CONTEXT + 1).with_no_events(pauses).last(CONTEXT + 1)
    target, onsets = steps.inputs + 1, lives.onsets(possible_only=False)
    person, token = steps.person[target], steps.token[target]
    is_onset = (token >= 0) & (token < network.outcomes)
    is_onset[is_onset] = onsets[person[is_onset], token[is_onset]] == steps.age[target[is_onset]]
    source = steps.before(target, GAP_DAYS)
    bracket = (steps.age[source] / YEAR - YOUNGEST) // BRACKET_YEARS
    usable = (source >= 0) & (bracket >= 0) & (bracket < BRACKETS)
    case, shuffled = np.flatnonzero(usable & is_onset), rng.permutation(np.flatnonzero(usable))
    control = shuffled[
        np.unique(person[shuffled] * BRACKETS + bracket[shuffled], return_index=True)[1]
    ]
    scores = np.zeros((0, network.outcomes), np.float32)
    if len(control):
        scores = network.along(lives, steps)(source[np.append(case, control)]).cpu().numpy()
    controls = np.where(onsets[person[control]] == NEVER, scores[len(case) :], np.float32("nan"))
    of_cases = scores[np.arange(len(case)), token[case]]
    return token[is_onset], token[case], of_cases, bracket[case], bracket[control], controls
