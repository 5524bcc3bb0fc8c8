"""The Python API: one function for each command. Heavy imports wait until a function needs them."""

import math
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from castalia.results import Built, Checked, Demo, Predicted, Proposed, Trained, Validated
from pipelines.errors import GateFailed, InputError, as_input_errors

if TYPE_CHECKING:
    from pipelines.runner import Runner

PathLike = str | Path


@as_input_errors()
def init(
    site: PathLike,
    path: PathLike,
    *,
    source: str | None = None,
    schema: str | None = None,
    encoding: str = "utf-8",
    workspace: PathLike | None = None,
) -> Proposed:
    """Look at an extract, in a folder, a file or a database, and write a site file for it."""
    from pipelines.onboarding.propose import propose
    from pipelines.site import as_reading
    from pipelines.workspace import Workspace

    if (file := _path(site)).exists():
        raise InputError(f"{file} is there already. Choose another name, or delete it.")
    given: dict[str, Any] = {
        "source": source or "",
        "path": str(path),
        "schema": schema or [],
        "encoding": encoding,
    }
    draft, problems = propose(file, as_reading(given), Workspace(workspace))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(str(draft), encoding="utf-8")
    return Proposed(file, problems)


@as_input_errors()
def check(site: PathLike, *, workspace: PathLike | None = None) -> Checked:
    """Find, from headers and samples, all that would stop a build; raise one error that lists it."""
    from pipelines.onboarding.trial import trial_build
    from pipelines.site import load_site
    from pipelines.workspace import Workspace

    with trial_build(Workspace(workspace), load_site(_path(site))) as trial:
        problems = trial.problems()
    if problems:
        error = InputError if any(is_input for _, is_input in problems) else GateFailed
        counts = "" if trial.is_whole else " (counts are of a sample)"
        raise error(
            f"This would stop a build{counts}:" + "".join(f"\n- {text}" for text, _ in problems)
        )
    return Checked(trial.is_whole)


@as_input_errors()
def build(site: PathLike, *, engine: str | None = None, workspace: PathLike | None = None) -> Built:
    """Build a site's events, tokens and splits behind their gates, and write the data report."""
    from etl.summary import total
    from pipelines.build import REPORT

    runner = _runner(site, workspace, engine=engine)
    if not runner.build.is_current:
        runner.run("build")
    people, rows = (runner.build["events"].summary.counts[name] for name in ("people", "rows"))
    kept_people, kept_rows = total(people, "people", dropped=None), total(rows, dropped=None)
    return Built(
        report=runner.build.folder / REPORT,
        people=kept_people,
        events=kept_rows - total(rows, dropped=None, kind="period"),
        tokens=runner.build["tokens"].summary.facts["tokens"],
        dropped_people=total(people, "people") - kept_people,
        dropped_rows=total(rows) - kept_rows,
    )


@as_input_errors()
def export(site: PathLike, what: str, out: PathLike, *, workspace: PathLike | None = None) -> Path:
    """Write `meds`, `labels`, `delphi-bin`, `tokens`, `subjects`, a split, or the `unmapped` codes."""
    from pipelines import exports

    runner, out = _runner(site, workspace), _path(out)
    exports.check_export(runner.build, what, out)
    runner.run("validate" if what == "labels" else "build", until=exports.NEEDS[what])
    exports.export(runner.build, what, out)
    return out


@as_input_errors()
def train(
    site: PathLike,
    out: PathLike,
    *,
    preset: str = "default",
    minutes: float | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Trained:
    """Train until the validation people stop gaining, or for at most `minutes`; write a bundle."""
    from model.presets import check_preset
    from pipelines.outputs import check_folder

    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError("minutes must be a number above 0.")
    _check_seed(seed)
    check_preset(preset)
    check_folder(out := _path(out), "bundle")
    run = _runner(site, workspace).run(
        "train", out=str(out), preset=preset, seed=seed, minutes=minutes
    )
    return Trained(out, run["step"], run["converged"])


@as_input_errors()
def validate(
    bundle: PathLike, site: PathLike, out: PathLike, *, workspace: PathLike | None = None
) -> Validated:
    """Score a frozen bundle on a site; write report.html, summary.json and metrics.csv."""
    from pipelines.outputs import check_folder
    from pipelines.reports.validation import REPORT_KIND
    from pipelines.workspace import read_json

    check_folder(out := _path(out), REPORT_KIND)
    _runner(site, workspace, bundle).run("validate", out=str(out))
    return Validated(out / "report.html", read_json(out / "summary.json"))


@as_input_errors()
def predict(
    bundle: PathLike,
    site: PathLike,
    out: PathLike,
    *,
    at: date | str,
    horizon: str = "1y",
    workspace: PathLike | None = None,
) -> Predicted:
    """Write each person's risk of each disease within `horizon`, from their history up to `at`."""
    from etl.duration import Duration
    from pipelines.outputs import check_file

    try:
        Duration.parse(horizon)
    except ValueError as error:
        raise InputError(f"horizon: {error}.") from None
    try:
        day = datetime.fromisoformat(str(at)).date()
    except ValueError:
        raise InputError(f"at: {at!r} is not a date; write it like 2020-06-30.") from None
    runner, out = _runner(site, workspace, bundle), _path(out)
    check_file(out, runner.build.extract_files())
    people = dict(runner.run("predict", out=str(out), at=str(day), horizon=horizon)["people"])
    return Predicted(out, people.pop("predicted"), people)


@as_input_errors()
def demo(
    out: PathLike = "castalia-demo",
    *,
    people: int = 40_000,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Demo:
    """Simulate health systems of `people` each, train on the first, and validate on the others."""
    from pipelines.demo import simulate_sites

    if not 1_000 <= people <= 2_000_000:
        raise InputError("people must be between 1,000 and 2,000,000.")
    _check_seed(seed)
    out = _path(out)
    home, *others = sites = simulate_sites(out / "sites", people, seed)
    for site in sites:
        build(site, workspace=workspace)
    bundle = train(home, out / "bundle", minutes=2, seed=seed, workspace=workspace).bundle
    reports = [
        validate(bundle, s, out / f"validation-{s.stem}", workspace=workspace) for s in others
    ]
    return Demo(sites, bundle, reports)


@as_input_errors()
def ui(*sites: PathLike, port: int = 3000, workspace: PathLike | None = None) -> None:
    """Serve Dagster's web interface on loopback until interrupted, with `sites` added to it."""
    from pipelines.instance import serve
    from pipelines.workspace import Workspace

    if serve(Workspace(workspace), map(_path, sites), port):
        raise InputError(f"Dagster stopped with an error. Is port {port} free?")


def _runner(
    site: PathLike,
    workspace: PathLike | None,
    bundle: PathLike | None = None,
    engine: str | None = None,
) -> "Runner":
    from pipelines.runner import Runner

    return Runner(
        _path(site),
        _path(workspace) if workspace else None,
        _path(bundle) if bundle else None,
        engine,
    )


def _path(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def _check_seed(seed: int) -> None:
    if not 0 <= seed < 2**31:
        raise InputError("seed must be between 0 and 2,147,483,647.")
