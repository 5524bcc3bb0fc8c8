"""Time and memory of `castalia validate` on many people and diseases.

    python benchmarks/validation.py TOOL [--people 225000] [--presets default small]

TOOL is a script that writes an OMOP extract: `TOOL OUT --persons N --format parquet`.
"""

import argparse
import pstats
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import CASTALIA, make_extract, measure

from etl import icd

# The same extract would be known as the bundle's own, and only a tenth of it scored.
AS_A_STRANGER = """
import cProfile, castalia, pipelines.validation.inputs
pipelines.validation.inputs.home_salts = lambda *_: []
cProfile.run("print(castalia.validate('bundle', 'site.toml', 'report').summary['findings'][0])", "profile")
"""
DISEASES = 1000
FORWARD = {"model_risks"}
STATISTICS = {"score_stratum", "disease_rows", "compare", "_headlines"}


def spread_over_diseases(folder: Path) -> None:
    """Gives the extract's ICD-10 concepts other codes, so that they fall in that many categories."""
    file = folder / "extract/concept.parquet"
    concepts = pd.read_parquet(file)
    categories = [code for code in icd.titles() if not icd.sex_of(code)][:DISEASES]
    is_icd = concepts.vocabulary_id.str.startswith("ICD10")
    concepts.loc[is_icd, "concept_code"] = np.resize(categories, is_icd.sum())
    concepts.to_parquet(file)
    with (folder / "site.toml").open("a") as site:
        site.write('tokens.diseases = ["A00-Z99"]\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("--people", type=int, default=225_000)
    parser.add_argument("--presets", nargs="+", default=["default"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make_extract(args.tool, Path(folder), args.people, "parquet")
        spread_over_diseases(Path(folder))
        for preset in args.presets:
            measure(
                [
                    CASTALIA,
                    "train",
                    "site.toml",
                    "--out",
                    "bundle",
                    "--preset",
                    preset,
                    "--steps",
                    20,
                ],
                folder,
            )
            run = measure([sys.executable, "-c", AS_A_STRANGER], folder)
            calls = pstats.Stats(f"{folder}/profile").stats.items()
            forward, statistics = (
                sum(times[3] for (_, _, name), times in calls if name in names)
                for names in (FORWARD, STATISTICS)
            )
            print(
                f"{run.output}{preset}: {run}; forward {forward:.1f} s, statistics {statistics:.1f} s"
            )


if __name__ == "__main__":
    main()
