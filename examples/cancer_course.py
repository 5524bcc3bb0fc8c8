"""The course of cancer: who gets a metastasis, where, and who dies, asked again as the record grows.

    python examples/cancer_course.py OUT [--extracts HOME AWAY]

It trains at one centre, and asks at another on the day of each person's first cancer, and 1, 2 and 3
years on. Without two OMOP extracts, both centres are simulated.
"""

import argparse
import csv
from pathlib import Path

import tomlkit

import castalia

PRIMARY_CANCERS = ["C00-C43", "C45-C76", "C81-C96"]
SITES_OF_SPREAD = {"C77": "lymph nodes", "C78": "lung, liver or gut", "C79": "bone, brain or other"}


def site_file(out: Path, name: str, extract: Path, since_cancer: str) -> Path:
    settings = {
        "name": name,
        "source": "omop",
        "path": str(extract.resolve()),
        "cohort": {
            "cutoff": {"after": PRIMARY_CANCERS, "by": since_cancer},
            "gap": "0d",
            "window": "2y",
        },
        "validation": {"groups": {"metastasis": ["C77-C79"]}},
    }
    (file := out / f"{name}-{since_cancer}.toml").write_text(tomlkit.dumps(settings))
    return file


def simulated_extracts(out: Path, people: int) -> list[Path]:
    from etl.simulator import CANCER_CENTRE, simulate, write_omop

    print("These results are on simulated people.")
    for seed, name in enumerate(["home", "away"]):
        write_omop(simulate(CANCER_CENTRE, people, seed), out / name, "parquet")
    return [out / "home", out / "away"]


def aucs(result: castalia.Validated) -> dict[str, float | None]:
    """Within age and sex; None where there are too few cases."""
    with result.report.with_name("metrics.csv").open(encoding="utf-8") as file:
        found = {row["token"]: float(row["auc"]) for row in csv.DictReader(file) if row["auc"]}
    anywhere = result.summary["groups"]["metastasis"]["rivals"][0]["auc"]
    return {
        "any metastasis": anywhere and anywhere["value"],
        **{site: found.get(code) for code, site in SITES_OF_SPREAD.items()},
        "death": found.get("death"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--extracts", nargs=2, type=Path, metavar=("HOME", "AWAY"))
    parser.add_argument("--people", type=int, default=20_000, help="in each simulated centre")
    parser.add_argument("--asked", nargs="+", default=["0d", "1y", "2y", "3y"])
    parser.add_argument("--steps", type=int, help="of training, at most")
    given = parser.parse_args()
    (out := given.out).mkdir(parents=True, exist_ok=True)
    home, away = given.extracts or simulated_extracts(out, given.people)
    workspace, bundle = out / "workspace", out / "bundle"

    castalia.train(
        site_file(out, "home", home, "0d"), bundle, steps=given.steps, workspace=workspace
    )
    for since in given.asked:
        site = site_file(out, "away", away, since)
        result = castalia.validate(bundle, site, out / f"report-{since}", workspace=workspace)
        print(f"{since} after the cancer, the AUC for the next two years ({result.report}):")
        for outcome, auc in aucs(result).items():
            print(f"  {outcome:22}", f"{auc:.3f}" if auc else "too few cases")


if __name__ == "__main__":
    main()
