"""The functions of the API for the papers' further analyses. Each returns the path of its page."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from castalia.arguments import (
    PathLike,
    as_day,
    as_duration,
    as_path,
    check_positive,
    check_seed,
    open_runner,
)
from pipelines.errors import InputError, as_input_errors

if TYPE_CHECKING:
    from model.bundle import Bundle
    from pipelines.build import Build
    from pipelines.starts import Starts


@as_input_errors()
def pool(*reports: PathLike, out: PathLike) -> Path:
    """Pool one bundle's validation folders from several sites into a forest plot."""
    from pipelines.analyses.pool import pool

    pool([*map(as_path, reports)], as_path(out))
    return _page(out)


@as_input_errors()
def explain(
    bundle: PathLike,
    site: PathLike | None = None,
    *,
    out: PathLike,
    person: str | None = None,
    at: date | str | None = None,
    history: str | None = None,
    age: float | None = None,
    token: str | None = None,
    horizon: str = "1y",
    people: int = 2000,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Path:
    """Explain the risks of a `person` or a typed `history`; else the model, from a site's `people`."""
    from pipelines.analyses.explain import explain_model, explain_person
    from pipelines.outputs import EXPLANATION

    check_positive(people=people)
    check_seed(seed)
    length, is_one = as_duration(horizon), person is not None or history is not None
    if not is_one and (token or age is not None or not site):
        raise InputError("Give a site, with or without a `person`; or a `history` and its `age`.")
    build, frozen = _open(bundle, None if history else site, out, EXPLANATION, workspace)
    frozen.reach.check_horizon(length.nominal_days, "Choose a shorter horizon.")
    starts = _starts(build, frozen, person, at, history, age)
    if is_one:
        explain_person(frozen, starts, token, length, seed, as_path(out))
    else:
        explain_model(frozen, starts.some(people, seed), length, seed, as_path(out))
    return _page(out)


@as_input_errors()
def similar(
    bundle: PathLike,
    site: PathLike,
    *,
    out: PathLike,
    person: str | None = None,
    at: date | str | None = None,
    history: str | None = None,
    age: float | None = None,
    neighbours: int = 20,
    workspace: PathLike | None = None,
) -> Path:
    """Find the site's histories nearest to a `person`'s or a typed one, and what followed them."""
    from pipelines.analyses.similar import write_similar
    from pipelines.outputs import SIMILAR

    check_positive(neighbours=neighbours)
    if person is None and history is None:
        raise InputError("Give a `person`, or a `history` and its `age`.")
    build, frozen = _open(bundle, site, out, SIMILAR, workspace)
    assert build
    write_similar(
        build, frozen, _starts(build, frozen, person, at, history, age), neighbours, as_path(out)
    )
    return _page(out)


@as_input_errors()
def burden(
    bundle: PathLike,
    site: PathLike,
    *,
    out: PathLike,
    years: int = 10,
    by: str = "sex",
    futures: int = 10,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Path:
    """Project cases and years lived with each disease from the end of the data, and back-test that."""
    from pipelines.analyses.burden import check_burden

    check_seed(seed)
    check_burden(years, futures, out := as_path(out))
    runner = open_runner(site, workspace, bundle)
    runner.run("burden", out=out, years=years, by=by, futures=futures, seed=seed)
    return _page(out)


@as_input_errors()
def study(
    site: PathLike,
    what: str,
    *,
    out: PathLike,
    preset: str = "default",
    minutes: float | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Path:
    """Run the experiment scaling, ablations, occurrences, futures, synthetic or names on a site."""
    from model.presets import Choice
    from pipelines.analyses.studies import check_study

    check_positive(minutes=minutes)
    check_seed(seed)
    check_study(what, Choice(preset, seed), out := as_path(out))
    runner = open_runner(site, workspace)
    runner.run("study", out=out, what=what, preset=preset, minutes=minutes, seed=seed)
    return _page(out)


@as_input_errors()
def forecast(
    site: PathLike,
    *,
    code: str,
    out: PathLike,
    lead: str = "1y",
    minutes: float = 10,
    model: PathLike | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Path:
    """Fine-tune a language model to forecast a measurement, and judge it beside simpler ones."""
    from pipelines.outputs import FORECAST, check_folder

    check_positive(minutes=minutes)
    check_seed(seed)
    if not as_duration(lead, "lead"):
        raise InputError("lead must be at least a day long.")
    check_folder(as_path(out), FORECAST)
    from model.forecast.backbones import demand_extra

    demand_extra()
    open_runner(site, workspace).run(
        "forecast",
        out=as_path(out),
        code=str(code),
        lead=lead,
        minutes=minutes,
        model=model,
        seed=seed,
    )
    return _page(out)


def _open(
    bundle: PathLike, site: PathLike | None, out: PathLike, kind: str, workspace: PathLike | None
) -> tuple[Build | None, Bundle]:
    from model.bundle import Bundle
    from pipelines.outputs import check_folder
    from pipelines.refresh.drift import demand_sound_delivery

    check_folder(as_path(out), kind)
    build = open_runner(site, workspace, bundle).ready("tokens") if site else None
    return build and demand_sound_delivery(build), Bundle.load(as_path(bundle))


def _starts(
    build: Build | None,
    bundle: Bundle,
    person: str | None,
    at: date | str | None,
    history: str | None,
    age: float | None,
) -> Starts:
    from pipelines.starts import Starts

    if history is not None and age is not None and person is None and at is None:
        return Starts.typed(bundle, history, age)
    if history is not None or age is not None or not build:
        raise InputError(
            "A `history` goes with an `age`; a `person` with a site, and perhaps `at`."
        )
    starts = Starts.of_site(build, bundle, as_day(at) if at else build.data_end)
    return starts if person is None else starts.one(str(person))


def _page(out: PathLike) -> Path:
    return as_path(out) / "report.html"
