"""A gate as a Great Expectations suite, run on a stage's measures. `court.py` runs this module."""

import gc
import json
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any
from unittest.mock import MagicMock

os.environ["GX_ANALYTICS_ENABLED"] = "false"  # read as the library is imported
# It would import these wherever they are installed, which is slow, and pyspark can end the process.
sys.modules.update(dict.fromkeys(["pyspark", "sqlalchemy", "google"]))  # type: ignore[arg-type]
# It imports these for expectations and charts that no gate uses.
sys.modules.update({name: MagicMock() for name in ("scipy", "altair")})
gc.disable()

import great_expectations as gx
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations import ExpectColumnValuesToBeBetween
from tqdm import tqdm

from expectations.suites import SUITES, Rule, Tolerances
from expectations.verdict import Finding, Measure, Verdict


def suite(gate: str, tolerances: Tolerances) -> gx.ExpectationSuite:
    def expectation(rule: Rule) -> ExpectColumnValuesToBeBetween:
        least, most = rule.limits(tolerances)
        return ExpectColumnValuesToBeBetween(
            column=rule.check, description=rule.title, min_value=least, max_value=most
        )

    return gx.ExpectationSuite(gate, [expectation(rule) for rule in SUITES[gate]])


def judge(gate: str, rows: Iterable[Mapping[str, Any]], tolerances: Tolerances) -> Verdict:
    """The table has a row for each measure and a column for each check; a missing column fails."""
    measures = [Measure(**row) for row in rows]
    table = pd.DataFrame([{m.check: m.share} for m in measures])
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("castalia").add_dataframe_asset(gate)
    batch = asset.add_batch_definition_whole_dataframe("measures").get_batch({"dataframe": table})
    results = batch.validate(suite(gate, tolerances), result_format="COMPLETE").results
    by_check = {r.expectation_config.kwargs["column"]: r for r in results if r.expectation_config}
    findings = [
        Finding(
            check=rule.check,
            passed=bool(result.success),
            faults=[measures[row] for row in result.result.get("unexpected_index_list", [])],
        )
        for rule in SUITES[gate]
        for result in [by_check[rule.check]]
    ]
    return Verdict(gate=gate, tolerances=tolerances, findings=findings)


if __name__ == "__main__":
    tqdm.set_lock(threading.RLock())  # its own would be reported as leaked when this is killed
    gc.freeze()
    gc.enable()
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        gate, rows, tolerances = json.loads(line)
        verdict = judge(gate, rows, Tolerances(**tolerances))
        print(verdict.model_dump_json(), file=answers, flush=True)
