"""One extract on DuckDB, and on a standalone Spark cluster with two workers on loopback.

    python benchmarks/spark.py TOOL [--people 400000]

TOOL is as for peer_etl.py. In the last run one worker is killed halfway. Memory is the Python driver's.
"""

import argparse
import tempfile
import threading
from pathlib import Path

from cluster import differences, end, two_workers
from measure import CASTALIA, Run, aside, make_extract, measure

from pipelines.build import Build
from pipelines.workspace import Workspace


def compare(folder: Path, workspace: str) -> list[str]:
    site = folder / "site.toml"
    return differences(*(Build.open(Workspace(folder / w), site) for w in ("duckdb", workspace)))


def build(folder: Path, workspace: str, engine: str) -> Run:
    run = measure(
        [CASTALIA, "build", "site.toml", "--engine", engine, "--workspace", workspace], folder
    )
    differing = aside(compare, folder, workspace)
    print(f"{workspace}: {run}; differs from DuckDB's in: {differing}", flush=True)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("--people", type=int, default=400_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, two_workers(folder := Path(name)) as (url, worker):
        make_extract(args.tool, folder, args.people, "parquet")
        with (folder / "site.toml").open("a") as site:
            site.write(
                f'[engine]\nurl = "{url}"\nspark = {{ "spark.driver.host" = "127.0.0.1" }}\n'
            )
        build(folder, "duckdb", "duckdb")
        whole = build(folder, "two workers", "spark")
        threading.Timer(whole.seconds / 2, end, [worker]).start()
        build(folder, "one killed", "spark")
        if worker.returncode is None:
            raise SystemExit("The build ended before the worker was killed.")


if __name__ == "__main__":
    main()
