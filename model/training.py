"""Training, until the schedule ends, the validation people stop gaining or the time is up."""

import copy
import ctypes
import math
import platform
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import cast

import numpy as np
import torch

from model import checkpoint
from model.device import best_device, repeatable
from model.errors import ModelError
from model.lives import MOST_TOKENS_PER_BATCH, Lives
from model.network import Network
from model.presets import Recipe, network_class
from model.team import Team

STALLS_BEFORE_STOPPING = 4  # each halves the learning rate
LEAST_GAIN = 0.003  # of all that has been gained so far; a check that gains less is a stall
TOKENS_BY_OUTCOMES = 6_000_000  # in a piece of a batch, which bounds its memory
SMALLER_IN_A_CHECK = 5  # which is quicker where there is no gradient to add up
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KIND_HIDDEN = 0.3  # each kind of input is hidden so often, for the sites that lack it
NEWEST_CHECK = 0.1  # its weight in the moving average that the published schedule goes by


@dataclass
class Progress:
    """Losses are those of the validation people."""

    step: int = 0
    stalls: int = 0
    first_loss: float = math.inf
    last_loss: float = math.inf
    best_loss: float = math.inf
    best_step: int = 0


def _keep_freed_memory() -> None:
    """Else glibc hands a step's tensors back to the system, and the next step faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in [(M_MMAP_THRESHOLD, 2**25), (M_TRIM_THRESHOLD, 2**30)]:
            ctypes.CDLL(None).mallopt(option, size)


class Trainer:
    """Every random draw comes from the seed and the step.

    So a resumed run repeats a whole one, and a team's processes share out one process's batch.
    """

    def __init__(
        self,
        train: Lives,
        validation: Lives,
        recipe: Recipe,
        horizon: int,
        seed: int,
        team: Team | None = None,
        parent: Network | None = None,
        on_cpu: bool = False,
    ) -> None:
        self.train, self.recipe, self.horizon, self.seed = train, recipe, horizon, seed
        self.team = team or Team()
        _keep_freed_memory()
        checked = self._rng(0).permutation(len(validation))[: recipe.people_checked]
        self.validation = validation.take(checked)
        if self.team.size > recipe.people_per_batch:
            raise ModelError(f"A batch has {recipe.people_per_batch} people: use fewer processes.")
        with repeatable(cpu := torch.device("cpu"), seed):
            self.network = network_class(recipe.kind)(train.vocabulary, recipe.shape)
        self.network.prepare(train)
        self.network.to(cpu if on_cpu else best_device())
        if parent:
            self.network.inherit(parent)
        # A running average of the weights is what gets judged and kept: it needs no known end.
        self.average, self.best = (copy.deepcopy(self.network).eval() for _ in range(2))
        self.weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        decayed = self.network.decayed()
        spared = [weight for weight in self.weights if not any(weight is d for d in decayed)]
        self.optimiser = torch.optim.AdamW(
            [
                {"params": decayed, "weight_decay": recipe.weight_decay},
                {"params": spared, "weight_decay": 0.0},
            ],
            betas=(0.9, 0.99),
            fused=True,
        )
        self.progress = Progress()
        self._draws = self.network.draws + len(train.vocabulary.kinds)  # for each person
        self._epoch, self._order = -1, np.zeros(0, int)

    @property
    def share_done(self) -> float:
        if self.recipe.steps:
            return self.progress.step / self.recipe.steps
        return self.progress.stalls / STALLS_BEFORE_STOPPING

    def run(
        self,
        deadline: float = math.inf,
        steps: int | None = None,
        resume_file: Path | None = None,
        report: Callable[[Progress], None] = lambda _: None,
    ) -> Network:
        """The best network found within `steps` and before `deadline`, on `time.monotonic`."""
        networks = {"network": self.network, "average": self.average, "best": self.best}

        def save() -> None:
            if resume_file and not self.team.rank:
                checkpoint.save(resume_file, networks, self.optimiser, asdict(self.progress))

        started = time.monotonic()
        loss = self._validation_loss()
        deadline -= 1.5 * (time.monotonic() - started)  # leave time for the last check
        self.progress = Progress(first_loss=loss, last_loss=loss, best_loss=loss)
        if resume_file and resume_file.exists():
            self.progress = Progress(**checkpoint.restore(resume_file, networks, self.optimiser))
        while self.share_done < 1 and self.progress.step < (steps or math.inf):
            if self._is_late(deadline):
                break
            self._step()
            if self.progress.step % self.recipe.steps_between_checks == 0:
                self._check()
                save()
            report(self.progress)
        if self.progress.step % self.recipe.steps_between_checks:
            save()  # before a check that a longer run would not make
            self._check(may_stall=False)
        return self.best

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])

    def _is_late(self, deadline: float) -> bool:
        """On any process's clock, so that all stop at one step."""
        late = self.network.tensor(np.array([time.monotonic() >= deadline]))
        self.team.add_up([late])
        return bool(late)

    def _next_people(self) -> np.ndarray:
        size = self.recipe.people_per_batch
        if self.recipe.steps:
            return self._rng(1, self.progress.step).integers(len(self.train), size=size)
        epoch, batch = divmod(self.progress.step, len(self.train) // size)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._rng(1, epoch).permutation(len(self.train))
        return self._order[batch * size : (batch + 1) * size]

    def _step(self) -> None:
        people, progress = self._next_people(), self.progress
        progress.step += 1
        for group in self.optimiser.param_groups:
            group["lr"] = self.recipe.rate(progress.step, progress.stalls)
        rng = self._rng(2, progress.step)
        draws = rng.random((len(people), self._draws))
        self.optimiser.zero_grad()
        with repeatable(self.network.device, int(rng.integers(2**62)) + self.team.rank):
            totals = self._losses(self.network, self.train, people, draws)
        gradients = [cast(torch.Tensor, weight.grad) for weight in self.weights]
        self.team.add_up([totals, *gradients])
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        self._demand_finite(float(totals[0] + norm))
        # One division takes the mean and clips it.
        torch._foreach_div_(
            gradients, max(float(totals[1]), float(norm) / self.recipe.largest_gradient, 1)
        )
        self.optimiser.step()
        pull = max(1 / self.recipe.steps_averaged, 5 / (progress.step + 5))
        with torch.no_grad():
            torch._foreach_lerp_([*self.average.parameters()], [*self.network.parameters()], pull)

    def _losses(
        self, network: Network, lives: Lives, people: np.ndarray, draws: np.ndarray
    ) -> torch.Tensor:
        """The sum and count of this process's share, a piece at a time. Gradients add up."""
        totals, mine = torch.zeros(2, device=network.device), self.team.share
        tokens = min(MOST_TOKENS_PER_BATCH, TOKENS_BY_OUTCOMES // network.outcomes)
        tokens //= 1 if network.training else SMALLER_IN_A_CHECK
        lives, (draws, of_kinds) = lives.take(people[mine]), np.hsplit(draws[mine], [network.draws])
        if lives.vocabulary.kinds:
            lives = lives.without(of_kinds < KIND_HIDDEN)
        for rows, piece in lives.batches(2 * self.recipe.people_per_batch, tokens):
            loss, count = network.loss(piece, draws[rows], self.horizon)
            if loss.requires_grad:
                loss.backward()
            totals += torch.stack([loss.detach(), loss.new_tensor(count)])
        return totals

    def _check(self, may_stall: bool = True) -> None:
        loss, progress = self._validation_loss(), self.progress
        self._demand_finite(loss)
        if not self.recipe.steps:
            enough = LEAST_GAIN * (progress.first_loss - progress.best_loss)
            progress.stalls += may_stall and not loss < progress.best_loss - enough
        elif progress.step > self.recipe.steps_between_checks:
            loss = NEWEST_CHECK * loss + (1 - NEWEST_CHECK) * progress.last_loss
        progress.last_loss = loss
        if loss < progress.best_loss:
            progress.best_loss, progress.best_step = loss, progress.step
            self.best.load_state_dict(self.average.state_dict())

    def _demand_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise ModelError(
                f"The loss was not finite at step {self.progress.step}; no bundle is written."
            )

    @torch.no_grad()
    def _validation_loss(self) -> float:
        # The same draws each time, so that losses can be compared.
        draws = self._rng(3).random((len(self.validation), self._draws))
        with repeatable(self.average.device, self.seed):
            totals = self._losses(self.average, self.validation, np.arange(len(draws)), draws)
        self.team.add_up([totals])
        return float(totals[0] / totals[1].clamp(min=1))
