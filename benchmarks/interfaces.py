"""Every command through the command line, Python and Dagster, at three sizes.

python benchmarks/interfaces.py [--people 500 5000 50000] [--through cli python dagster] [--only WORD ...]

The extract is unlike the simulator's: plain gzipped tables, text ids, 800 diseases, and a few people
with very many records. Python's times are of calls in one process, the others of whole processes.
"""

import argparse
import contextlib
import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import CASTALIA, measure

import castalia
from etl import icd

SITE = """name = "{0}"\nsource = "tables"\npath = "{0}"\nrefresh = {{ steps = 100, quiet_seconds = 0 }}
cohort.min_cases = 10\nmeasurements.hba1c = "LOCAL/a1c"
[tables]
people = {{ table = "people", id = "id", sex = "sex", birth = "born", death = "died" }}
diagnoses = [{{ table = "dx", id = "id", code = "code", system = "icd10", date = "date" }}]
measurements = [{{ table = "labs", id = "id", code = "code", value = "value", date = "date" }}]
"""
HOME, AWAY, AT = {"site": "home.toml"}, {"site": "away.toml", "bundle": "bundle"}, "2020-06-30"
ONE = {"history": "female", "age": 60}
# A row's name, the command and its arguments, and the asset that takes them in Dagster.
ROWS = [
    ("init", "init", {"site": "new.toml", "path": "home"}, None),
    ("check", "check", HOME, None),
    ("build", "build", HOME, "data_report"),
    ("build, unchanged", "build", HOME, "data_report"),
    ("export meds", "export", HOME | {"what": "meds", "out": "meds"}, None),
    ("export tokens", "export", HOME | {"what": "tokens", "out": "tokens.parquet"}, None),
    ("export labels", "export", HOME | {"what": "labels", "out": "labels"}, None),
    ("train", "train", HOME | {"out": "bundle", "steps": 100}, "bundle"),
    ("validate at home", "validate", AWAY | HOME | {"out": "at-home"}, "validation_report"),
    ("validate", "validate", AWAY | {"out": "report"}, "validation_report"),
    ("pool", "pool", {"reports": ["at-home", "report"], "out": "pooled"}, None),
    ("predict", "predict", AWAY | {"at": AT, "out": "risks.parquet"}, "predictions"),
    ("predict, asked", "predict", AWAY | {"at": AT, "out": "r.parquet", "ask": ["A00-Q99"]}, "predictions"),
    ("sample", "sample", AWAY | {"horizon": "5y", "out": "futures"}, "samples"),
    ("burden", "burden", AWAY | {"years": 3, "futures": 2, "out": "burden"}, "burden_report"),
    ("explain a history", "explain", ONE | {"bundle": "bundle", "out": "why"}, None),
    ("explain the model", "explain", AWAY | {"people": 200, "out": "model"}, None),
    ("similar", "similar", AWAY | ONE | {"out": "alike"}, None),
    ("study", "study", HOME | {"what": "occurrences", "minutes": 0.3, "out": "study"}, "study_report"),
    ("forecast", "forecast", HOME | {"code": "hba1c", "minutes": 0.3, "out": "forecast"}, "forecast_report"),
    ("refresh", "refresh", HOME, "candidate"),
    ("refresh, unchanged", "refresh", HOME, "candidate"),
    ("models", "models", HOME, None),
    ("rebuild", "rebuild", {"folder": "bundle", "out": "again"}, None),
    ("erase", "erase", HOME | {"ids": "ids.txt"}, None),
    ("prune", "prune", HOME | {"keep": 1}, None),
]  # fmt: skip
POSITIONAL = ("bundle", "site", "what", "folder", "reports")


def write_site(folder: Path, people: int, name: str, seed: int) -> None:
    rng, first, days = np.random.default_rng(seed), np.datetime64("2008-01-01"), 15 * 365
    codes = [
        code
        for code, title in icd.titles().items()
        if title and code < "R" and not icd.sex_of(code)
    ]
    codes = np.random.default_rng(0).permutation(codes)[:800]
    ids, frailty = np.char.add("P-", np.arange(people).astype(str)), rng.lognormal(0, 1.1, people)
    end = np.minimum(rng.exponential(25 * days / (4 + frailty)).astype(int) + 1, days)

    def dated(counts: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        person = np.repeat(np.arange(people), counts)
        return person, {"id": ids[person], "date": first + rng.integers(0, end[person])}

    person, diagnoses = dated(rng.poisson(25 * frailty * end / days))
    diagnoses["code"] = codes[(len(codes) ** rng.random(len(person))).astype(int) - 1]
    person, labs = dated(rng.poisson(6 * end / days))
    value = 5.5 + 0.3 * np.log(frailty[person]) + rng.normal(0, 0.3, len(person))
    everyone = {
        "id": ids,
        "sex": rng.choice(["F", "M"], people),
        "born": first - rng.integers(20 * 365, 80 * 365, people),
        "died": np.where(end < days, first + end, np.datetime64("NaT")),
    }
    (folder / name).mkdir()
    tables = {
        "people": everyone,
        "dx": diagnoses,
        "labs": labs | {"code": "a1c", "value": value.round(1)},
    }
    for table, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / name / f"{table}.csv.gz", index=False)
    (folder / f"{name}.toml").write_text(SITE.format(name))
    (folder / "ids.txt").write_text("P-1\nP-2\n")


def through_cli(command: str, given: dict, asset: str | None) -> str:
    words = [word for name in POSITIONAL if name in given for word in np.ravel(given[name])]
    words += [f"--{n}={v}" for n in given if n not in POSITIONAL for v in np.ravel(given[n])]
    return str(measure([CASTALIA, command, *words], "."))


def through_python(command: str, given: dict, asset: str | None) -> str:
    function, started = getattr(castalia, command), time.perf_counter()
    options = dict(given)
    reports = options.pop("reports", [])
    with contextlib.redirect_stderr(io.StringIO()):
        function(*reports, **options)
    return f"{time.perf_counter() - started:.1f} s"


def through_dagster(command: str, given: dict, asset: str | None) -> str:
    """Of the jobs. As in a run that the daemon starts, the code location is loaded anew."""
    if not asset:
        return ""
    resource = {"site_file": given["site"]} | {n: given[n] for n in given.keys() & {"bundle"}}
    options = {name: value for name, value in given.items() if name not in ("site", "bundle")}
    config = {"resources": {"castalia": {"config": resource}}}
    config["ops"] = {asset: {"config": options}} if options else {}
    Path("run.yaml").write_text(json.dumps(config))
    tags = json.dumps({"dagster/partition": Path(given["site"]).stem})
    job = ["job", "execute", "-m", "pipelines.definitions", "-j", command, "-c", "run.yaml"]
    return str(measure([sys.executable, "-m", "dagster", *job, "--tags", tags], "."))


def main() -> None:
    # Python goes last, since a child's peak memory starts at its parent's.
    ways = {"cli": through_cli, "dagster": through_dagster, "python": through_python}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, nargs="+", default=[500, 5000, 50_000])
    parser.add_argument("--through", nargs="+", choices=ways, default=list(ways))
    parser.add_argument(
        "--only", nargs="+", default=[""], help="rows that start so; most need train"
    )
    given = parser.parse_args()
    for way in given.through:
        for people in given.people:
            with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
                with ProcessPoolExecutor() as pool:  # a child's peak memory starts at its parent's
                    [*pool.map(partial(write_site, Path(name), people), ["home", "away"], [0, 1])]
                if way == "dagster":
                    register(Path(name))
                for row, *call in ROWS:
                    if row.startswith(tuple(given.only)) and (took := attempt(ways[way], call)):
                        print(f"{way:8}{people:8,}  {row:20}{took}", flush=True)


def attempt(way: Callable[..., str], call: list) -> str:
    try:
        return way(*call)
    except (SystemExit, castalia.CastaliaError) as error:
        return f"failed: {str(error).strip().splitlines()[-1]}"


def register(folder: Path) -> None:
    from pipelines.instance import open_instance
    from pipelines.workspace import Workspace

    with open_instance(workspace := Workspace(), folder.glob("*.toml")):
        os.environ["DAGSTER_HOME"] = str(workspace.folder("dagster"))


if __name__ == "__main__":
    main()
