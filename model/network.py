"""What a network must do. Training, risks, sampling and evaluation ask for nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from model.baseline import Baseline
from model.lives import Lives
from model.sequences import Sequences
from model.shape import Shape
from model.transformer import Transformer
from model.vocabulary import Vocabulary

if TYPE_CHECKING:
    from model.walk import Start, Walk


class Outlook(NamedTuple):
    """Of lives at the end of their histories."""

    state: Tensor
    log_rates: Callable[[float], Tensor]  # [person, outcome], a year, at a lead in days


type Foresight = Callable[[Lives, np.ndarray], Outlook]


class Network(nn.Module, ABC):
    kind: ClassVar[str]  # its name in a bundle
    draws: ClassVar[int]  # how many uniform numbers its loss takes for each life
    recalibration: Tensor

    def __init__(self, vocabulary: Vocabulary, shape: Shape, embeddings: int | None = None) -> None:
        super().__init__()
        self.vocabulary, self.shape, self.outcomes = vocabulary, shape, len(vocabulary.outcomes)
        self.transformer = Transformer(embeddings or len(vocabulary.tokens), shape)
        self.baseline = Baseline(self.outcomes)
        self.register_buffer("recalibration", torch.zeros(self.outcomes))  # added to the log rates

    @property
    def device(self) -> torch.device:
        return self.baseline.coefficients.device

    def tensor(self, values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def prepare(self, train: Lives) -> None:
        """Fit what needs no gradient."""
        self.baseline.fit(train)

    @torch.no_grad()
    def inherit(self, parent: Network) -> None:
        """Take the weights of one of this kind and shape. Tokens that it lacks keep their own."""
        theirs, own_rows, their_rows = (
            dict(parent.named_parameters()),
            self.token_rows(),
            parent.token_rows(),
        )
        for name, weight in self.named_parameters():
            if name in own_rows:
                for token in own_rows[name].keys() & their_rows[name].keys():
                    weight[own_rows[name][token]] = theirs[name][their_rows[name][token]]
            elif name in theirs and theirs[name].shape == weight.shape:  # else of a new encoder
                weight.copy_(theirs[name])

    @abstractmethod
    def token_rows(self) -> dict[str, dict[str, int]]:
        """For each weight that has a row for a token or an outcome, those rows."""

    @abstractmethod
    def decayed(self) -> list[nn.Parameter]:
        """The weights that weight decay acts on."""

    @abstractmethod
    def loss(self, lives: Lives, draws: np.ndarray, horizon: int) -> tuple[Tensor, int]:
        """A sum, and the number that it is divided by. In eval mode it is the validation loss."""

    @abstractmethod
    def outlook(self, lives: Lives, age: np.ndarray) -> Outlook:
        """`lives` end at `age`."""

    def looking_back(self, lives: Lives, ages: np.ndarray) -> Foresight:
        """`outlook` for any of these lives, cut at any of `ages` [cut, person]. It may be quicker."""
        return self.outlook

    @abstractmethod
    def along(self, lives: Lives, steps: Sequences) -> Callable[[np.ndarray], Tensor]:
        """For any of `steps.inputs`, the log rates just after them."""

    @abstractmethod
    def walk(self, start: Start) -> Walk: ...

    @abstractmethod
    def outcome_embeddings(self) -> Tensor: ...
