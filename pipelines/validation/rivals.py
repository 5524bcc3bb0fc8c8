"""The model beside other scores, on named groups of codes and on death."""

from dataclasses import replace

import numpy as np

from etl import icd
from etl.summary import Row
from model.evaluation.cohort import Cohort
from model.evaluation.curves import Curves
from model.evaluation.result import Evaluation, Scorer, evaluate
from model.vocabulary import DEATH, Vocabulary
from pipelines.disclosure import is_small
from pipelines.validation.boosting import boosted_scores
from pipelines.validation.figures import WITHHELD, calibration_points, decision_points, overview
from pipelines.validation.judging import Judge


def memberships(
    vocabulary: Vocabulary, groups: dict[str, tuple[str, ...]]
) -> dict[str, np.ndarray]:
    """The outcomes in each group, and last in `death`."""
    tokens = [outcome.token for outcome in vocabulary.outcomes]
    members = {
        name: np.array([len(token) == 3 and icd.is_within(token, codes) for token in tokens])
        for name, codes in groups.items()
    }
    return members | {DEATH: np.array(tokens) == DEATH}


def against_rivals(
    judge: Judge,
    whole: Evaluation,
    cohort: Cohort,
    everyone: Cohort,
    members: dict[str, np.ndarray],
    scores: list[tuple[str, str, np.ndarray]],
    deaths_complete: bool,
) -> Row:
    """`everyone` includes `cohort`. A score has its name, its group, and NaN for whoever lacks it."""
    groups = np.array(list(members.values()))
    cohort, wanted = replace(cohort, groups=groups), (groups & judge.wanted).any(1)
    (risks, baseline), curves = judge.risks(cohort), Curves(len(groups))
    by_age_sex = evaluate(cohort, _stored(risks, baseline), wanted, judge.min_cases, curves)
    report, tokens = {}, np.array(cohort.history.vocabulary.tokens[: groups.shape[1]])
    place = np.searchsorted(everyone.history.subject_ids, cohort.history.subject_ids)
    for i, name in enumerate(members):
        only = np.arange(len(groups)) == i
        rows = [{"against": "age and sex", **overview(by_age_sex, only)}]
        own = {score: values for score, group, values in scores if group == name}
        if by_age_sex.judged[i]:
            own["gradient boosting"] = boosted_scores(replace(everyone, groups=groups), i)[place]
        for rival, values in own.items():
            known = np.flatnonzero(np.isfinite(values))
            score = _stored(risks[known], np.repeat(values[known, None], len(groups), 1))
            found = evaluate(cohort.take(known), score, wanted & only, judge.min_cases)
            rows.append(
                {"against": rival, **overview(found, only), "predicted_over_observed": None}
            )
        is_complete = name != DEATH or deaths_complete
        if any(map(is_small, whole.cases[groups[i]])):  # the rest could be subtracted
            rows = [row | WITHHELD for row in rows]
        if not is_complete:
            rows[0]["predicted_over_observed"] = None
        report[name] = {
            "tokens": tokens[groups[i]].tolist(),
            "rivals": rows,
            "calibration": calibration_points(curves.of(i)) * is_complete,
            "decisions": decision_points(curves.of(i)) * is_complete,
        }
    return report


def _stored(risks: np.ndarray, rival: np.ndarray) -> Scorer:
    return lambda people: (risks[people], rival[people])
