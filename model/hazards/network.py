"""The default network: a history in, the rate of every outcome out, now or at any lead."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from model.baseline import age_sex_basis
from model.hazards.likelihood import Moments, negative_log_likelihood
from model.hazards.starting_values import company_log_odds, log_repeat_ratios
from model.hazards.walk import HazardWalk
from model.lives import YEAR, Lives
from model.network import Foresight, Network, Outlook
from model.packing import Packing, sum_by_life
from model.sequences import Sequences
from model.shape import Shape
from model.vectors import changes_of_mean
from model.vocabulary import Vocabulary
from model.walk import Start

TIME_SCALES = (7, 30, 120, YEAR, 3 * YEAR, 10 * YEAR)
FADING_DAYS = 2 * YEAR
MIDDLE_AGE = 75 * YEAR
TALLY_GAIN = 4

type LastStates = Callable[[Tensor, Tensor, np.ndarray, Tensor | None], Tensor]


class States(NamedTuple):
    """What is known after each token."""

    attended: Tensor
    lasting: Tensor  # the sum of the tokens so far, repeats aside
    fading: Tensor  # the same, with older tokens counting for less


class HazardNetwork(Network):
    """Log rates are the age-sex baseline's, plus what a head reads from the state.

    Attention averages, but risks add up, so two running sums of the tokens stand beside it.
    """

    kind = "hazards"
    draws = 2
    time_scales: Tensor
    everything_and_death: Tensor

    def __init__(self, vocabulary: Vocabulary, shape: Shape, embeddings: int | None = None) -> None:
        width, tokens = shape.width, embeddings or len(vocabulary.tokens)
        super().__init__(vocabulary, shape, tokens)
        self.lasting = nn.Embedding(tokens, width)
        self.fading = nn.Embedding(tokens, width)
        self.register_buffer("time_scales", torch.tensor(TIME_SCALES), persistent=False)
        shifted = torch.stack(
            [torch.ones(self.outcomes), torch.arange(self.outcomes) == self.outcomes - 1]
        )
        self.register_buffer("everything_and_death", shifted, persistent=False)
        time_features = len(self.baseline.coefficients) + 2 * len(TIME_SCALES)
        self.head_in = nn.Linear(2 * width + time_features, 2 * width)
        self.head_out = nn.Linear(2 * width, width + 3)
        self.bias = nn.Parameter(torch.zeros(self.outcomes))
        # Death follows other clocks than diseases do, and has the cases to afford weights of its own.
        self.mortality = nn.Parameter(torch.zeros(2 * width + time_features))
        self.company = nn.Linear(2 * width, 1)  # the log odds of a further diagnosis that day
        # What a log rate gains once its disease has been had, where repeats are tokens.
        self.again = nn.Parameter(torch.zeros(self.outcomes), requires_grad=vocabulary.repeats)
        self.readers = nn.ModuleDict(
            {
                token: nn.Linear(len(centre), width, bias=False)
                for token, (centre, _) in vocabulary.vectors.items()
            }
        )
        for weight in (self.lasting.weight, self.fading.weight):
            nn.init.normal_(weight, std=0.02)
        for weight in (
            *self.head_out.parameters(),
            *self.readers.parameters(),
            self.company.weight,
        ):
            nn.init.zeros_(weight)
        nn.init.constant_(self.company.bias, -30)

    @torch.no_grad()
    def prepare(self, train: Lives) -> None:
        super().prepare(train)
        self.company.bias.fill_(company_log_odds(train))
        if self.vocabulary.repeats:
            self.again.copy_(self.tensor(log_repeat_ratios(train)))

    def token_rows(self) -> dict[str, dict[str, int]]:
        rows = {token: row for row, token in enumerate(self.vocabulary.tokens)}
        outcomes = {token: row for token, row in rows.items() if row < self.outcomes}
        embeddings = ("transformer.embedding.weight", "lasting.weight", "fading.weight")
        return dict.fromkeys(embeddings, rows) | dict.fromkeys(("bias", "again"), outcomes)

    def decayed(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight.dim() > 1]

    def read(self, lives: Lives) -> States:
        tokens, ages = self.tensor(lives.tokens, torch.long), self.tensor(lives.ages)
        packing = Packing(lives.history.counts, self.device, self.shape.window)
        attended = self.transformer(tokens, ages, packing.attend, added=self.embed_vectors(lives))
        terms, growth = self._grown_terms(lives)
        whole = Packing(lives.history.counts, self.device)
        lasting, fading = whole.within_lives(lambda rows: rows.cumsum(1), terms).chunk(2, 1)
        return States(attended, lasting, fading / growth)

    def read_last(self, lives: Lives, attend: LastStates | None = None) -> States:
        """The same after each life's last token alone."""
        tokens, ages = self.tensor(lives.tokens, torch.long), self.tensor(lives.ages)
        counts, attend = lives.history.counts, attend or self.transformer.last_states
        attended = attend(tokens, ages, counts, self.embed_vectors(lives))
        (terms, growth), lengths = self._grown_terms(lives), self.tensor(counts, torch.long)
        lasting, fading = sum_by_life(terms, lengths).chunk(2, 1)
        return States(attended, lasting, fading / growth[lengths.cumsum(0) - 1])

    def embed_vectors(self, lives: Lives, as_changes: bool = False) -> Tensor | None:
        """[row, feature]: of each vector, or of its change to the mean of the life's so far."""
        if not self.readers:
            return None
        embedded = torch.zeros(len(lives.tokens), self.shape.width, device=self.device)
        for token, reader in self.readers.items():
            rows, numbers = lives.vectors_of(token)
            if as_changes:
                numbers = changes_of_mean(lives.history.person[rows], numbers)
            own = reader(self.tensor(numbers)) / numbers.shape[1] ** 0.5
            embedded = embedded.index_add(0, self.tensor(rows, torch.long), own)
        return embedded

    def add_to_sums(
        self, lasting: Tensor, fading: Tensor, tokens: Tensor, is_first: Tensor, days_on: Tensor
    ) -> tuple[Tensor, Tensor]:
        more_lasting, more_fading = self._terms(tokens, is_first)
        return lasting + more_lasting, _faded(fading, days_on) + more_fading

    def head(
        self, known: Sequence[Tensor], sex: Tensor, age: Tensor, since: Tensor, lead: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log rates a year [moment, outcome], and the log odds of `company`."""
        (attended, lasting, fading), age_sex = known, age_sex_basis(age, sex)
        tally = TALLY_GAIN * (lasting + _faded(fading, since))
        clocks = [(-days[:, None] / self.time_scales).exp() for days in (since, lead)]
        features = torch.cat([attended, tally, age_sex, *clocks], 1)
        hidden = functional.gelu(self.head_in(features))
        change, more_tally, more_attended, level = self.head_out(hidden).split(
            [self.shape.width, 1, 1, 1], 1
        )
        reading = change + tally * (1 + more_tally) + attended * more_attended
        tied = self.outcome_embeddings().T
        mortality = torch.cat([hidden, age_sex, *clocks], 1) @ self.mortality[:, None]
        weights = torch.cat([tied, self.baseline.coefficients, self.everything_and_death])
        log_rates = torch.addmm(
            self.bias + self.recalibration,
            torch.cat([reading, age_sex, level, mortality], 1),
            weights,
        )
        return log_rates, self.company(hidden.detach())[:, 0]

    def at(self, lives: Lives, states: States, moments: Moments) -> tuple[Tensor, Tensor]:
        row = self.tensor(moments.row, torch.long)
        sex = lives.sex[lives.history.person[moments.row]]
        since = moments.age - lives.ages[moments.row]
        known = [state.index_select(0, row) for state in states]
        return self.head(known, *map(self.tensor, (sex, moments.age, since, moments.lead)))

    def loss(self, lives: Lives, draws: np.ndarray, horizon: int) -> tuple[Tensor, int]:
        loss, company = negative_log_likelihood(self, lives, draws, horizon)
        return loss + company if self.training else loss, len(lives)

    def outlook(self, lives: Lives, age: np.ndarray) -> Outlook:
        return self._outlook(self.read_last(lives), lives, age)

    @torch.no_grad()
    def looking_back(self, lives: Lives, ages: np.ndarray) -> Foresight:
        """No state sees a later token, so one reading serves every cut."""
        rows, kept = np.unique(lives.row_at(np.arange(len(lives)), ages.clip(min=0))), []
        for people, batch in lives.batches(len(lives)):
            own = rows - lives.history.starts[people[0]]
            own = self.tensor(own[(own >= 0) & (own < len(batch.tokens))], torch.long)
            kept.append(torch.cat([state[own] for state in self.read(batch)], 1))
        states = torch.cat(kept or [torch.empty(0)])

        def outlook(cut: Lives, age: np.ndarray) -> Outlook:
            first = lives.history.starts[lives.subject_ids.searchsorted(cut.subject_ids)]
            place = self.tensor(rows.searchsorted(first + cut.history.counts - 1), torch.long)
            return self._outlook(States(*states[place].chunk(3, 1)), cut, age)

        return outlook

    def along(self, lives: Lives, steps: Sequences) -> Callable[[np.ndarray], Tensor]:
        states = self.read(lives)

        def log_rates(rows: np.ndarray) -> Tensor:
            age = steps.age[rows]
            known = lives.row_at(steps.person[rows], age.astype(int))
            return self.at(lives, states, Moments(known, age + 0.5, 0 * age))[0]

        return log_rates

    def walk(self, start: Start) -> HazardWalk:
        return HazardWalk(self, start)

    def outcome_embeddings(self) -> Tensor:
        return self.transformer.embedding.weight[: self.outcomes]

    def _outlook(self, known: States, lives: Lives, age: np.ndarray) -> Outlook:
        sex, ages, since = map(self.tensor, (lives.sex, age, age - lives.last_ages))

        def log_rates(lead: float) -> Tensor:
            return self.head(known, sex, ages + lead, since + lead, torch.full_like(ages, lead))[0]

        return Outlook(known.lasting + _faded(known.fading, since), log_rates)

    def _grown_terms(self, lives: Lives) -> tuple[Tensor, Tensor]:
        """What each row adds to the two sums, and what the fading one is then divided by."""
        tokens, is_first = self.tensor(lives.tokens, torch.long), self.tensor(lives.is_first)
        lasting, fading = self._terms(tokens, is_first)
        # The sums hold the mean of a kind's vectors, and the latest level of a measurement.
        if (changes := self.embed_vectors(lives, as_changes=True)) is not None:
            lasting, fading = lasting + changes, fading + changes
        if self.vocabulary.edges:
            replaced = self.tensor(lives.replaced, torch.long)
            old_lasting, old_fading = self._terms(replaced.clamp(min=0), replaced >= 0)
            lasting, fading = lasting - old_lasting, fading - old_fading
        # Letting later terms grow fades the earlier ones. Centred, that stays within float32.
        ages = self.tensor(lives.ages).clamp(max=2 * MIDDLE_AGE)[:, None]
        growth = ((ages - MIDDLE_AGE) / FADING_DAYS).exp()
        return torch.cat([lasting, fading * growth], 1), growth

    def _terms(self, tokens: Tensor, is_first: Tensor) -> tuple[Tensor, Tensor]:
        shared, counts = self.transformer.embedding(tokens), is_first[:, None]
        return (shared + self.lasting(tokens)) * counts, (shared + self.fading(tokens)) * counts


def _faded(sums: Tensor, days: Tensor) -> Tensor:
    return sums * (-days[:, None] / FADING_DAYS).exp()
