"""A GPU gives the CPU's answers, and the same again."""

import copy
import json
from dataclasses import astuple

import numpy as np
import pytest
import torch

from etl.simulator import NORTH, simulate, write_omop
from model.risk import model_risks
from model.sampling import sample, simulated_risks
from tests.conftest import command
from tests.lives import linked_lives, lives, trainer

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a CUDA GPU")
every_kind = pytest.mark.parametrize(
    "choice",
    [{}, {"preset": "delphi-2m-demo", "layers": 2, "width": 24}],
    ids=["default", "published"],
)
WOMEN = lives({1: [(0, "sex_female")], 2: [(0, "sex_female"), (15_000, "E11")]})
AGE = np.array([18_000, 20_000])


def torchs_state():
    states = [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
    return [state.tolist() for state in states], torch.are_deterministic_algorithms_enabled()


def test_training_and_sampling_leave_the_callers_torch_as_it_was():
    before = torchs_state()
    network = trainer(people=300).run(steps=2)
    simulated_risks(network, WOMEN, AGE, 365, futures=4, seed=0)
    assert torchs_state() == before


@needs_gpu
@every_kind
def test_a_seed_gives_the_same_weights_and_futures_on_a_gpu(choice):
    people, age = linked_lives(200, 3).take(np.zeros(200, int)), np.full(200, 27_000)
    runs = []
    for _ in range(2):
        network = trainer(**choice).run(steps=60)
        futures = sample(network, people, age, age + 3650, 50, seed=1, integrate=True)
        weights = [weight.cpu().numpy() for weight in network.state_dict().values()]
        runs.append([weights, [*map(astuple, futures)]])
    assert network.device.type == "cuda"
    np.testing.assert_equal(*runs)


@needs_gpu
@every_kind
def test_a_gpu_gives_the_risks_of_the_cpu(choice):
    on_gpu = trainer(**choice).run(steps=60)
    both = on_gpu, copy.deepcopy(on_gpu).cpu()
    start, end = np.zeros(2), np.full(2, 1000)
    np.testing.assert_allclose(*(model_risks(n, WOMEN, AGE, start, end) for n in both), atol=1e-5)
    simulated = (simulated_risks(n, WOMEN, AGE, 1000, futures=20_000, seed=0) for n in both)
    np.testing.assert_allclose(*simulated, rtol=0.03)


@needs_gpu
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_bundle_is_rebuilt_where_it_was_trained(site, tmp_path, device):
    write_omop(simulate(NORTH, 5000, seed=1), site.extract, "parquet")
    site.set(cohort={"min_cases": 10})
    place, hidden = ["--workspace", site.workspace], {"cpu": {"CUDA_VISIBLE_DEVICES": ""}}
    options = ["--steps", 20, "--out", tmp_path / "first", *place]
    run = command("train", site.file, *options, env=hidden.get(device))
    assert run.returncode == 0, run.stderr
    command("rebuild", tmp_path / "first", "--out", tmp_path / "again", *place)
    first, again = (
        json.loads((tmp_path / n / "bundle.json").read_text()) for n in ("first", "again")
    )
    assert again["origin"]["training"]["device"] == device
    assert again["checksum"] == first["checksum"]
