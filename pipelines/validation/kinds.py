"""What each kind of input adds: the model, against itself with that kind hidden."""

from dataclasses import replace

import numpy as np

from etl.inputs import PREFIXES
from etl.summary import Row
from model.evaluation.cohort import Cohort
from model.evaluation.result import Evaluation, evaluate
from pipelines.reports.tables import flat
from pipelines.validation.figures import overview, plain
from pipelines.validation.judging import Judge, risks_of


def by_kind(judge: Judge, cohort: Cohort, whole: Evaluation) -> tuple[list[Row], list[Row]]:
    """A row for each kind that the bundle reads, and one for each kind and judged disease."""
    vocabulary, overall, each = cohort.history.vocabulary, [], []
    names = {prefix: prefix[:-1] for prefix in vocabulary.kinds}
    names |= {prefix: name for name, prefix in PREFIXES.items()}
    for number, prefix in enumerate(vocabulary.kinds):
        hidden = np.arange(len(vocabulary.kinds)) == number

        def score(people: np.ndarray, hidden: np.ndarray = hidden) -> tuple[np.ndarray, np.ndarray]:
            some = cohort.take(people)
            poorer = some.history.without(np.tile(hidden, (len(some), 1)))
            return risks_of(judge.network, some), risks_of(
                judge.network, replace(some, history=poorer)
            )

        found = evaluate(cohort, score, judge.wanted, judge.min_cases)
        is_recorded = (vocabulary.kind_of[cohort.history.tokens] == number).any()
        name = names[prefix] + " (not recorded here)" * (not is_recorded)
        overall.append({"kind": name, **overview(found, whole.diseases)})
        for i, aucs in found.discrimination.items():
            figures = {"auc": aucs.auc, "auc_without": aucs.baseline_auc, "gain": aucs.lead}
            row = flat({column: plain(estimate) for column, estimate in figures.items()})
            each.append({"kind": names[prefix], "token": vocabulary.tokens[i], **row})
    return overall, each
