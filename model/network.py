"""The default network: a history in, the rate of every outcome out, now or at any lead."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model.baseline import Baseline, age_sex_basis
from model.lives import YEAR, Lives
from model.packing import Packing
from model.transformer import Shape, Transformer
from model.vocabulary import Vocabulary

TIME_SCALES = (7, 30, 120, YEAR, 3 * YEAR, 10 * YEAR)
FADING_DAYS = 2 * YEAR
TALLY_GAIN = 4


class States(NamedTuple):
    """What is known after each token."""

    attended: Tensor
    lasting: Tensor  # the sum of the tokens so far
    fading: Tensor  # the same, with older tokens counting for less


@dataclass(frozen=True)
class Moments:
    """When rates are asked for. `row` is the last token known `lead` days before `age`."""

    row: np.ndarray
    age: np.ndarray
    lead: np.ndarray


class Network(nn.Module):
    """Log rates are the age-sex baseline's, plus what a head reads from the state.

    Attention averages, but risks add up, so two running sums of the tokens stand beside it.
    """

    time_scales: Tensor

    def __init__(self, vocabulary: Vocabulary, shape: Shape) -> None:
        super().__init__()
        width, tokens = shape.width, len(vocabulary.tokens)
        self.shape, self.outcomes = shape, len(vocabulary.outcomes)
        self.transformer = Transformer(tokens, shape)
        self.lasting = nn.Embedding(tokens, width)
        self.fading = nn.Embedding(tokens, width)
        self.baseline = Baseline(self.outcomes)
        self.register_buffer("time_scales", torch.tensor(TIME_SCALES), persistent=False)
        time_features = len(self.baseline.coefficients) + 2 * len(TIME_SCALES)
        self.head_in = nn.Linear(2 * width + time_features, 2 * width)
        self.head_out = nn.Linear(2 * width, width + 3)
        self.bias = nn.Parameter(torch.zeros(self.outcomes))
        for weight in (self.lasting.weight, self.fading.weight):
            nn.init.normal_(weight, std=0.02)
        for weight in self.head_out.parameters():
            nn.init.zeros_(weight)

    def tensor(self, values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.bias.device)

    def read(self, lives: Lives) -> States:
        tokens, ages = self.tensor(lives.tokens, torch.long), self.tensor(lives.ages)
        packing = Packing(lives.history.counts, tokens.device)
        shared = self.transformer.embedding(tokens)
        return States(
            self.transformer(tokens, ages, packing),
            packing.within_lives(lambda rows: rows.cumsum(1), shared + self.lasting(tokens)),
            packing.within_lives(_faded_sums, shared + self.fading(tokens), ages),
        )

    def log_rates(self, lives: Lives, states: States, at: Moments) -> Tensor:
        """[moment, outcome], a year."""
        row, lead = self.tensor(at.row, torch.long), self.tensor(at.lead)[:, None]
        since = self.tensor(at.age - lives.ages[at.row])[:, None]
        sex = self.tensor(lives.sex[lives.history.person[at.row]])
        age_sex = age_sex_basis(self.tensor(at.age), sex)
        attended, lasting, fading = (state.index_select(0, row) for state in states)
        tally = TALLY_GAIN * (lasting + fading * (-since / FADING_DAYS).exp())
        clocks = [(-days / self.time_scales).exp() for days in (since, lead)]

        hidden = functional.gelu(self.head_in(torch.cat([attended, tally, age_sex, *clocks], 1)))
        change, more_tally, more_attended, level = self.head_out(hidden).split(
            [self.shape.width, 1, 1, 1], 1
        )
        reading = change + tally * (1 + more_tally) + attended * more_attended
        tied = self.transformer.embedding.weight[: self.outcomes]
        weights = torch.cat([tied.T, self.baseline.coefficients, torch.ones_like(self.bias)[None]])
        return torch.addmm(self.bias, torch.cat([reading, age_sex, level], 1), weights)


def _faded_sums(rows: Tensor, ages: Tensor) -> Tensor:
    elapsed = (ages[:, :, None] - ages[:, None]).clamp(min=0)
    return (-elapsed / FADING_DAYS).exp().tril() @ rows
