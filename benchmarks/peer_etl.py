"""A whole cold build beside meds_etl, which writes only the events.

    python benchmarks/peer_etl.py TOOL PEER [--people 400000] [--formats csv parquet] [--runs 3]

TOOL is a script that writes an OMOP extract when run as `TOOL OUT --persons N --format F`, and
PEER is the program meds_etl_omop in an environment of its own. The best of the runs counts.
"""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from measure import CASTALIA, Run, make_extract, measure


def best(command: list[object], folder: Path, runs: int) -> Run:
    def cold() -> Run:
        shutil.rmtree(folder / "out", ignore_errors=True)
        return measure(command, folder)

    return min((cold() for _ in range(runs)), key=lambda run: run.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("--people", type=int, default=400_000)
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    parser.add_argument("--backends", nargs="+", default=["cpp", "polars"])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    cores = os.process_cpu_count()
    peer = [args.peer.absolute(), "extract", "out", "--num_shards", cores, "--num_proc", cores]
    build = [CASTALIA, "build", "site.toml", "--workspace", "out"]
    for ending in args.formats:
        with tempfile.TemporaryDirectory() as name:
            make_extract(args.tool, folder := Path(name), args.people, ending)
            theirs = {b: best([*peer, "--backend", b], folder, args.runs) for b in args.backends}
            ours = best(build, folder, args.runs)
            for backend, run in theirs.items():
                print(f"{ending}: meds_etl {backend} {run}")
            ratio = min(run.seconds for run in theirs.values()) / ours.seconds
            print(f"{ending}: castalia {ours}; {ratio:.2f} times as fast")
            print(f"{ending}: again, with nothing changed: {measure(build, folder)}", flush=True)
    print(f"--help: {measure([CASTALIA, '--help'], '.').seconds:.2f} s")


if __name__ == "__main__":
    main()
