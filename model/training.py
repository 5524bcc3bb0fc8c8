"""Training, until the validation people stop gaining or the time is up."""

import copy
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from model import checkpoint
from model.errors import ModelError
from model.likelihood import negative_log_likelihood
from model.lives import Lives
from model.network import Network
from model.presets import Recipe

WARM_UP_STEPS = 30
STALLS_BEFORE_STOPPING = 4  # each halves the learning rate
LEAST_GAIN = 0.003  # of all that has been gained so far; a check that gains less is a stall
VALIDATION_SHARE = 0.4  # of the people trained on between two checks


@dataclass
class Progress:
    """Losses are negative log likelihoods for each validation person."""

    step: int = 0
    stalls: int = 0
    first_loss: float = math.inf
    best_loss: float = math.inf
    best_step: int = 0

    @property
    def converged(self) -> bool:
        return self.stalls >= STALLS_BEFORE_STOPPING


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Trainer:
    """Every random draw comes from the seed and the step, so a resumed run repeats a whole one."""

    def __init__(
        self, train: Lives, validation: Lives, recipe: Recipe, horizon: int, seed: int
    ) -> None:
        self.train, self.recipe, self.horizon, self.seed = train, recipe, horizon, seed
        checked = VALIDATION_SHARE * recipe.steps_between_checks * recipe.people_per_batch
        self.validation = validation.take(self._rng(0).permutation(len(validation))[: int(checked)])
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network = Network(train.vocabulary, recipe.shape)
        self.network.baseline.fit(train)
        self.network.to(best_device())
        # A running average of the weights is what gets judged and kept: it needs no known end.
        self.average, self.best = (copy.deepcopy(self.network).eval() for _ in range(2))
        weights = list(self.network.parameters())
        self.optimiser = torch.optim.AdamW(
            [
                {
                    "params": [w for w in weights if w.dim() > 1],
                    "weight_decay": recipe.weight_decay,
                },
                {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0.0},
            ],
            betas=(0.9, 0.99),
            fused=True,
        )
        self.progress = Progress()
        self._epoch, self._order = -1, np.zeros(0, int)

    def run(
        self,
        deadline: float = math.inf,
        resume_file: Path | None = None,
        report: Callable[[Progress], None] = lambda _: None,
    ) -> Network:
        """The best network found before `deadline`, a value of `time.monotonic`."""
        networks = {"network": self.network, "average": self.average, "best": self.best}
        started = time.monotonic()
        loss = self._validation_loss()
        deadline -= 2 * (time.monotonic() - started)  # leave time for the last check
        self.progress = Progress(first_loss=loss, best_loss=loss)
        if resume_file and resume_file.exists():
            self.progress = Progress(**checkpoint.restore(resume_file, networks, self.optimiser))
        while not self.progress.converged and time.monotonic() < deadline:
            self._step()
            if self.progress.step % self.recipe.steps_between_checks == 0:
                self._check()
                if resume_file:
                    checkpoint.save(resume_file, networks, self.optimiser, asdict(self.progress))
            report(self.progress)
        if self.progress.step % self.recipe.steps_between_checks:
            self._check(may_stall=False)
        return self.best

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def _next_batch(self) -> Lives:
        size = self.recipe.people_per_batch
        epoch, batch = divmod(self.progress.step, len(self.train) // size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._rng(1, epoch).permutation(len(self.train))
        return self.train.take(self._order[batch * size : (batch + 1) * size])

    def _step(self) -> None:
        lives, progress = self._next_batch(), self.progress
        progress.step += 1
        rate = (
            self.recipe.learning_rate * min(1, progress.step / WARM_UP_STEPS) / 2**progress.stalls
        )
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        rng = self._rng(2, progress.step)
        loss = negative_log_likelihood(self.network, lives, self.horizon, rng) / len(lives)
        if not loss.isfinite():
            raise ModelError(
                f"The loss was not finite at step {progress.step}; no bundle is written."
            )
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 5.0, foreach=True)
        self.optimiser.step()
        pull = max(1 / self.recipe.steps_averaged, 5 / (progress.step + 5))
        with torch.no_grad():
            torch._foreach_lerp_([*self.average.parameters()], [*self.network.parameters()], pull)

    def _check(self, may_stall: bool = True) -> None:
        loss, progress = self._validation_loss(), self.progress
        enough = LEAST_GAIN * (progress.first_loss - progress.best_loss)
        progress.stalls += may_stall and not loss < progress.best_loss - enough
        if loss < progress.best_loss:
            progress.best_loss, progress.best_step = loss, progress.step
            self.best.load_state_dict(self.average.state_dict())

    @torch.no_grad()
    def _validation_loss(self) -> float:
        rng = self._rng(3)  # the same draws each time, so that losses can be compared
        batches = self.validation.batches(4 * self.recipe.people_per_batch)
        losses = (negative_log_likelihood(self.average, b, self.horizon, rng) for _, b in batches)
        return float(sum(losses)) / len(self.validation)
