"""Forecast HbA1c a year ahead on simulated people.

python benchmarks/forecast.py [--people 5000] [--minutes 2] [--seed 31]
"""

import argparse
import re
import tempfile
from pathlib import Path

import pandas as pd
from measure import CASTALIA, measure

from etl.simulator import NORTH, simulate, write_omop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=5000)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seed", type=int, default=31)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_omop(
            simulate(NORTH, given.people, given.seed, labs=True), folder / "extract", "parquet"
        )
        (folder / "site.toml").write_text('name = "site"\nsource = "omop"\npath = "extract"\n')
        options = ["--code", "hba1c", "--lead", "1y", "--minutes", given.minutes, "--out", "report"]
        print(measure([CASTALIA, "forecast", "site.toml", *options], folder))
        columns = ["model", "trained_on", "steps", "lead_days", "people", "mae", "r"]
        table = pd.read_csv(folder / "report/metrics.csv").set_index(columns)
        print(table.filter(like="over_carry").rename(columns=lambda c: c[4:]).to_string())
        print(*re.findall(r"They sum to .*?%", (folder / "report/report.html").read_text()))


if __name__ == "__main__":
    main()
