"""What labs add on simulated people, and what a bundle that learnt them loses where there are none.

python benchmarks/inputs.py [--people 40000] [--seed 21]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import castalia
from etl.simulator import NORTH, simulate, write_omop
from etl.simulator.labs import LABS

SITE = 'name = "{0}"\nsource = "omop"\npath = "{1}"\ntokens.inputs = {2}\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=21)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        space = {"workspace": folder / "workspace"}

        def site(name: str, extract: str, inputs: list[str]) -> Path:
            (file := folder / f"{name}.toml").write_text(SITE.format(name, extract, inputs))
            return file

        for extract, seed, labs in [("home", 0, True), ("with", 1, True), ("without", 1, False)]:
            records = simulate(NORTH, given.people, 2 * given.seed + seed, labs)
            write_omop(records, folder / extract, "parquet")
        for bundle, inputs in [("plain", []), ("rich", ["measurements", "drugs"])]:
            print(
                castalia.train(site(bundle, "home", inputs), folder / bundle, **space), flush=True
            )
        aucs = {}
        for bundle, away in [("plain", "without"), ("rich", "without"), ("rich", "with")]:
            out = folder / f"{bundle}-{away}"
            summary = castalia.validate(folder / bundle, site(away, away, []), out, **space).summary
            aucs[f"{bundle}, {away} labs"] = pd.read_csv(out / "metrics.csv", index_col="token").auc
            print(bundle, away, summary["predicted_over_observed"], summary["inputs"], flush=True)
        table = pd.DataFrame(aucs).dropna().drop("death")
        print(
            table.loc[[lab.disease for lab in LABS]],
            f"Mean of {len(table)}:",
            table.mean(),
            sep="\n",
        )


if __name__ == "__main__":
    main()
