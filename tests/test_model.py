"""The network, its likelihood and its training, against values worked out by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from model.baseline import cases_and_years
from model.hazards.likelihood import Moments
from model.risk import baseline_risks, model_risks
from tests.lives import REPEATING, VOCABULARY, linked_lives, lives, network, trainer


def mean_loss(net, life, horizon=0, copies=4000):
    many = life.take(np.zeros(copies, int))
    loss, count = net.loss(many, np.random.default_rng(0).random((copies, 2)), horizon)
    return loss.item() / count


def risks(net, histories, age, start, end, of=model_risks):
    people = lives(histories)
    return of(net, people, *(np.full(len(people), days) for days in (age, start, end)))


def test_unknown_tokens_go_and_aliases_keep_the_first_occurrence():
    life = lives(
        {
            1: [
                (9, "death"),
                (9, "bmi_high"),
                (5, "E11"),
                (3, "E14"),
                (4, "X99"),
                (0, "I21"),
                (0, "sex_male"),
            ]
        }
    )
    assert [VOCABULARY.tokens[i] for i in life.tokens] == [
        "sex_male",
        "I21",
        "E11",
        "bmi_high",
        "death",
    ]
    assert life.ages.tolist() == [0, 0, 3, 9, 9]


def test_the_likelihood_counts_only_time_and_events_at_risk():
    # I21 is history, C61 is of the other sex, and the days between the two spans are unseen.
    woman = lives(
        {1: [(0, "sex_female"), (50, "I21"), (300, "C61"), (400, "E11"), (900, "death")]},
        {1: [(100, 500), (700, 900)]},
    )
    by_hand = (0.3 * 300 + 0.1 * 600) / 365.25 - math.log(0.3) - math.log(0.1)
    assert mean_loss(network(constant=True), woman) == pytest.approx(by_hand, abs=0.003)
    cases, years = cases_and_years(woman)
    assert cases.sum((1, 2)).tolist() == [0, 1, 0, 1]
    assert years.sum((1, 2)) * 365.25 == pytest.approx([0, 300, 0, 600])


def test_a_repeat_has_its_own_rate():
    history = [(0, "sex_female"), (50, "I21"), (200, "I21"), (300, "E11"), (400, "I21")]
    woman, net = lives({1: history}, {1: [(100, 500)]}, REPEATING), network(True, REPEATING)
    net.again.data = torch.tensor([1.0, 2, 3, 1]).log()
    years = (0.3 * 200 + 0.6 * 200 + 0.6 * 400 + 0.1 * 400) / 365.25
    by_hand = years - math.log(0.3) - 2 * math.log(0.6)
    assert mean_loss(net, woman) == pytest.approx(by_hand, abs=0.003)
    assert cases_and_years(woman)[0].sum((1, 2)).tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("length", [7, 8, 9, 12, 13, 31])
def test_a_window_holds_the_sex_and_the_latest_tokens(length):
    net = network(window=8)
    net.transformer.blocks = net.transformer.blocks[:1]  # deeper layers pass older tokens on
    life = [(0, "sex_male"), *((100 * n, "bmi_high") for n in range(1, length))]
    whole = net.read(lives({1: life}))
    for row in range(length):
        seen = [life[0], *life[max(row // 4 - 1, 0) * 4 + 1 : row + 1]]
        torch.testing.assert_close(whole.attended[row], net.read(lives({1: seen})).attended[-1])


@pytest.mark.parametrize("layers", [0, 1, 2])
def test_the_last_states_are_those_of_reading_every_token(layers):
    net = network(window=8)
    net.transformer.blocks = net.transformer.blocks[:layers]
    habits = ["bmi_high", "E11", "I21"]
    each = lives(
        {
            n: [(0, "sex_male"), *((100 * i, habits[i * n % 3]) for i in range(1, n))]
            for n in range(1, 20)
        }
    )
    last = each.history.counts.cumsum() - 1
    for alone, among_all in zip(net.read_last(each), net.read(each), strict=True):
        torch.testing.assert_close(alone, among_all[last])


def test_looking_back_gives_the_rates_of_a_history_that_ends_there():
    net, whole = network(window=4), linked_lives(8000, 1)
    assert len(list(whole.batches(len(whole)))) > 1
    ages = np.random.default_rng(0).integers(0, whole.last_ages + 50, (3, len(whole)))
    looking_back = net.looking_back(whole, ages)
    for age in ages:
        cut = replace(whole, history=whole.history[whole.ages <= age[whole.history.person]])
        asked = cut.take(some := np.arange(1, len(cut), 2)), age[some]
        torch.testing.assert_close(
            looking_back(*asked).log_rates(100), net.outlook(*asked).log_rates(100)
        )


def test_a_long_life_loses_neither_events_nor_exposure():
    habits = [(day, "bmi_high") for day in range(1, 3000)]
    life = lives({1: [(0, "sex_female"), (5, "E11"), *habits, (3000, "I21")]}, {1: [(0, 3650)]})
    by_hand = (0.3 * 5 + 0.2 * 3000 + 0.1 * 3650) / 365.25 - math.log(0.3 * 0.2)
    assert mean_loss(network(constant=True), life, copies=20) == pytest.approx(by_hand, abs=0.01)


def test_older_tokens_fade_by_their_age():
    net, life = network(), lives({1: [(0, "sex_male"), (30_000, "E11"), (30_700, "I21")]})
    terms = (net.transformer.embedding.weight + net.fading.weight)[life.tokens]
    by_hand = torch.tensor([0, math.exp(-700 / 730.5), 1]) @ terms
    torch.testing.assert_close(net.read(life).fading[-1], by_hand)


def test_a_days_diagnoses_are_all_predicted_from_the_day_before(monkeypatch):
    life = lives(
        {1: [(0, "sex_male"), (150, "C61"), (400, "E11"), (400, "I21")]}, {1: [(200, 400)]}
    )
    net, asked = network(), []
    at = net.at
    monkeypatch.setattr(net, "at", lambda *a: asked.append(a[-1]) or at(*a))
    mean_loss(net, life, 100, copies=1)
    assert set(asked[0].row) == {1}


def test_a_state_depends_on_neither_later_tokens_nor_other_people():
    net, past = network(), [(0, "sex_male"), (100, "E11")]
    crowd = {
        n: [(0, "sex_female"), *((day, "bmi_high") for day in range(1, 9 * n))] for n in (2, 3)
    }
    at = Moments(np.array([1]), np.array([150.0]), np.array([0]))
    alone, together = (
        net.at(people, net.read(people), at)[0]
        for people in (lives({1: past}), lives({1: [*past, (200, "I21")], **crowd}))
    )
    torch.testing.assert_close(alone, together)


def test_risks_at_constant_rates_have_their_closed_form():
    risk = risks(network(constant=True), {1: [(0, "sex_male")]}, 20_000, 365, 1096)[0]
    years = 731 / 365.25
    expected = [r / (r + 0.1) * -math.expm1(-(r + 0.1) * years) for r in (0.4, 0.3, 0.2)]
    assert risk == pytest.approx([*expected, -math.expm1(-0.1 * years)], rel=1e-5)


def test_risks_are_probabilities_that_never_fall_with_the_horizon():
    net, man = network(), {1: [(0, "sex_male"), (100, "E11")]}
    curve = np.stack([risks(net, man, 20_000, 0, days)[0] for days in range(1, 3653, 41)])
    assert (np.diff(curve, axis=0) >= 0).all()
    assert 0 < curve.min() < curve.max() <= 1


def test_training_recovers_true_risks_under_late_entry_and_drop_out():
    net = trainer(8000).run()
    well, ill = [(0, "sex_female")], [(0, "sex_female"), (19_000, "E11")]
    found = risks(net, {1: well, 2: ill}, 20_000, 0, 365)
    assert found[:, 3] == pytest.approx(0.0198, rel=0.2)
    assert found[0, 1] == pytest.approx(0.0293, rel=0.2)
    assert found[:, 2] == pytest.approx([0.0109, 0.0761], rel=0.25)
    by_age = risks(net, {1: well, 2: ill}, 20_000, 0, 365, of=baseline_risks)
    assert found[0, 2] < by_age[0, 2] == by_age[1, 2] < found[1, 2]
