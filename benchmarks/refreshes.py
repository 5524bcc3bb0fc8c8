"""Ordinary monthly refreshes, none of which may raise an alarm; then one with nothing new.

python benchmarks/refreshes.py [--months 20] [--people 30000] [--steps 300] [--seed 11]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from deliveries import Hospital
from measure import CASTALIA, measure

import castalia

SITE = """name = "site"\nsource = "omop"\npath = "extract"
[refresh]\nquiet_seconds = 0\nstart = "{start}"\nsteps = {steps}\nkeep = 3\n"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=20)
    parser.add_argument("--people", type=int, default=30_000)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--start", default="scratch")
    parser.add_argument("--seed", type=int, default=11)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        hospital = Hospital((folder := Path(name)) / "world", given.people, given.seed)
        (site := folder / "site.toml").write_text(SITE.format(start=given.start, steps=given.steps))
        refresh = [CASTALIA, "refresh", site]
        for month in range(given.months + 1):
            hospital.deliver(month, folder / "extract")
            print(f"Month {month}: {measure(refresh, folder)}", flush=True)  # it ends on an alarm
        print(f"With nothing new: {measure(refresh, folder)}")
        record = castalia.record(site, workspace=folder / "castalia-workspace")
        print(*(entry.text for entry in record if "against" in entry.details), sep="\n")
        print(dict(Counter(entry.action for entry in record)))


if __name__ == "__main__":
    main()
