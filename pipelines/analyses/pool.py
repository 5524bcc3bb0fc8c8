"""Several sites' validation folders as one forest plot."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from etl.summary import Row
from model.evaluation.estimates import heterogeneity, pooled
from pipelines.errors import InputError
from pipelines.outputs import POOLED
from pipelines.reports import charts
from pipelines.reports.page import Section, write_page
from pipelines.reports.tables import flat
from pipelines.validation.stored import POOLED_FIGURES, StoredReport, estimate_in

ALL = "Pooled"


def pool(folders: Sequence[Path], out: Path) -> None:
    reports = [*map(StoredReport.load, folders)]
    if len({report.weights for report in reports}) > 1:
        raise InputError("These are reports of different bundles, so they cannot be pooled.")
    if len({report.window for report in reports}) > 1:
        raise InputError("These reports have different gaps or windows, so they cannot be pooled.")
    _check_distinct(reports)
    # The home site is drawn for reference: the model was fitted to its habits.
    away = [r for r in reports if r.summary["kind"] != "internal"] or reports
    judged, sites, sections = [r for r in reports if r.summary["mean_auc"]], [], []
    for name, title in POOLED_FIGURES.items():
        own = [report for report in judged if report.summary[name]]
        found = [(r.summary["site"] + " (home)" * (r not in away), r.summary[name]) for r in own]
        text = "" if len(own) == len(reports) else "Sites with too few cases are left out. "
        is_ratio = name == "predicted_over_observed"
        each = [r.summary[name].log() if is_ratio else r.summary[name] for r in own if r in away]
        if each:
            found.append((ALL, pooled(each).exp() if is_ratio else pooled(each)))
        if len(each) > 1:
            text += f"Of the spread between sites, {heterogeneity(each):.0%} is beyond chance (I²)."
        rows = [{"label": site} | flat({"estimate": estimate.as_row()}) for site, estimate in found]
        sites += [{"figure": name, "site": site, **estimate.as_row()} for site, estimate in found]
        sections.append(Section(title, text, [charts.intervals(rows, "estimate", title)]))
    windows = [
        {"site": r.summary["site"], "kind": r.summary["kind"], "people": r.summary["people_scored"]}
        | {name: r.summary["cohort"][name] for name in ("gap", "window")}
        | {"diseases_judged": r.summary["diseases"]["judged"]}
        for r in reports
    ]
    method = (
        "Pooled with random effects (DerSimonian and Laird), without the home site. Each site's mean"
        " is over the diseases judged there; diseases.csv pools them one by one."
    )
    sections.append(Section("The sites", method, rows=windows))
    write_page(
        out,
        POOLED,
        f"Validation on {len(reports)} sites",
        sections,
        {"sites": sites, "diseases": _diseases(away)},
    )


def _check_distinct(reports: list[StoredReport]) -> None:
    """People who count twice would narrow the interval."""
    if len(reports) < 2:
        raise InputError("Pooling needs two reports or more.")
    for one, other in combinations((report.summary for report in reports), 2):
        same = [
            name for name in ("site", "extract_fingerprint", "mean_auc") if one[name] == other[name]
        ]
        if any(one[name] for name in same):
            raise InputError(
                f"The reports of {one['site']} and {other['site']} have the same {same[0]}. Each must be"
                " of another extract, and of a site with a name of its own."
            )


def _diseases(reports: list[StoredReport]) -> list[Row]:
    rows = []
    for token in dict.fromkeys(token for report in reports for token in report.metrics):
        if found := [
            *filter(None, (estimate_in(r.metrics.get(token, {}), "auc") for r in reports))
        ]:
            rows.append(
                {"token": token, "sites": len(found)} | flat({"auc": pooled(found).as_row()})
            )
    return rows
