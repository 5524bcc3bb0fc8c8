"""Futures from the published network: rates are constant until the next token."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from model.sequences import NO_EVENT
from model.walk import Start, Walk

if TYPE_CHECKING:
    from model.delphi.network import DelphiNetwork


class DelphiWalk(Walk):
    rows = (*Walk.rows, "state")

    def __init__(self, network: DelphiNetwork, start: Start) -> None:
        again = torch.full((network.outcomes,), float(network.vocabulary.repeats))
        super().__init__(network, start, again.to(network.device))
        self.network, steps = network, network.up_to(start.lives, start.age)
        self.state = self.cache.read(*network.encode(steps), steps.counts)[self.person]

    def draw(self) -> Tensor:
        rates = self.network.rates(self.state)
        rates[:, :-1] *= self.weight
        wait = self.wait(rates.sum(1))
        self.expose(slice(None), rates[:, :-1], wait.minimum(self.end - self.age))
        self.age += wait
        tokens = self.pick(rates)
        return tokens.masked_fill(tokens == self.network.outcomes, NO_EVENT)

    def read(self, tokens: Tensor, is_first: Tensor) -> None:
        self.state = self.cache.extend(self.network.rows[tokens], self.age.float())
