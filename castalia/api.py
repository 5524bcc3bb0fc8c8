"""The Python API: one function for each command. Heavy imports wait until a function needs them."""

from pathlib import Path
from typing import Any

from castalia.arguments import PathLike, as_path, check_positive, check_seed, open_runner
from castalia.results import Built, Checked, Demo, Imported, Proposed, Trained, Validated
from pipelines.errors import GateFailed, InputError, as_input_errors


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

    if (file := as_path(site)).exists():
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

    with trial_build(Workspace(workspace), load_site(as_path(site))) as trial:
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

    runner = open_runner(site, workspace, engine=engine)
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
def export(
    site: PathLike,
    what: str,
    out: PathLike,
    *,
    bundle: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Path:
    """Write built data, the `unmapped` codes, or a `bundle`'s `predictions`, for other tools."""
    from pipelines import exports

    runner, out = open_runner(site, workspace, bundle), as_path(out)
    exports.check_export(runner.build, what, out)
    if (what == "predictions") != bool(bundle):
        raise InputError("The export predictions needs a `bundle`, and no other export takes one.")
    exports.export(runner.ready(exports.NEEDS[what]), what, out, runner.bundle)
    return out


@as_input_errors()
def train(
    site: PathLike,
    out: PathLike,
    *,
    preset: str = "default",
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    layers: int | None = None,
    width: int | None = None,
    workspace: PathLike | None = None,
) -> Trained:
    """Train to the preset's end, or for at most `minutes` or `steps`; write a bundle."""
    from model.presets import Choice
    from model.team import Team
    from pipelines import training
    from pipelines.outputs import check_folder

    check_positive(minutes=minutes, steps=steps)
    check_seed(seed)
    choice, runner = Choice(preset, seed, layers, width), open_runner(site, workspace)
    check_folder(out := as_path(out), "bundle")
    if Team.here().rank:  # only the first of `torchrun`'s processes records a run
        bundle = training.train(runner.build.make_all(), out, choice, minutes, steps)
        run = bundle.origin["training"]
    else:
        run = runner.run("train", out=out, minutes=minutes, steps=steps, **vars(choice))
    return Trained(out, run["step"], run["converged"])


@as_input_errors()
def import_delphi(checkpoint: PathLike, labels: PathLike, out: PathLike) -> Imported:
    """Write a bundle from a checkpoint of the reference Delphi code and its labels.csv."""
    from pipelines.importing import import_bundle

    return Imported(as_path(out), import_bundle(*map(as_path, (checkpoint, labels, out))))


@as_input_errors()
def validate(
    bundle: PathLike,
    site: PathLike,
    out: PathLike,
    *,
    home: PathLike | None = None,
    recalibrate: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Validated:
    """Score a frozen bundle on a site, and write a report folder that may leave it.

    `home` is the bundle's report from its own site. `recalibrate` is where to write a new bundle.
    """
    from pipelines.outputs import VALIDATION, check_folder
    from pipelines.workspace import read_json

    check_folder(out := as_path(out), VALIDATION)
    paths = {"out": out, "home": home, "recalibrate": recalibrate}
    given = {name: as_path(path) for name, path in paths.items() if path}
    new = given.get("recalibrate")
    if new and (new == as_path(bundle) or new.is_relative_to(out) or out.is_relative_to(new)):
        raise InputError("A recalibrated bundle needs a folder of its own.")
    open_runner(site, workspace, bundle).run("validate", **given)
    return Validated(out / "report.html", read_json(out / "summary.json"))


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
    check_seed(seed)
    out = as_path(out)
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
    """Serve Dagster's web interface on loopback until interrupted, and run the scheduled refreshes.

    `sites` are site files to add, or folders to watch for them.
    """
    from pipelines.instance import serve
    from pipelines.workspace import Workspace

    if serve(Workspace(workspace), [*map(as_path, sites)], port):
        raise InputError(f"Dagster stopped with an error. Is port {port} free?")
