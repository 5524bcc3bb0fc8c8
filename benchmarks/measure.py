"""The wall time and peak memory of a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CASTALIA = Path(sys.executable).with_name("castalia")


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float  # of the largest process
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def measure(command: Sequence[object], folder: str | Path) -> Run:
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen([*map(str, command)], cwd=folder, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        log.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
        return Run(seconds, usage.ru_maxrss * 1024 / 1e9, log.read())


def aside[Result](work: Callable[..., Result], *arguments: object) -> Result:
    """In another process, since a measured child's peak memory starts at its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def make_extract(tool: Path, folder: Path, people: int, ending: str) -> None:
    """`folder` gets an OMOP `extract` and its site.toml."""
    arguments = ["extract", "--persons", people, "--format", ending]
    measure([sys.executable, tool.resolve(), *arguments], folder)
    (folder / "site.toml").write_text('name = "site"\nsource = "omop"\npath = "extract"\n')
