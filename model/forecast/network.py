"""Visits through a learned embedding into a backbone, which corrects a linear forecast."""

import numpy as np
import torch
from torch import Tensor, nn

from model.forecast.backbones import LanguageModel, Recurrent
from model.forecast.visits import Visits

FARTHEST = 8  # standard deviations
RIDGE = 3.0
VISITS_PER_BATCH = 1024

type Tables = tuple[Tensor, Tensor, Tensor]  # standardised values, 0 where missing; mask; context


class Forecaster(nn.Module):
    """At each visit, the standardised target at each lead. With no backbone it is a ridge regression."""

    mean: Tensor
    scale: Tensor

    def __init__(self, train: Visits, backbone: LanguageModel | Recurrent | None) -> None:
        super().__init__()
        seen = np.ma.masked_invalid(train.values.reshape(-1, train.values.shape[2]))
        spread = seen.std(0, dtype=float).filled(0)
        self.register_buffer("mean", torch.tensor(seen.mean(0, dtype=float).filled(0)).float())
        self.register_buffer("scale", torch.tensor(np.where(spread > 0, spread, 1)).float())
        summaries, later = summarise(*self.tables(train)), self.standardised(train.later)
        self.linear = nn.Linear(summaries.shape[2], later.shape[2])
        self._regress(summaries, later)
        self.backbone = backbone
        if backbone:
            self.embedding = nn.Linear(2 * len(self.mean) + train.context.shape[2], backbone.width)
            self.head = nn.Linear(backbone.width, later.shape[2])
            for weight in self.head.parameters():
                nn.init.zeros_(weight)

    def forward(self, values: Tensor, mask: Tensor, context: Tensor) -> Tensor:
        forecast = self.linear(summarise(values, mask, context))
        if not self.backbone:
            return forecast
        states = self.backbone(self.embedding(torch.cat([values, mask, context], 2)))
        # A language model's states have a few huge coordinates, which would swamp the rest.
        return forecast + self.head(torch.tanh(states)) / states.shape[2] ** 0.5

    def tables(self, visits: Visits) -> Tables:
        values, context = (
            torch.as_tensor(t, device=self.mean.device) for t in (visits.values, visits.context)
        )
        standardised = ((values - self.mean) / self.scale).clamp(-FARTHEST, FARTHEST)
        return standardised.nan_to_num(), values.isfinite().float(), context

    def standardised(self, targets: np.ndarray) -> Tensor:
        return (torch.as_tensor(targets, device=self.mean.device) - self.mean[0]) / self.scale[0]

    @torch.no_grad()
    def forecast(self, visits: Visits) -> np.ndarray:
        """In the target's unit, and the shape of `visits.later`."""
        self.eval()
        found = np.zeros_like(visits.later)
        for people in like_lengths(visits.lengths, VISITS_PER_BATCH):
            own = self(*self.tables(visits.take(people))) * self.scale[0] + self.mean[0]
            found[people, : own.shape[1]] = own.cpu().numpy()
        return found

    @torch.no_grad()
    def _regress(self, summaries: Tensor, later: Tensor) -> None:
        for lead, targets in enumerate(later.unbind(2)):
            known = targets.isfinite()
            rows = nn.functional.pad(summaries[known], (0, 1), value=1).double()
            square = rows.T @ rows + RIDGE * torch.eye(rows.shape[1])
            fitted = torch.linalg.solve(
                square, rows.T @ targets[known].clamp(-FARTHEST, FARTHEST).double()
            )
            self.linear.weight[lead], self.linear.bias[lead] = fitted[:-1], fitted[-1]


def summarise(values: Tensor, mask: Tensor, context: Tensor) -> Tensor:
    """Each visit's own readings, and the mean of each feature up to it."""
    counts = mask.cumsum(1)
    means, visits = values.cumsum(1) / counts.clamp(min=1), counts[:, :, :1].clamp(min=1)
    before = nn.functional.pad(values[:, :-1, :1], (0, 0, 1, 0))
    parts = [values, mask, means, counts.clamp(max=1), before, means[:, :, :1] / visits, 1 / visits]
    return torch.cat([*parts, context], 2)


def like_lengths(lengths: np.ndarray, visits: int) -> list[np.ndarray]:
    """Batches of about so many visits, in which little is padding."""
    order = np.argsort(lengths, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(lengths[order].cumsum() // visits)) + 1)
