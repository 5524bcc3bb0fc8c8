"""A few of the mishaps that benchmarks/kills.py brings about by the hundred."""

import subprocess

import pytest

from benchmarks import kills
from tests.conftest import THOROUGH, takes_minutes


def test_kills_and_two_runs_at_once_leave_whole_versions(tmp_path):
    trial, times = kills.Trial(tmp_path, seed=1), 4 if THOROUGH else 1
    assert kills.kill_often(trial, times, fresh_every=4).total() == times
    kills.run_two_at_once(trial)


@takes_minutes
def test_a_full_disk_is_said_and_the_next_run_finishes():
    if subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("a small disk cannot be mounted here")
    run = kills.on_a_small_disk(1, seed=1)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "exit 2." in run.stdout
