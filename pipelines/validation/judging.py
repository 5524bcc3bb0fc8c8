"""A network's risks for a cohort, judged against age and sex."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from model.evaluation.cohort import Cohort
from model.evaluation.curves import Curves
from model.evaluation.result import Evaluation, evaluate
from model.network import Foresight, Network
from model.risk import baseline_risks, in_batches, model_risks
from pipelines.progress import Update


def risks_of(
    network: Network, cohort: Cohort, risks: Callable[..., np.ndarray] = model_risks
) -> np.ndarray:
    """[person, outcome or group], within each one's window."""
    groups, when = cohort.groups, (cohort.age, cohort.start, cohort.end)
    out = np.empty((len(cohort), network.outcomes if groups is None else len(groups)), np.float32)
    return in_batches(risks, network, cohort.history, *when, out=out, groups=groups)


@dataclass(frozen=True)
class Judge:
    network: Network
    wanted: np.ndarray  # the outcomes that the bundle learnt and the site records
    min_cases: int
    outlook: Foresight | None = None  # in place of the network's

    def risks(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """The model's and the baseline's."""
        own = risks_of(self.network, cohort, partial(model_risks, outlook=self.outlook))
        return own, risks_of(self.network, cohort, baseline_risks)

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
