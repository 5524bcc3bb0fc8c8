"""Several sites' validation folders as one forest plot."""

from collections.abc import Sequence
from pathlib import Path

from etl.summary import Row
from model.evaluation.estimates import pooled
from pipelines.analyses.page import Section, write_page
from pipelines.errors import InputError
from pipelines.outputs import POOLED
from pipelines.reports import charts
from pipelines.reports.tables import flat
from pipelines.validation.stored import POOLED_FIGURES, StoredReport, estimate_in

ALL = "Pooled"


def pool(folders: Sequence[Path], out: Path) -> None:
    reports = [*map(StoredReport.load, folders)]
    if len({report.weights for report in reports}) > 1:
        raise InputError("These are reports of different bundles, so they cannot be pooled.")
    if len({report.window for report in reports}) > 1:
        raise InputError("These reports have different gaps or windows, so they cannot be pooled.")
    extracts = {report.summary["extract_fingerprint"] for report in reports}
    if len(extracts) < max(2, len(reports)):
        raise InputError("Pooling needs two reports or more, each of another extract.")
    sites, sections = [], []
    for name, title in POOLED_FIGURES.items():
        found = [(r.summary["site"], r.summary[name]) for r in reports if r.summary[name]]
        if found:
            is_ratio, each = name == "predicted_over_observed", [estimate for _, estimate in found]
            found.append((ALL, pooled([e.log() for e in each]).exp() if is_ratio else pooled(each)))
        rows = [{"label": site} | flat({"estimate": estimate.as_row()}) for site, estimate in found]
        sites += [{"figure": name, "site": site, **estimate.as_row()} for site, estimate in found]
        text = "" if len(found) > len(reports) else "Sites with too few cases are left out."
        sections.append(Section(title, text, [charts.intervals(rows, "estimate", title)]))
    windows = [
        {"site": r.summary["site"], "kind": r.summary["kind"], "people": r.summary["people_scored"]}
        | {name: r.summary["cohort"][name] for name in ("gap", "window")}
        | {"diseases_judged": r.summary["diseases"]["judged"]}
        for r in reports
    ]
    method = (
        "Pooled with random effects (DerSimonian and Laird). Each site's mean is over the diseases"
        " judged there; diseases.csv pools them one by one."
    )
    sections.append(Section("The sites", method, rows=windows))
    write_page(
        out,
        POOLED,
        f"Validation on {len(reports)} sites",
        sections,
        {"sites": sites, "diseases": _diseases(reports)},
    )


def _diseases(reports: list[StoredReport]) -> list[Row]:
    rows = []
    for token in reports[0].metrics:
        if found := [
            *filter(None, (estimate_in(r.metrics.get(token, {}), "auc") for r in reports))
        ]:
            rows.append(
                {"token": token, "sites": len(found)} | flat({"auc": pooled(found).as_row()})
            )
    return rows
