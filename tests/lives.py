"""Small sets of lives for tests of the model."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from model.hazards.network import HazardNetwork
from model.lives import Lives
from model.presets import Choice
from model.shape import Shape
from model.training import Trainer
from model.vocabulary import Outcome, Vocabulary

VOCABULARY = Vocabulary(
    [
        Outcome("C61", cases=50, only_sex="male"),
        Outcome("E11", cases=50),
        Outcome("I21", cases=50),
        Outcome("death", cases=50),
    ],
    context=["bmi_high"],
    aliases={"E14": "E11"},
)
REPEATING = replace(VOCABULARY, repeats=True)
RATES = {"C61": 0.4, "E11": 0.3, "I21": 0.2, "death": 0.1}


def network(constant=False, vocabulary=VOCABULARY, **shape):
    """With random weights or, if `constant`, the RATES for everyone."""
    torch.manual_seed(0)
    net = HazardNetwork(vocabulary, Shape(layers=2, width=16, heads=2, **shape)).eval()
    for weight in net.parameters():
        torch.nn.init.normal_(weight, std=0 if constant else 0.2)
    if constant:
        net.bias.data = torch.tensor(list(RATES.values())).log()
        net.company.bias.data.fill_(-30)
    return net


def trainer(people=1500, team=None, **choice):
    train, choice = linked_lives(people, 1), Choice(**{"preset": "small"} | choice)
    recipe = replace(choice.recipe(train), steps_between_checks=40)
    return Trainer(train, linked_lives(people // 4, 2), recipe, 3000, choice.seed, team)


def lives(histories, exposure=None, vocabulary=VOCABULARY):
    """From {person: [(age, token), ...]} and {person: [(from, to), ...]}."""
    rows = [
        {"subject_id": p, "age_days": a, "token": t} for p, own in histories.items() for a, t in own
    ]
    spans = [
        {"subject_id": p, "from_age": a, "to_age": b}
        for p, own in (exposure or {}).items()
        for a, b in own
    ]
    return Lives.from_tables(
        vocabulary, pa.Table.from_pylist(rows), pa.Table.from_pylist(spans) if spans else None
    )


def linked_lives(people, seed):
    """Women who enter at 40 to 60. A year: E11 0.03, death 0.02, I21 0.01 or, after E11, 0.08."""
    rng, histories, exposure = np.random.default_rng(seed), {}, {}
    for person in range(people):
        entry = int(rng.integers(14_610, 21_915))
        wait = lambda rate: 1 + int(rng.exponential(365.25 / rate))  # noqa: E731
        e11, i21, death = entry + wait(0.03), entry + wait(0.01), entry + wait(0.02)
        if i21 > e11:
            i21 = e11 + wait(0.08)
        end = min(death, entry + wait(0.05), entry + 5000)
        onsets = [(e11, "E11"), (i21, "I21"), (death, "death")]
        histories[person] = [(0, "sex_female"), *(row for row in onsets if row[0] <= end)]
        exposure[person] = [(entry, end)]
    return lives(histories, exposure)
