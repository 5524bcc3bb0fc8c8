"""A cold build at two sizes, and with one person who has a million events.

    python benchmarks/scale.py TOOL [--people 400000 4000000]

TOOL is as for peer_etl.py.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import duckdb
from measure import CASTALIA, make_extract, measure

BUILD = [CASTALIA, "build", "site.toml", "--workspace", "out"]


def add_a_long_life(folder: Path) -> None:
    """A million diagnoses go to someone who was alive for all of them."""
    file, deaths = (folder / "extract" / f"{t}.parquet" for t in ("condition_occurrence", "death"))
    duckdb.execute(
        f"""COPY (SELECT * REPLACE (IF(condition_occurrence_id < 1000000, living, person_id) AS person_id)
            FROM '{file}', (SELECT min(person_id) AS living FROM '{file}' ANTI JOIN '{deaths}'
                USING (person_id))) TO '{file}'"""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("--people", type=int, nargs="+", default=[400_000, 4_000_000])
    args = parser.parse_args()
    runs = []
    for people in args.people:
        with tempfile.TemporaryDirectory() as name:
            make_extract(args.tool, folder := Path(name), people, "parquet")
            runs.append(run := measure(BUILD, folder))
            print(f"{people:,} people: {run}; {run.seconds / runs[0].seconds:.1f} times the first")
            if len(runs) == 1:
                shutil.rmtree(folder / "out")
                add_a_long_life(folder)
                print(f"with a million events in one life: {measure(BUILD, folder)}", flush=True)


if __name__ == "__main__":
    main()
