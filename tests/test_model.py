"""The network, its likelihood and its training, against values worked out by hand."""

import math
import time

import numpy as np
import pytest
import torch

from model.baseline import cases_and_years
from model.errors import ModelError
from model.likelihood import negative_log_likelihood
from model.network import Moments, Network
from model.presets import recipe_for
from model.risk import baseline_risks, model_risks
from model.training import Trainer
from model.transformer import Shape
from tests.lives import VOCABULARY, linked_lives, lives

RATES = {"C61": 0.4, "E11": 0.3, "I21": 0.2, "death": 0.1}


def network(constant=False):
    torch.manual_seed(0)
    net = Network(VOCABULARY, Shape(layers=2, width=16, heads=2)).eval()
    for weight in net.parameters():
        torch.nn.init.normal_(weight, std=0 if constant else 0.2)
    if constant:
        net.bias.data = torch.tensor(list(RATES.values())).log()
    return net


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
    rng = np.random.default_rng(0)
    many = woman.take(np.zeros(4000, int))
    assert negative_log_likelihood(
        network(constant=True), many, 0, rng
    ).item() / 4000 == pytest.approx(by_hand, abs=0.003)
    cases, years = cases_and_years(woman)
    assert cases.sum((1, 2)).tolist() == [0, 1, 0, 1]
    assert years.sum((1, 2)) * 365.25 == pytest.approx([0, 300, 0, 600])


def test_a_days_diagnoses_are_all_predicted_from_the_day_before(monkeypatch):
    life = lives(
        {1: [(0, "sex_male"), (150, "C61"), (400, "E11"), (400, "I21")]}, {1: [(200, 400)]}
    )
    net, asked = network(), []
    log_rates = net.log_rates
    monkeypatch.setattr(net, "log_rates", lambda *a: asked.append(a[-1]) or log_rates(*a))
    negative_log_likelihood(net, life, 100, np.random.default_rng(0))
    assert set(asked[0].row) == {1}


def test_a_state_depends_on_neither_later_tokens_nor_other_people():
    net, past = network(), [(0, "sex_male"), (100, "E11")]
    crowd = {
        n: [(0, "sex_female"), *((day, "bmi_high") for day in range(1, 9 * n))] for n in (2, 3)
    }
    at = Moments(np.array([1]), np.array([150.0]), np.array([0]))
    alone, together = (
        net.log_rates(people, net.read(people), at)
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


def trainer(people=1500, seed=0):
    train = linked_lives(people, 1)
    return Trainer(train, linked_lives(people // 4, 2), recipe_for("small", train), 3000, seed)


def test_training_recovers_true_risks_under_late_entry_and_drop_out():
    net = trainer(8000).run()
    well, ill = [(0, "sex_female")], [(0, "sex_female"), (19_000, "E11")]
    found = risks(net, {1: well, 2: ill}, 20_000, 0, 365)
    assert found[:, 3] == pytest.approx(0.0198, rel=0.2)
    assert found[0, 1] == pytest.approx(0.0293, rel=0.2)
    assert found[:, 2] == pytest.approx([0.0109, 0.0761], rel=0.25)
    by_age = risks(net, {1: well, 2: ill}, 20_000, 0, 365, of=baseline_risks)
    assert found[0, 2] < by_age[0, 2] == by_age[1, 2] < found[1, 2]


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path):
    def stop(progress):
        if progress.step == 55:
            raise KeyboardInterrupt

    whole, steps = trainer().run(), []
    with pytest.raises(KeyboardInterrupt):
        trainer().run(resume_file=tmp_path / "state", report=stop)
    resumed = trainer().run(resume_file=tmp_path / "state", report=lambda p: steps.append(p.step))
    assert steps[0] == 41
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_training_stops_at_its_deadline(monkeypatch):
    run = trainer()
    monkeypatch.setattr(time, "monotonic", lambda: run.progress.step)
    run.run(deadline=7)
    assert (run.progress.step, run.progress.converged) == (7, False)


def test_a_loss_that_is_not_finite_stops_training():
    run = trainer()
    run.network.bias.data[1] = math.nan
    with pytest.raises(ModelError, match="not finite"):
        run.run()
