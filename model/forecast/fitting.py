"""Fine-tuning a forecaster, and keeping the weights that did best on the validation people."""

import copy
import itertools
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional

from model.errors import ModelError
from model.forecast.backbones import LanguageModel
from model.forecast.network import Forecaster, like_lengths
from model.forecast.visits import Visits

VISITS_PER_STEP, STEPS_BETWEEN_CHECKS, PATIENCE, WARM_UP = 256, 50, 10, 10
RATE, RATE_OF_LINEAR, RATE_OF_LANGUAGE_MODEL = 3e-3, 3e-4, 1e-4


def fit(
    network: Forecaster,
    train: Visits,
    validation: Visits,
    seconds: float,
    steps: int | None,
    seed: int,
) -> int:
    """Until the validation people stop gaining, or a limit is met. Returns the steps taken."""
    assert network.backbone
    is_large = isinstance(network.backbone, LanguageModel)
    rates = {
        network.backbone: RATE_OF_LANGUAGE_MODEL if is_large else RATE,
        network.embedding: RATE,
        network.head: RATE,
        network.linear: RATE_OF_LINEAR,
    }
    groups = [{"params": [*part.parameters()], "lr": rate} for part, rate in rates.items()]
    optimiser = torch.optim.AdamW(groups, fused=True)
    warm_up = torch.optim.lr_scheduler.LinearLR(optimiser, 1 / WARM_UP, total_iters=WARM_UP)
    errors, best = [_error(network, validation)], copy.deepcopy(network.state_dict())
    deadline, step = time.monotonic() + seconds, 0
    for step, batch in enumerate(_batches(train, seed), 1):
        later = network.standardised(batch.later)
        known = later.isfinite()
        network.train(not is_large)  # its dropout is slow, and stopping early does that work
        forecast = network(*network.tables(batch))
        loss = functional.smooth_l1_loss(forecast[known], later[known], beta=0.2)
        if not loss.isfinite():
            raise ModelError(f"The loss of the forecast was not finite at step {step}.")
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        warm_up.step()
        is_over = step == steps or time.monotonic() > deadline
        if is_over or step % STEPS_BETWEEN_CHECKS == 0:
            errors.append(_error(network, validation))
            if errors[-1] < min(errors[:-1]):
                best = copy.deepcopy(network.state_dict())
            if is_over or np.argmin(errors) < len(errors) - PATIENCE:
                break
    network.load_state_dict(best)
    return step


def _batches(train: Visits, seed: int) -> Iterator[Visits]:
    rng = np.random.default_rng(seed)
    for _ in itertools.count():
        shuffled = rng.permutation(len(train))
        batches = like_lengths(train.lengths[shuffled], VISITS_PER_STEP)
        yield from (train.take(shuffled[batches[n]]) for n in rng.permutation(len(batches)))


def _error(network: Forecaster, visits: Visits) -> float:
    return float(np.nanmean(np.abs(network.forecast(visits) - visits.later)))
