"""The time that each source takes for the same simulated lives, and that of `init` and `check`.

python benchmarks/sources.py [--people 400000] [--formats csv parquet]
"""

import argparse
import csv
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from measure import CASTALIA, aside, measure

from etl.simulator import NORTH, WRITERS, simulate

PLAIN_TABLES = """
[tables]
people = { table = "DEMOGRAPHIC", id = "PATID", sex = "SEX", birth = "BIRTH_DATE" }
periods = { table = "ENROLLMENT", id = "PATID", start = "ENR_START_DATE", end = "ENR_END_DATE" }

[[tables.diagnoses]]
table = "DIAGNOSIS"
id = "PATID"
code = "DX"
system_column = "DX_TYPE"
date = "ADMIT_DATE"

[[tables.measurements]]
table = "VITAL"
id = "PATID"
date = "MEASURE_DATE"
values = { ORIGINAL_BMI = "LOINC/39156-5" }
"""


def write_extracts(folder: Path, people: int, ending: str) -> None:
    records = simulate(NORTH, people, seed=1)
    for source, write in WRITERS.items():
        write(records, folder / source, ending)


def count_rows(folder: Path, names: tuple[str, ...] = ("",)) -> int:
    def count(file: Path) -> int:
        if file.suffix == ".parquet":
            return pq.read_metadata(file).num_rows
        with file.open(newline="") as text:
            return sum(1 for _ in csv.reader(text)) - 1

    files = (file for file in folder.rglob("*") if file.suffix in (".csv", ".parquet"))
    return sum(count(file) for file in files if file.name.startswith(names))


def time_source(folder: Path, source: str, extract: str, rows: int, options: str = "") -> float:
    """Prints a row of the table, and returns the build's microseconds a row."""
    init = measure([CASTALIA, "init", f"init-{source}.toml", "--path", extract], folder)
    site = f"{source}.toml"
    (folder / site).write_text(
        f'name = "{source}"\nsource = "{source}"\npath = "{extract}"\n{options}'
    )
    check, build = (measure([CASTALIA, command, site], folder) for command in ("check", "build"))
    shares = [f"{run.seconds:.1f} s ({run.seconds / build.seconds:.0%})" for run in (init, check)]
    print(f"| {source} | {rows:,} | {build} | {' | '.join(shares)} |", end=" ")
    return 1e6 * build.seconds / rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=400_000)
    parser.add_argument("--formats", nargs="+", default=["csv", "parquet"])
    args = parser.parse_args()
    for ending in args.formats:
        print(f"\n| {ending} | Rows | build | init | check | Time a row, over OMOP's |")
        with tempfile.TemporaryDirectory() as name:
            folder, each = Path(name), {}
            aside(write_extracts, folder, args.people, ending)
            for source in [*WRITERS, "tables", *["meds"] * (ending == "parquet")]:
                if source == "meds":
                    measure([CASTALIA, "export", "omop.toml", "meds", "--out", "meds"], folder)
                if source == "tables":  # some of PCORnet's, described by hand
                    rows = count_rows(folder / "pcornet", ("DEMO", "ENRO", "DIAG", "VITAL"))
                    each[source] = time_source(folder, source, "pcornet", rows, PLAIN_TABLES)
                else:
                    each[source] = time_source(folder, source, source, count_rows(folder / source))
                print(f"{each[source] / each['omop']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
