"""What a bundle loses away from home, and fitting its rates to another site."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from etl.summary import Row
from model.bundle import Bundle
from model.evaluation.cohort import Cohort
from model.evaluation.estimates import Estimate, pooled
from model.vocabulary import DEATH
from pipelines.build import Build
from pipelines.bundles import made_now
from pipelines.disclosure import rounded
from pipelines.errors import InputError
from pipelines.reports.tables import flat
from pipelines.training import population
from pipelines.validation.figures import overview, plain
from pipelines.validation.judging import Judge
from pipelines.validation.people import home_salts
from pipelines.validation.stored import StoredReport, estimate_in

PRIOR_CASES = 10  # how hard a disease's own ratio is pulled to that of all diseases


def home_report(folder: Path, build: Build, bundle: Bundle) -> StoredReport:
    home = StoredReport.load(folder)
    if home.weights != bundle.origin["weights_sha256"]:
        raise InputError(f"{folder} is the report of another bundle.")
    if home.summary["kind"] != "internal":
        raise InputError(f"{folder} must be the report from the bundle's own site.")
    if home_salts(build, bundle):
        raise InputError(
            f"{build.site.name} has the name or the people of the bundle's own site, so it cannot be"
            " compared with that. If it holds other people, change its name in the site file."
        )
    if home.window != (str(build.site.cohort.gap), str(build.site.cohort.window)):
        raise InputError(
            f"{folder} has another gap or window than this site, so the AUCs would differ."
            f' Under [cohort], set gap = "{home.window[0]}" and window = "{home.window[1]}".'
        )
    return home


def compare_with_home(metrics: list[Row], home: StoredReport) -> Row:
    """Fills in the rows that were judged in both places."""
    changes = []
    for row in metrics:
        there = home.metrics.get(row["token"], {})
        if (away := estimate_in(row, "auc")) and (at_home := estimate_in(there, "auc")):
            moved = Estimate.normal(away.value - at_home.value, away.variance + at_home.variance)
            changes += [moved] * (row["token"] != DEATH)
            row |= flat({"change_from_home": plain(moved)}) | {"home_auc": at_home.value}
            if row["prevalence"] and there.get("prevalence"):
                row["prevalence_ratio"] = round(row["prevalence"] / float(there["prevalence"]), 2)
    change = plain(pooled(changes)) if changes else None
    return {"home": home.summary["site"], "diseases": len(changes), "change_in_auc": change}


def recalibrate(
    build: Build, bundle: Bundle, judge: Judge, cohort: Cohort, splits: np.ndarray
) -> tuple[Bundle, Row]:
    """Each rate is multiplied by observed over predicted among `train` people.

    `validation` people stay unseen, so that they can still judge it for promotion.
    """
    fitted, diseases = (
        judge.evaluate(cohort.take(np.flatnonzero(splits == "train"))),
        judge.wanted.copy(),
    )
    diseases[-1] = False
    if fitted.cases @ diseases < judge.min_cases:
        raise InputError(
            f"Recalibration needs {judge.min_cases} cases among `train` people whom the bundle has"
            " not seen. This site has too few, or is the bundle's own."
        )
    # From rounded counts: with the report, exact ones would give those of the held-out people.
    total = fitted.total_calibration(diseases)
    overall = np.where(diseases, (rounded(total.observed) or 0) / total.predicted, 1)
    predicted, observed = np.array(
        [(c.predicted, rounded(c.observed) or 0) for c in fitted.calibration]
    ).T
    has_own = fitted.judged & (diseases | build.site.cohort.deaths_complete)
    own = np.where(has_own, (observed + PRIOR_CASES) / (predicted * overall + PRIOR_CASES), 1)
    network = copy.deepcopy(bundle.network)
    network.recalibration += network.tensor(np.log(overall * own))

    here = population(build) | made_now() | {"cohort": {"salt": build.site.cohort.salt}}
    origin = bundle.origin | {"recalibrations": [*bundle.origin.get("recalibrations", []), here]}
    origin.pop("weights_sha256")
    tested = cohort.take(np.flatnonzero(splits == "longitudinal"))
    rows = [
        {"rates": name, **overview(each.evaluate(tested), diseases, fitted)}
        for name, each in [("frozen", judge), ("recalibrated", replace(judge, network=network))]
    ]
    return replace(bundle, network=network, origin=origin), {"held_out": rows}
