"""From a site's measurements to the folder of a forecast."""

from pathlib import Path

import numpy as np

from etl.duration import Duration
from etl.events import open_events
from etl.measurements import open_measurements, unit_of
from etl.summary import Row
from etl.visit_tables import find_target, visit_rows
from model.forecast.attribution import attributions
from model.forecast.network import Forecaster
from model.forecast.visits import Visits
from pipelines import progress
from pipelines.build import Build
from pipelines.disclosure import SMALLEST_COUNT, rounded
from pipelines.errors import InputError
from pipelines.forecast.contest import SIZES, Contest
from pipelines.forecast.scores import score
from pipelines.lineage import lineage
from pipelines.outputs import FORECAST
from pipelines.reports import charts
from pipelines.reports.page import Section, write_page
from pipelines.reports.tables import flat

LEADS, ASKED = (0.5, 1, 2), 1  # as multiples of the one asked for, and its place
PEOPLE_TUNING, PEOPLE_TESTED, PEOPLE_EXPLAINED = 150, 1000, 40
FEATURES_SHOWN, VISITS_SHOWN = 20, 10
ERROR = ("mae", "Mean absolute error")


def write_forecast(
    site_build: Build, code: str, lead: Duration, model: str, minutes: float, seed: int, out: Path
) -> None:
    build, leads = _with_inputs(site_build), [lead.nominal_days * times for times in LEADS]
    build.make("tokens")
    with build.reading("tokens") as engine:
        open_events(engine, build["events"].data)
        open_measurements(engine, build.site.measurements)
        features, days_seen, readings = visit_rows(engine, find_target(engine, code))
    visits, name = (
        Visits.from_tables(features, days_seen, readings, leads),
        features[0].partition(":")[2],
    )
    splits = {"train": None, "validation": PEOPLE_TUNING, "longitudinal": PEOPLE_TESTED}
    train, validation, test = parts = [visits.of_split(*split) for split in splits.items()]
    if len(train) < SMALLEST_COUNT or not all(map(len, parts)):
        raise InputError(
            f"Too few people have two readings of {name} about {lead} apart: each split needs some."
            " Choose a shorter lead, or a commoner measurement."
        )

    rows, explained = [], None
    for entrant in Contest(train, validation, test, model, minutes, seed).entrants():
        explained = explained or entrant.network
        about = {
            "model": entrant.name,
            "trained_on": rounded(entrant.people),
            "steps": entrant.steps,
        }
        for place, days in enumerate(leads):
            figures = score(
                entrant.forecasts[:, :, place], test.later[:, :, place], test.values[:, :, 0]
            )
            rows.append(about | {"lead_days": round(days)} | figures)
    assert explained
    heat, worst_gap = _heat(explained, test, features)

    on_all, asked = rows[: len(rows) // len(SIZES)], rows[ASKED :: len(LEADS)]
    headline = on_all[ASKED :: len(LEADS)]
    unit = f", in {unit_of(name)}" * bool(unit_of(name))
    sections = [
        Section(
            f"At a lead of {lead}",
            f"{_verdict(headline)} The language model is {model}. Errors are mean absolute"
            f" ones{unit}, on longitudinal people; intervals are 95%.",
            [charts.intervals(_drawn(headline), *ERROR)],
            headline,
        ),
        Section(
            "By lead time and training size",
            "Each model forecasts all three leads. The smaller training set is a fifth of the larger.",
            [
                charts.lines(_drawn(on_all), ("lead_days", "Lead, in days"), ERROR, "model"),
                charts.lines(_drawn(asked), ("trained_on", "Training people"), ERROR, "model"),
            ],
            rows,
        ),
        Section(
            "What the language model reads",
            f"Integrated gradients from the training means, at the last visit of up to"
            f" {PEOPLE_EXPLAINED} people: the mean size of each reading's share in the forecast{unit}. "
            + (
                f"They sum to each forecast's change within {worst_gap:.1%}."
                if heat
                else "There are too few people."
            ),
            [charts.heat_map(heat, ("visits_back", "Visits back"), "feature", "share")],
        ),
    ]
    asked_for = {"code": code, "lead": str(lead), "model": model, "minutes": minutes, "seed": seed}
    title, files = (
        f"Forecasts of {name} at {build.site.name}",
        {"metrics": rows, "attributions": heat},
    )
    write_page(out, FORECAST, title, sections, files, lineage(build) | asked_for)


def _with_inputs(build: Build) -> Build:
    rules = build.site.tokens.model_copy(update={"inputs": ("measurements", "drugs")})
    return Build(build.workspace, build.site.model_copy(update={"tokens": rules}), build.delivery)


def _verdict(rows: list[Row]) -> str:
    if not (ratio := rows[0]["mae_over_carry_forward"]):
        return "Too few held-out people have readings so far apart to give a figure."
    better = [row["model"] for row in rows[1:] if row["mae"]["value"] < rows[0]["mae"]["value"]]
    return (
        f"The language model's error is {ratio['value']:.2f} times that of carrying the last value forward."
        + (
            f" These have a lower one: {'; '.join(better)}."
            if better
            else " No other has a lower one."
        )
    )


def _drawn(rows: list[Row]) -> list[Row]:
    scored = (row for row in rows if row["mae"] and row["trained_on"])
    return [row | flat({"mae": row["mae"]}) | {"label": row["model"]} for row in scored]


def _heat(network: Forecaster, test: Visits, features: list[str]) -> tuple[list[Row], float]:
    """A row for each feature and visit that five people have, and the worst gap in a sum."""
    sizes, people = np.zeros((2, VISITS_SHOWN, len(features)))
    worst = 0.0
    with progress.step("attributions"):
        for person in range(min(PEOPLE_EXPLAINED, len(test))):
            shares, change = attributions(network, one := test.take(np.array([person])), ASKED)
            worst = max(worst, abs(shares.sum() - change) / abs(change) if change else 0)
            latest = slice(-1, -VISITS_SHOWN - 1, -1)
            sizes[: len(shares)] += np.abs(shares[latest])
            people[: len(shares)] += np.isfinite(one.values[0, latest])
    # A drug is only there or not, so it has no value to move.
    strongest = [f for f in np.argsort(-sizes.sum(0))[:FEATURES_SHOWN] if sizes[:, f].any()]
    return [
        {
            "feature": features[f].partition(":")[2],
            "visits_back": back,
            "share": float(f"{sizes[back, f] / people[back, f]:.3g}"),
        }
        for f in strongest
        for back in range(VISITS_SHOWN)
        if people[back, f] >= SMALLEST_COUNT
    ], worst
