"""The published network and loss. Its logits are log rates a day, tied to the embeddings."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from model.delphi.walk import DelphiWalk
from model.lives import YEAR, Lives
from model.network import Network, Outlook
from model.packing import Packing
from model.sequences import NO_EVENTS, REGULAR_NO_EVENTS, Sequences, random_no_events
from model.shape import Shape
from model.vocabulary import SEX_TOKENS, Vocabulary
from model.walk import Start

CONTEXT = 48
LEAST_WAIT = 0.1  # days
EARLIEST_SHIFT, LATEST_SHIFT = -7300, 14_600  # of a lifestyle token in training, in days
PADDING_ROW, NO_EVENT_ROW = 0, 1


class DelphiNetwork(Network):
    """`rows` is the embedding of each token and, last, of no event.

    `columns` is what each embedding predicts: an outcome, then no event, then nothing.
    """

    kind = "delphi"
    draws = NO_EVENTS + CONTEXT + 1
    rows: Tensor
    columns: Tensor

    def __init__(self, vocabulary: Vocabulary, shape: Shape, embeddings: int | None = None) -> None:
        tokens, outcomes = len(vocabulary.tokens), len(vocabulary.outcomes)
        super().__init__(vocabulary, shape, embeddings or tokens + 2)
        self.register_buffer("rows", torch.tensor([*range(2, tokens + 2), NO_EVENT_ROW]))
        columns = torch.full((embeddings or tokens + 2,), outcomes + 1)
        columns[NO_EVENT_ROW], columns[2 : outcomes + 2] = outcomes, torch.arange(outcomes)
        self.register_buffer("columns", columns)

    def token_rows(self) -> dict[str, dict[str, int]]:
        rows = zip([*self.vocabulary.tokens, "no event"], self.rows.tolist(), strict=True)
        return {"transformer.embedding.weight": {"padding": PADDING_ROW, **dict(rows)}}

    def decayed(self) -> list[nn.Parameter]:
        return [layer.weight for layer in self.modules() if isinstance(layer, nn.Linear)]  # type: ignore[misc]

    def encode(self, steps: Sequences) -> tuple[Tensor, Tensor]:
        return self.rows[self.tensor(steps.token, torch.long)], self.tensor(steps.age)

    def logits(self, states: Tensor) -> Tensor:
        return states @ self.transformer.embedding.weight.T

    def rates(self, states: Tensor) -> Tensor:
        """[state, outcome or no event], a year. Two embeddings of one outcome add up."""
        each = (
            (self.transformer.embedding.weight @ states.T).clamp_(max=-math.log(LEAST_WAIT)).exp_()
        )
        summed = each.new_zeros(self.outcomes + 2, len(states))
        summed.index_add_(0, self.columns, each, alpha=YEAR)
        summed[: self.outcomes] *= self.recalibration.exp()[:, None]
        return summed[:-1].T.contiguous()

    def read_inputs(self, steps: Sequences) -> Tensor:
        """The state at each of `steps.inputs`, which sees no token of its target's day."""
        inputs = steps[steps.inputs]
        seen = steps.before(steps.inputs + 1)
        sees = np.where(seen < 0, -1, np.searchsorted(steps.inputs, seen))
        packing = Packing(inputs.counts, self.device, self.shape.window, sees)
        return self.transformer(*self.encode(inputs), packing.attend)

    def loss(self, lives: Lives, draws: np.ndarray, horizon: int) -> tuple[Tensor, int]:
        steps, no_events = Sequences.of(lives, CONTEXT + 1), REGULAR_NO_EVENTS
        if self.training:
            is_habit = steps.token >= self.outcomes + len(SEX_TOKENS)
            shift = (
                EARLIEST_SHIFT + (LATEST_SHIFT - EARLIEST_SHIFT) * draws[steps.person, steps.place]
            )
            steps = replace(steps, age=steps.age + np.floor(shift) * is_habit)
            no_events = random_no_events(draws[:, -NO_EVENTS:])
        return self.loss_of(steps.with_no_events(no_events).last(CONTEXT + 1))

    def loss_of(self, steps: Sequences) -> tuple[Tensor, int]:
        """Which token is next, and how long until it. Tokens of one day share their wait."""
        if not len(inputs := steps.inputs):
            return sum(weight.sum() for weight in self.parameters()) * torch.zeros(()), 0
        since = np.where((seen := steps.before(inputs + 1)) < 0, inputs, seen)
        waits = self.tensor(np.maximum(steps.age[since + 1] - steps.age[since], 1))
        targets = self.encode(steps[inputs + 1])[0]
        is_predicted = self.columns < self.outcomes + 1
        if not self.training:
            is_predicted[NO_EVENT_ROW] = False
        counted = is_predicted[targets].nonzero()[:, 0]
        logits = self.logits(self.read_inputs(steps).index_select(0, counted))
        if not self.training:
            logits.masked_fill_(~is_predicted, -math.inf)
        # Any column gives the log of the total rate, and the targets' are at hand.
        chosen, log_share = (
            table.gather(1, targets[counted, None])[:, 0]
            for table in (logits, logits.log_softmax(1))
        )
        log_total = -torch.log((log_share - chosen).exp() + LEAST_WAIT)
        waiting = log_total.exp() * (waits[counted] + LEAST_WAIT) - log_total
        return (waiting - log_share).sum(), len(counted)

    def up_to(self, lives: Lives, age: np.ndarray) -> Sequences:
        """With no-event tokens as in validation, and one more at `age`."""
        regular = np.where(age[:, None] > REGULAR_NO_EVENTS, REGULAR_NO_EVENTS, np.inf)
        return Sequences.of(lives).with_no_events(np.column_stack([regular, age]), age)

    def outlook(self, lives: Lives, age: np.ndarray) -> Outlook:
        steps = self.up_to(lives, age)
        state = self.transformer.last_states(*self.encode(steps), steps.counts)
        log_rates = self.rates(state)[:, :-1].log()
        return Outlook(state, lambda _: log_rates)

    def along(self, lives: Lives, steps: Sequences) -> Callable[[np.ndarray], Tensor]:
        states = self.read_inputs(steps)

        def log_rates(rows: np.ndarray) -> Tensor:
            among_inputs = self.tensor(np.searchsorted(steps.inputs, rows), torch.long)
            return self.rates(states[among_inputs])[:, :-1].log()

        return log_rates

    def walk(self, start: Start) -> DelphiWalk:
        return DelphiWalk(self, start)

    def outcome_embeddings(self) -> Tensor:
        return self.transformer.embedding.weight[self.rows[: self.outcomes]]
