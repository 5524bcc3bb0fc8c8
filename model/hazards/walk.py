"""Futures from the default network."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from model.sequences import NO_EVENT
from model.walk import Start, Walk

if TYPE_CHECKING:
    from model.hazards.network import HazardNetwork

# A rate is held for twice the time since the last token, within these limits in days.
SHORTEST_HOLD, LONGEST_HOLD = 10, 365


class HazardWalk(Walk):
    """Days with diagnoses come at a lower rate than diagnoses do, and bring several each.

    As in training, all of a day's are drawn from `known`, the state before that day.
    """

    rows = (*Walk.rows, "sex", "known", "latest", "more", "today")

    def __init__(self, network: HazardNetwork, start: Start) -> None:
        super().__init__(network, start, network.again.exp() * network.vocabulary.repeats)
        self.network, lives = network, start.lives
        states = network.read_last(lives, self.cache.read)
        known = torch.cat([*states, network.tensor(lives.last_ages)[:, None]], 1)
        self.known = self.latest = known[self.person]
        self.sex = network.tensor(lives.sex)[self.person]
        self.more = torch.zeros_like(self.person, dtype=torch.bool)
        self.today = torch.zeros_like(self.had)  # with repeats, what a day has brought so far

    def draw(self) -> Tensor:
        tokens = torch.full_like(self.person, NO_EVENT)
        rows = torch.arange(len(tokens), device=tokens.device)
        while len(rows):
            age, end, more, known = (
                self.age[rows],
                self.end[rows],
                self.more[rows],
                self.known[rows],
            )
            hold = (2 * (age - known[:, -1])).clamp(SHORTEST_HOLD, LONGEST_HOLD).minimum(end - age)
            moment = torch.where(more, age - 0.5, age + hold / 2).float()
            log_rates, company = self.network.head(
                known[:, :-1].chunk(3, 1), self.sex[rows], moment, moment - known[:, -1], 0 * moment
            )
            rates = log_rates.clamp_(max=8).exp_().mul_(self.weight[rows])
            if self.network.vocabulary.repeats:
                rates.masked_fill_(self.today[rows], 0)
            diseases, death, company = rates[:, :-1].sum(1), rates[:, -1], company.sigmoid()
            days_rate = death + diseases * (1 - company)
            more = more & (diseases > 0)
            wait = self.wait(days_rate).masked_fill(more, 0)
            self.expose(rows, rates, wait.minimum(hold))
            is_hit = wait <= hold
            is_over = ~is_hit & (hold >= end - age)
            self.age[rows] = torch.where(is_hit, (age + wait).ceil(), age + hold + is_over)

            hit = is_hit.nonzero()[:, 0]
            dies = ~more[hit] & (self.uniform(hit) * days_rate[hit] < death[hit])
            tokens[rows[hit]] = self.pick(rates[hit, :-1]).masked_fill(dies, len(self.again) - 1)
            self.more[rows] = is_hit & (self.uniform(rows) < company)
            if self.network.vocabulary.repeats:
                self.today[rows[hit], tokens[rows[hit]]] = True
                self.today[rows[~self.more[rows]]] = False
            rows = rows[~is_hit & ~is_over]
        return tokens

    def read(self, tokens: Tensor, is_first: Tensor) -> None:
        age = self.age.float()
        _, lasting, fading = self.latest[:, :-1].chunk(3, 1)
        sums = self.network.add_to_sums(lasting, fading, tokens, is_first, age - self.latest[:, -1])
        self.latest = torch.cat([self.cache.extend(tokens, age), *sums, age[:, None]], 1)
        self.known = torch.where(self.more[:, None], self.known, self.latest)
