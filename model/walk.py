"""Lives that are being continued, a token at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from model.cache import Cache
from model.lives import NEVER, YEAR, Lives
from model.network import Network


@dataclass(frozen=True)
class Start:
    """`lives` end at `age`; each is continued `futures` times, up to `end`."""

    lives: Lives
    age: np.ndarray
    end: np.ndarray
    futures: int
    seed: int


class Walk(ABC):
    """The tensors named in `rows` have a row for each future that is still going."""

    rows: tuple[str, ...] = ("future", "person", "age", "end", "had", "weight")

    def __init__(self, network: Network, start: Start, again: Tensor) -> None:
        """`again` is what each outcome's rate is multiplied by once it has been had."""
        self.generator = torch.Generator(network.device).manual_seed(start.seed)
        self.future = torch.arange(len(start.lives) * start.futures, device=network.device)
        self.person = self.future // start.futures
        self.again, self.cache = again, Cache(network.transformer, self.person)
        self.age, self.end = (
            network.tensor(days, torch.float64)[self.person] for days in (start.age, start.end)
        )
        onsets = network.tensor(start.lives.onsets(), torch.int32)
        self.had = (onsets != NEVER)[self.person]
        self.weight = torch.where(onsets == NEVER, 1, again * (onsets >= 0))[self.person]
        # Where it is set, [person, outcome]: the rates of first onsets, integrated over the futures.
        self.expected: Tensor | None = None

    @abstractmethod
    def draw(self) -> Tensor:
        """Moves `age` to each future's next token, or past `end`. Returns outcomes or NO_EVENT."""

    @abstractmethod
    def read(self, tokens: Tensor, is_first: Tensor) -> None:
        """Adds the tokens to the histories."""

    def step(self) -> tuple[Tensor, Tensor, Tensor]:
        """The futures that got an outcome, which it was, and the day of age."""
        tokens = self.draw()
        within = self.age <= self.end
        hit = (within & (tokens >= 0)).nonzero()[:, 0]
        events = self.future[hit], tokens[hit], self.age[hit].ceil().long()
        is_first = ~self.had.gather(1, tokens.clamp(min=0)[:, None])[:, 0]
        self.had[hit, tokens[hit]] = True
        self.weight[hit, tokens[hit]] = self.again[tokens[hit]]
        going = (within & (tokens != len(self.again) - 1)).nonzero()[:, 0]
        if len(going) < len(tokens):
            for name in self.rows:
                setattr(self, name, getattr(self, name).index_select(0, going))
            self.cache.keep(going)
        if len(going):
            self.read(tokens[going], is_first[going])
        return events

    def uniform(self, like: Tensor) -> Tensor:
        options = {"generator": self.generator, "device": like.device, "dtype": torch.float64}
        return torch.rand(len(like), **options)  # type: ignore[call-overload]

    def wait(self, rate: Tensor) -> Tensor:
        """In days, at a rate a year."""
        return -YEAR * torch.log1p(-self.uniform(rate)) / rate.clamp(min=1e-30)

    def pick(self, rates: Tensor) -> Tensor:
        """A column of each row, in proportion to its rate."""
        running = rates.cumsum(1)
        point = ((1 - self.uniform(rates)) * running[:, -1]).to(rates.dtype)
        return torch.searchsorted(running, point[:, None])[:, 0]

    def expose(self, rows: Tensor | slice, rates: Tensor, days: Tensor) -> None:
        if self.expected is not None:
            first = rates.masked_fill(self.had[rows], 0) * (days / YEAR).float()[:, None]
            self.expected.index_add_(0, self.person[rows], first)
