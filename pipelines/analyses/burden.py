"""The cases and years of illness to expect among a site's present people."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from etl.duration import Duration
from etl.extract import Reader
from etl.person_columns import person_columns
from etl.summary import Row
from model.bundle import Bundle
from model.burden import observed_cases, simulate_burden
from model.evaluation.cohort import Cohort
from model.evaluation.estimates import Z95, Estimate
from model.lives import YEAR
from model.vocabulary import SEXES
from pipelines import progress
from pipelines.build import Build
from pipelines.disclosure import rounded
from pipelines.errors import InputError
from pipelines.lineage import lineage
from pipelines.outputs import BURDEN, check_folder
from pipelines.reports import charts
from pipelines.reports.page import Section, write_page
from pipelines.reports.tables import flat
from pipelines.sampling import check_total
from pipelines.starts import Starts
from pipelines.validation.people import Panel, home_salts
from pipelines.validation.subgroups import EVERYONE, decade, levels_of

BACK_TEST_YEARS, BACK_TEST_PEOPLE, CHARTED = 3, 50_000, 8
MOST_YEARS, MOST_REPLICATES = 30, 100


def check_burden(years: int, futures: int, out: Path) -> None:
    if not (1 <= years <= MOST_YEARS and 2 <= futures <= MOST_REPLICATES):
        raise InputError(f"years must be 1 to {MOST_YEARS}, and futures 2 to {MOST_REPLICATES}.")
    check_folder(out, BURDEN)


def write_burden(
    build: Build, bundle: Bundle, years: int, by: str, futures: int, seed: int, out: Path
) -> None:
    check_burden(years, futures, out)
    starts, outcomes = Starts.of_site(build, bundle, build.data_end), bundle.vocabulary.outcomes
    check_total(len(starts.age) * futures)
    levels, group = levels_of(_values(build, starts, by)), np.zeros(len(starts.age), int)
    for number, people in enumerate(levels.values()):
        group[people] = number
    with progress.step(f"{build.site.name}: burden"):
        tables = simulate_burden(
            bundle.network, starts.lives, starts.age, group, years, futures, seed
        )
    cases, lived = (
        _intervals(np.concatenate([each.sum(1, keepdims=True), each], 1)) for each in tables
    )
    rows: list[Row] = [
        {"token": outcomes[i].token, "title": outcomes[i].title, "group": name, "year": year + 1}
        | flat(
            {"cases": _plain(cases[:, g, year, i]), "years_lived": _blurred(lived[:, g, year, i])}
        )
        for i in np.flatnonzero(bundle.vocabulary.learnt).tolist()
        for g, name in enumerate([EVERYONE, *levels])
        for year in range(years)
        if g == 0 or rounded(len(levels[name]))
    ]
    overall = [row for row in rows if row["group"] == EVERYONE]
    largest = sorted((row for row in overall if row["year"] == 1), key=lambda row: -row["cases"])
    drawn = [row for row in overall if row["token"] in {top["token"] for top in largest[:CHARTED]}]
    text = (
        f"Among the {rounded(len(starts.age)) or 'few'} people followed on {build.data_end}; nobody joins or"
        " leaves but by death. Bands hold 95% of futures if the model is right, and leave out its own"
        f" error. burden.csv has every disease, by {by}; years lived with death are years lost."
    )
    axes = [("cases", "New cases"), ("years_lived", "Years lived with it")]
    lines = [charts.lines(drawn, ("year", "Year from now"), axis, "token") for axis in axes]
    tested, checks = _back_test(build, bundle, min(years, BACK_TEST_YEARS), futures, seed)
    sections = [Section("The commonest diseases", text, lines), tested]
    asked = {"years": years, "by": by, "futures": futures, "seed": seed}
    made_from = lineage(build) | asked | {"weights_sha256": bundle.origin["weights_sha256"]}
    files = {"burden": rows, "back-test": checks}
    write_page(out, BURDEN, f"Burden at {build.site.name}", sections, files, made_from)


def _values(build: Build, starts: Starts, by: str) -> pa.ChunkedArray:
    if by == "sex":
        return pa.chunked_array([pa.array(SEXES).take(starts.lives.sex + 1)])
    if by == "age":
        return pa.chunked_array(
            [[decade(age) for age in (starts.age // YEAR).astype(int).tolist()]]
        )
    if not (asked := build.site.validation).people:
        raise InputError("`by` is sex, age, or a column of the file `people` under [validation].")
    with build.reading("tokens") as engine:
        engine.load(
            "ids",
            pa.table({"subject_id": starts.lives.subject_ids, "source_id": starts.source_ids}),
        )
        reader = Reader(engine, build.site, build.extract)
        return person_columns(reader, asked.people, asked.id, {by: "text"}, "ids")[by]


def _intervals(replicates: np.ndarray) -> np.ndarray:
    """The mean, and the limits within which 95% of further replicates would lie."""
    n, mean = len(replicates), replicates.mean(0)
    margin = stdtrit(n - 1, 0.975) * replicates.std(0, ddof=1) * (1 + 1 / n) ** 0.5
    return np.array([mean, (mean - margin).clip(min=0), mean + margin])


def _plain(limits: np.ndarray) -> Row:
    return Estimate(*limits.tolist()).as_row(1)


def _blurred(limits: np.ndarray) -> Row:
    """Years lived start from the count of people who are ill already."""
    return dict(zip(("value", "low", "high"), map(rounded, limits), strict=True))


def _back_test(
    build: Build, bundle: Bundle, years: int, futures: int, seed: int
) -> tuple[Section, list[Row]]:
    salts, day = home_salts(build, bundle), Duration(months=12 * years).before(build.data_end)
    with build.reading("tokens") as engine:
        panel = Panel.of(engine, build, bundle, salts, BACK_TEST_PEOPLE)
    age = (np.datetime64(day) - panel.people["birth_date"].to_numpy()).astype(int)
    if not len(cohort := Cohort.at(panel.lives, age, 0, (build.data_end - day).days, bundle.reach)):
        return Section("Back-test", f"Nobody was at risk on {day}, so there is none."), []
    with progress.step(f"{build.site.name}: back-test"):
        cases, _ = simulate_burden(
            bundle.network, cohort.history, cohort.age, 0 * cohort.age, years, futures, seed
        )
    expected, (observed, seen) = _intervals(cases.sum((1, 2))), observed_cases(cohort)
    # Weighted cases vary more than those of a population with no drop-out.
    by_weighting = Z95**2 * observed * (observed / seen.clip(min=1) - 1).clip(min=0)
    margin = np.sqrt((expected[2] - expected[0]) ** 2 + by_weighting)
    expected[1:] = (expected[0] - margin).clip(min=0), expected[0] + margin
    enough = (seen >= build.site.cohort.min_cases) & (expected[0] > 0)
    rows = [
        {"token": bundle.vocabulary.tokens[i], "observed": rounded(observed[i])}
        | flat({"expected": _plain(expected[:, i])})
        for i in np.flatnonzero(enough)
    ]
    covered = (enough & (np.abs(observed - expected[0]) <= margin)).sum()
    text = (
        f"From {day} to {build.data_end}, on {rounded(len(cohort)) or 'few'} people whom the bundle has not"
        f" seen, with drop-out made up for by weighting. Of {len(rows)} diseases with enough cases,"
        f" {covered} fell within their band."
    )
    chart = charts.against_diagonal(
        rows, ("expected", "Expected cases"), ("observed", "Observed cases"), log=True
    )
    return Section("Back-test", text, [chart]), rows
