"""Training repeats itself: after a stop, and over several processes."""

import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from model import kernels, training
from model.bundle import Bundle
from model.errors import ModelError
from model.presets import PUBLISHED
from tests.conftest import ROOT, takes_minutes
from tests.lives import trainer

SMALL_DELPHI = {"preset": "delphi-2m-demo", "layers": 1, "width": 24}
PROGRAMS = Path(sys.executable).parent


@pytest.mark.parametrize("choice", [{}, SMALL_DELPHI], ids=["default", "with dropout"])
def test_a_killed_run_resumes_to_the_same_weights(tmp_path, choice):
    script = f"""
import os, pathlib
from tests.lives import trainer
trainer(**{choice}).run(steps=90, resume_file=pathlib.Path({str(tmp_path / "state")!r}),
    report=lambda progress: progress.step == 55 and os.kill(os.getpid(), 9))"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -signal.SIGKILL
    whole, resumed, steps = trainer(**choice), trainer(**choice), []
    whole.run(steps=90)
    resumed.run(steps=90, resume_file=tmp_path / "state", report=lambda p: steps.append(p.step))
    assert steps == list(range(41, 91))
    for name in ("network", "best"):
        first, second = (getattr(run, name).state_dict() for run in (whole, resumed))
        torch.testing.assert_close(first, second, rtol=0, atol=0)


@takes_minutes
def test_two_torchrun_processes_give_one_processs_loss(demo, tmp_path):
    train = [PROGRAMS / "castalia", "train", demo / "sites/north.toml", "--steps", "30", "--out"]
    torchrun = [
        PROGRAMS / "torchrun",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--no-python",
    ]
    runs = []
    for launcher, out in [([], tmp_path / "one"), (torchrun, tmp_path / "two")]:
        done = subprocess.run(
            [*launcher, *train, out],
            cwd=demo.parent,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
        )
        assert done.stdout.count("Trained for 30 steps") == 1, done.stderr
        runs.append(Bundle.load(out).origin["training"])
    one, two = runs
    assert one["best_loss"] < one["first_loss"] - 0.01
    assert two["best_loss"] == pytest.approx(one["best_loss"], abs=1e-4)


def test_the_published_schedule():
    rates = [PUBLISHED["delphi-2m"].rate(step, 0) for step in (500, 1000, 100_500, 200_000)]
    assert rates == pytest.approx([3e-4, 6e-4, 3.3e-4, 6e-5])


def test_another_seed_gives_other_weights():
    first, second = (trainer(seed=seed).run(steps=3).head_in.weight for seed in (0, 1))
    assert not torch.equal(first, second)


def test_training_stops_at_its_deadline(monkeypatch):
    run = trainer()
    monkeypatch.setattr(time, "monotonic", lambda: run.progress.step)
    run.run(deadline=7)
    assert (run.progress.step, run.share_done) == (7, 0)


def test_a_loss_that_is_not_finite_stops_training():
    run = trainer()
    run.network.bias.data[1] = math.nan
    with pytest.raises(ModelError, match="not finite"):
        run.run()


def test_a_step_taken_in_pieces_is_the_same_step(monkeypatch):
    whole, pieces = trainer(), trainer()
    whole.run(steps=5)
    monkeypatch.setattr(training, "TOKENS_BY_OUTCOMES", 400)
    pieces.run(steps=5)
    torch.testing.assert_close(
        pieces.network.state_dict(), whole.network.state_dict(), atol=1e-5, rtol=0
    )


def test_a_run_whose_time_ran_out_goes_on(tmp_path, monkeypatch):
    first, second, whole = trainer(), trainer(), trainer()
    whole.run(steps=12)
    monkeypatch.setattr(time, "monotonic", lambda: first.progress.step)
    first.run(deadline=7, resume_file=tmp_path / "state")
    steps = []
    second.run(steps=12, resume_file=tmp_path / "state", report=lambda p: steps.append(p.step))
    assert steps == [8, 9, 10, 11, 12]
    torch.testing.assert_close(second.best.state_dict(), whole.best.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("masked", [False, True])
def test_the_cpu_kernels_give_torchs_values_and_gradients(masked):
    torch.manual_seed(0)
    mixed, weights = torch.randn(4, 9, 3, 2, 10, requires_grad=True), torch.randn(4, 9, 2, 10)
    mask = (
        torch.where(torch.rand(4, 1, 9, 9) + torch.eye(9) > 0.5, 0, -torch.inf) if masked else None
    )
    parts = (part.transpose(1, 2) for part in mixed.unbind(2))
    stock = functional.scaled_dot_product_attention(*parts, mask, is_causal=not masked)
    expected = functional.gelu(3 * stock.transpose(1, 2), approximate="tanh")
    found = kernels.gelu(3 * kernels.attention(mixed, mask, 0), "tanh")
    gradients = [torch.autograd.grad(each, mixed, weights)[0] for each in (found, expected)]
    assert torch.allclose(found, expected, atol=1e-5)
    assert torch.allclose(*gradients, atol=1e-4)


def test_dropout_drops_its_share_in_each_position_and_keeps_the_mean():
    torch.manual_seed(0)
    left = kernels.dropout(torch.ones(100_001, 4), 0.1)
    assert (left == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.004)
    assert left.mean().item() == pytest.approx(1, abs=0.003)
