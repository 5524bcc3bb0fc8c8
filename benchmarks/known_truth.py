"""Accuracy and training time on a simulated cohort whose true risks are known.

    python benchmarks/known_truth.py TOOL [--seeds 1 2 3] [--minutes 5] [--reference FOLDER]

TOOL is a script with `make OUT --seed N`, which writes the OMOP extracts OUT/train and OUT/test,
and `score OUT RISKS`, which prints JSON. FOLDER is the reference Delphi code, to compare times with.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CASTALIA, measure
from peer_delphi import DEMO_STEPS, seconds_a_step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--minutes", default="5")
    parser.add_argument("--reference", type=Path)
    args = parser.parse_args()
    if args.reference:
        seconds = DEMO_STEPS * seconds_a_step(args.reference)
        print(f"The reference's demo run would take {seconds:,.0f} s.")
    tool = [sys.executable, args.tool.resolve()]
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            measure([*tool, "make", ".", "--seed", seed], folder)
            for name in ("train", "test"):
                site = f'name = "{name}"\nsource = "omop"\npath = "{name}"\n'
                Path(folder, f"{name}.toml").write_text(site)
            run = measure(
                [CASTALIA, "train", "train.toml", "--out", "b", "--minutes", args.minutes], folder
            )
            measure(
                [CASTALIA, "predict", "b", "test.toml", "--at", "2020-06-30", "--out", "r.parquet"],
                folder,
            )
            figures = json.loads(
                subprocess.check_output([*tool, "score", ".", "r.parquet"], cwd=folder)
            )
            print(f"seed {seed}: train {run}; {figures}")


if __name__ == "__main__":
    main()
