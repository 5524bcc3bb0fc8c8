"""Asking by name for diseases that training never saw, on the reference Delphi code's synthetic lives.

python benchmarks/names.py FOLDER [--seeds 1 2 3]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import castalia

SITE = """name = "delphi"\nsource = "delphi-bin"\npath = "{}"\ndelphi-bin.followed_to_age = 80
cohort = {{ cutoff = {{ age = 60 }}, gap = "0d", window = "9y" }}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with train.bin, val.bin and labels.csv")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (site := Path(name, "site.toml")).write_text(SITE.format(given.folder.resolve()))
        for seed in given.seeds:
            out, workspace = Path(name, "study"), Path(name, "workspace")
            castalia.study(site, "names", out=out, seed=seed, workspace=workspace)
            table = pd.read_csv(out / "asking-by-name.csv", index_col="against")
            columns = ["diseases", "auc", "its_auc", "lead", "lead_low", "lead_high"]
            print(
                f"Seed {seed}", table[[*columns, "predicted_over_observed"]].to_string(), sep="\n"
            )


if __name__ == "__main__":
    main()
