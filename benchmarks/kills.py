"""Kill builds, training and promotions at random moments, fill the disk, and run two at once.

    python benchmarks/kills.py [--kills 100] [--seed 0]

All along a reader opens the current build and bundles, which must be whole. After each mishap the
next run must finish by itself. Filling the disk needs `unshare`, to mount a small one.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import castalia
from benchmarks.deliveries import Hospital
from model.bundle import describe
from pipelines.stage import Stage

SITE = """name = "site"\nsource = "omop"\npath = "extract"\n[cohort]\nmin_cases = 5\n
[refresh]\nquiet_seconds = 0\nsteps = {steps}\nkeep = 2\n"""
WRITES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "os.symlink", "sqlite3.connect")
# Imports are most of a short run, and a kill in them would show nothing.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["pipelines.definitions", "pipelines.instance", "pipelines.refresh.comparison", "model.training",
     "pipelines.reports.charts", "torch._dynamo"]
)  # fmt: skip


def act(action: str, folder: Path, last_write: int | None, writes: list[int]) -> None:
    """One command. It kills itself just before its `last_write`, if it gets so far."""
    os.chdir(folder)
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)

    def count(event: str, _: object) -> None:
        if event in WRITES and not (event == "os.mkdir" and os.path.isdir(_[0])):  # noqa: PTH112
            writes[0] += 1
            if writes[0] == last_write:
                os.killpg(0, signal.SIGKILL)

    sys.addaudithook(count)
    try:
        if action == "refresh":
            castalia.refresh("site.toml")
        elif action == "train":
            castalia.train("site.toml", "bundle", steps=45, seed=os.getpid())
        else:
            castalia.promote(
                "site.toml", castalia.models("site.toml")[-1].number, reason="A drill."
            )
            with suppress(castalia.InputError):  # there may be none before it
                castalia.rollback("site.toml")
    except castalia.CastaliaError as error:
        (folder / "said.txt").write_text(str(error))
        sys.exit(error.exit_status)


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.folder, self.rng = folder, random.Random(seed)
        self.hospital, self.months = Hospital(folder / "world", 1500, seed), itertools.count()
        self.site = folder / "castalia-workspace/sites/site"
        self.lengths: dict[str, tuple[float, int]] = {}  # seconds and writes of a whole run
        (folder / "site.toml").write_text(SITE.format(steps=45))

    def deliver(self) -> None:
        self.hospital.deliver(min(next(self.months), 24), self.folder / "extract")

    def start(self, action: str, last_write: int | None = None) -> multiprocessing.Process:
        self.writes = FORKS.Array("i", 1, lock=False)
        process = FORKS.Process(target=act, args=(action, self.folder, last_write, self.writes))
        process.start()
        return process

    def finish(self, action: str) -> None:
        started, process = time.monotonic(), self.start(action)
        process.join(300)
        assert process.exitcode == 0, f"{action} ended with {process.exitcode}"
        self.lengths.setdefault(action, (time.monotonic() - started, self.writes[0]))
        self.check_settled(action)

    def kill(self, action: str, by_clock: bool) -> bool:
        """Returns whether the run was still going."""
        seconds, writes = self.lengths[action]
        process = self.start(action, None if by_clock else self.rng.randint(1, writes))
        process.join(self.rng.uniform(0.05, seconds) if by_clock else 300)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL), f"{action} ended with {process.exitcode}"
        return bool(process.exitcode)

    def check_settled(self, action: str) -> None:
        workspace = self.folder / "castalia-workspace"
        record = castalia.record(self.folder / "site.toml", workspace=workspace)
        works = Counter(e.details["work"] for e in record if "work" in e.details)
        assert set(works.values()) == {2}, "each round has one candidate and one decision"
        [current] = [m for m in castalia.models(self.folder / "site.toml", workspace=workspace)
                     if m.status == "current"]  # fmt: skip
        assert (self.site / "models/current").resolve() == current.bundle
        if action == "train":
            assert not [*self.folder.glob(".castalia-*/lock")]

    def read(self) -> None:
        if (self.site / "current.json").exists():
            stages = json.loads((self.site / "current.json").read_text())
            assert all(
                Stage((self.site / stages[s]).parent).is_built
                for s in ("events", "tokens", "splits")
            )
        if (link := self.site / "models/current").is_symlink():
            describe(link.resolve())
        if self.lengths.keys() >= {"train"}:
            describe(self.folder / "bundle")

    @contextmanager
    def reading(self) -> Iterator[list[Exception]]:
        """Yields what the reader stumbles on."""
        faults, done = list[Exception](), threading.Event()

        def keep_reading() -> None:
            while not done.wait(0.05):
                try:
                    self.read()
                except Exception as error:
                    faults.append(error)

        (reader := threading.Thread(target=keep_reading)).start()
        try:
            yield faults
        finally:
            done.set()
            reader.join()


def kill_often(trial: Trial, kills: int, fresh_every: int = 10) -> Counter[str]:
    for action in ("refresh", "train", "promote"):
        if action != "promote":
            trial.deliver()
        trial.finish(action)
    killed: Counter[str] = Counter()
    while (number := killed.total()) < kills:
        action = ("refresh", "promote", "refresh", "train")[number % 4]
        if (
            number % fresh_every == fresh_every - 2
        ):  # the first run in a workspace makes Dagster's tables
            shutil.rmtree(trial.folder / "castalia-workspace")
            action = "refresh"
        if action != "promote":
            trial.deliver()
        with trial.reading() as faults:
            killed[action] += trial.kill(action, by_clock=trial.rng.random() < 0.5)
            trial.read()
            trial.finish(action)
        assert not faults, faults[0]
    return killed


def run_two_at_once(trial: Trial) -> None:
    trial.deliver()
    with trial.reading() as faults:
        both = [trial.start("refresh") for _ in range(2)]
        for process in both:
            process.join(300)
    assert ([process.exitcode for process in both], faults) == ([0, 0], [])
    trial.check_settled("refresh")


def fill_the_disk(trial: Trial, times: int, say: Callable[[str], None] = print) -> None:
    """`trial.folder` must be a small disk. Each time, a refresh finds less room than it needs."""
    for number in range(times):
        trial.deliver()
        room = 0 if number == 0 else int(2 ** trial.rng.uniform(13, 22))
        (trial.folder / "said.txt").write_text(" " * 2000)
        with (filler := trial.folder / "filler").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(trial.folder).free - room)
        (process := trial.start("refresh")).join(300)
        said = (trial.folder / "said.txt").read_text().strip()
        say(f"{room:>9,} bytes free: exit {process.exitcode}. {said}")
        assert process.exitcode in ((0, 2) if room else (2,))
        trial.read()
        filler.unlink()
        trial.finish("refresh")


def on_a_small_disk(times: int, seed: int) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as disk:
        script = 'mount -t tmpfs -o size=100m small "$0" && exec "$@"'
        arguments = [__file__, "--disk", disk, "--fills", str(times), "--seed", str(seed)]
        command = ["unshare", "-Urm", "sh", "-c", script, disk, sys.executable, *arguments]
        return subprocess.run(command, capture_output=True, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--fills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--disk", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.disk:
        (trial := Trial(given.disk, given.seed)).deliver()
        trial.finish("refresh")
        return fill_the_disk(trial, given.fills)
    with tempfile.TemporaryDirectory() as folder:
        print("Killed:", dict(kill_often(trial := Trial(Path(folder), given.seed), given.kills)))
        for _ in range(5):
            run_two_at_once(trial)
        print("Two at once: 5 times.")
    filled = on_a_small_disk(given.fills, given.seed)
    print(filled.stdout + filled.stderr)
    return sys.exit(filled.returncode)


if __name__ == "__main__":
    main()
