"""A network's risks for a cohort, judged against age and sex."""

from dataclasses import dataclass

import numpy as np

from model.evaluation.cohort import Cohort
from model.evaluation.curves import Curves
from model.evaluation.result import Evaluation, evaluate
from model.network import Network
from model.risk import baseline_risks, in_batches, model_risks
from pipelines.progress import Update


@dataclass(frozen=True)
class Judge:
    network: Network
    wanted: np.ndarray  # the outcomes that the bundle learnt and the site records
    min_cases: int

    def risks(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """The model's and the baseline's, [person, outcome]."""
        outcomes = len(self.wanted if cohort.groups is None else cohort.groups)
        both = np.empty((2, len(cohort), outcomes), np.float32)
        when = cohort.age, cohort.start, cohort.end
        for out, risks in zip(both, (model_risks, baseline_risks), strict=True):
            in_batches(risks, self.network, cohort.history, *when, out=out, groups=cohort.groups)
        return both[0], both[1]

    def evaluate(
        self, cohort: Cohort, curves: Curves | None = None, update: Update | None = None
    ) -> Evaluation:
        done = 0

        def score(people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal done
            if update:
                update((done := done + len(people)) / len(cohort), "")
            return self.risks(cohort.take(people))

        return evaluate(cohort, score, self.wanted, self.min_cases, curves)
