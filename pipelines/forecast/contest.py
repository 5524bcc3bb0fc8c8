"""Every forecaster, trained on the same people and scored on the same `longitudinal` ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from model.device import best_device, repeatable
from model.forecast.backbones import LanguageModel, Recurrent
from model.forecast.fitting import fit
from model.forecast.network import Forecaster, summarise
from model.forecast.visits import Visits
from pipelines import progress

PRETRAINED, CARRIED = "pretrained language model", "carry-forward"
# Each share of the training people, and the share of the time that a language model gets on it.
SIZES = {1.0: 0.34, 0.2: 0.11}
TIME_OF_LSTM = 0.05
TREES = {"objective": "reg:absoluteerror", "max_depth": 4, "eta": 0.08, "min_child_weight": 10}


@dataclass(frozen=True)
class Entrant:
    name: str
    people: int
    steps: int | None
    forecasts: np.ndarray  # of the test people's `later`
    network: Forecaster | None = None


@dataclass(frozen=True)
class Contest:
    train: Visits
    validation: Visits
    test: Visits
    model: str
    minutes: float
    seed: int

    def entrants(self) -> Iterator[Entrant]:
        """The first is the pretrained model on all the training people."""
        for share, time_share in SIZES.items():
            train = self.train.take(np.arange(math.ceil(share * len(self.train))))
            yield (pretrained := self._tuned(PRETRAINED, train, time_share))
            yield self._tuned("the same, not pretrained", train, time_share, pretrained.steps)
            yield self._tuned("LSTM", train, TIME_OF_LSTM)
            linear = Forecaster(train, None)
            yield Entrant("XGBoost", len(train), None, self._boosted(linear, train))
            yield Entrant("ridge regression", len(train), None, linear.forecast(self.test))
            carried = np.broadcast_to(self.test.values[:, :, :1], self.test.later.shape)
            yield Entrant(CARRIED, len(train), None, carried)

    def _tuned(
        self, name: str, train: Visits, time_share: float, steps: int | None = None
    ) -> Entrant:
        """With `steps`, those are its limit in place of the time."""
        device = best_device()
        with progress.step(f"{name}, on {len(train):,} people"), repeatable(device, self.seed):
            backbone = (
                Recurrent() if name == "LSTM" else LanguageModel(self.model, name == PRETRAINED)
            )
            network = Forecaster(train, backbone).to(device)
            seconds = math.inf if steps else 60 * self.minutes * time_share
            taken = fit(network, train, self.validation, seconds, steps, self.seed)
            return Entrant(name, len(train), taken, network.forecast(self.test), network)

    def _boosted(self, linear: Forecaster, train: Visits) -> np.ndarray:
        """The change from the last value, from what the ridge regression reads."""
        import xgboost

        def examples(visits: Visits, lead: int) -> tuple[np.ndarray, xgboost.DMatrix]:
            change = visits.later[:, :, lead] - visits.values[:, :, 0]
            known = np.isfinite(change)
            return known, xgboost.DMatrix(
                summarise(*linear.tables(visits)).numpy()[known], change[known]
            )

        forecasts = np.repeat(self.test.values[:, :, :1], train.later.shape[2], 2)
        for lead in range(train.later.shape[2]):
            learnt, tuning, (known, asked) = (
                examples(train, lead)[1],
                examples(self.validation, lead)[1],
                examples(self.test, lead),
            )
            if all(matrix.num_row() for matrix in (learnt, tuning, asked)):
                trees = xgboost.train(
                    TREES,
                    learnt,
                    400,
                    evals=[(tuning, "v")],
                    early_stopping_rounds=20,
                    verbose_eval=False,
                )
                forecasts[known, lead] += trees[: trees.best_iteration + 1].predict(asked)
        return forecasts
