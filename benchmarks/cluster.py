"""A standalone Spark cluster on loopback, and a comparison of builds. The tests use these too."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pyspark
from deltalake import DeltaTable

from pipelines.build import STAGES, Build

PROGRAMS = Path(pyspark.__path__[0]) / "bin"
DEPLOY = "org.apache.spark.deploy"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


def wait_for(port: int) -> None:
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)
    raise TimeoutError(f"Nothing listens on port {port}.")


def end(process: subprocess.Popen[bytes]) -> None:
    """At once, with all that it started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextmanager
def running(folder: Path, program: str, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
    folder.mkdir(parents=True)
    settings = {
        "SPARK_HOME": str(PROGRAMS.parent),
        "SPARK_SCALA_VERSION": "2.13",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_WORKER_DIR": str(folder),
    }
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [PROGRAMS / program, *map(str, arguments)],
            cwd=folder,
            env=os.environ | settings,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        end(process)


@contextmanager
def two_workers(folder: Path) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yields the master's url, and the worker whose files are in `folder`/second."""
    url, local = (
        f"spark://127.0.0.1:{(port := free_port())}",
        ["--host", "127.0.0.1", "--webui-port", 0],
    )
    worker = ["spark-class", f"{DEPLOY}.worker.Worker", url, "--cores", 1, "--memory", "4g", *local]
    with running(
        folder / "master", "spark-class", f"{DEPLOY}.master.Master", "--port", port, *local
    ):
        wait_for(port)
        with running(folder / "first", *worker), running(folder / "second", *worker) as second:
            yield url, second


def differences(first: Build, second: Build) -> list[str]:
    """The tables and counts in which two builds differ, each read by DuckDB or delta-rs."""
    found = [name for name in STAGES if first[name].summary != second[name].summary]
    ours, theirs = _files(first), _files(second)
    return found + [name for name in ours if not _same_rows(ours[name], theirs[name])]


def _same_rows(first: list[str], second: list[str]) -> bool:
    """With the same types, in any order."""
    if not (first and second):
        return first == second
    ours, theirs = duckdb.read_parquet(first), duckdb.read_parquet(second)
    if (ours.columns, ours.types, len(ours)) != (theirs.columns, theirs.types, len(theirs)):
        return False
    query = "SELECT count(*) FROM (FROM read_parquet(?) EXCEPT ALL FROM read_parquet(?))"
    return duckdb.execute(query, [first, second]).fetchall() == [(0,)]


def _files(build: Build) -> dict[str, list[str]]:
    events = build["events"].data
    files = {"data": [*map(str, events.glob("meds/data/*/*.parquet"))]}
    files |= {file.name: [str(file)] for file in sorted(events.glob("meds/metadata/*.parquet"))}
    for log in (log for stage in STAGES for log in sorted(build[stage].data.glob("*/_delta_log"))):
        files[log.parent.name] = DeltaTable(log.parent).file_uris()
    return files
