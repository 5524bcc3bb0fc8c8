"""The functions of the API that look ahead for single people. What they give stays on site."""

from collections.abc import Sequence
from datetime import date

from castalia.arguments import (
    PathLike,
    as_day,
    as_duration,
    as_path,
    check_positive,
    check_seed,
    open_runner,
)
from castalia.results import Predicted, Risk, Sampled
from pipelines.errors import InputError, as_input_errors

SYNTHETIC_LIVES = 1000


@as_input_errors()
def predict(
    bundle: PathLike,
    site: PathLike,
    out: PathLike,
    *,
    at: date | str,
    horizon: str = "1y",
    ask: str | Sequence[str] = (),
    text_model: PathLike | None = None,
    futures: int | None = None,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Predicted:
    """Write each person's risk of each disease within `horizon`, from their history up to `at`.

    `ask` takes codes, groups of codes and names of diseases. With `futures`, the risks come from
    simulating so many for each person.
    """
    from pipelines.outputs import check_file

    as_duration(horizon)
    check_positive(futures=futures)
    check_seed(seed)
    day, runner, out = as_day(at), open_runner(site, workspace, bundle), as_path(out)
    check_file(out, runner.build.input_files())
    run = runner.run(
        "predict",
        out=out,
        at=day,
        horizon=horizon,
        futures=futures,
        seed=seed,
        ask=_as_list(ask),
        text_model=text_model,
    )
    people = dict(run["people"])
    return Predicted(out, people.pop("predicted"), people, run["notes"])


@as_input_errors()
def predict_history(
    bundle: PathLike,
    history: str,
    *,
    age: float,
    horizon: str = "1y",
    ask: str | Sequence[str] = (),
    text_model: PathLike | None = None,
    futures: int | None = None,
    seed: int = 0,
) -> list[Risk]:
    """The risks, highest first, of someone of `age` with a history like "female I10@52"."""
    from model.bundle import Bundle
    from pipelines.prediction import risk_tables
    from pipelines.questions import Asker
    from pipelines.site import PAPER_GROUPS
    from pipelines.starts import Starts

    check_positive(futures=futures)
    check_seed(seed)
    days, frozen = as_duration(horizon).nominal_days, Bundle.load(as_path(bundle))
    frozen.reach.check_horizon(days, "Choose a shorter horizon.")
    starts = Starts.typed(frozen, history, age)
    questions = Asker(frozen, PAPER_GROUPS, text_model).questions(_as_list(ask))
    [(_, risks)] = risk_tables(frozen, starts, days, futures, seed, questions)
    titles = {outcome.token: outcome.title for outcome in frozen.vocabulary.outcomes}
    titles |= {question.token: question.title for question in questions}
    rows = risks.drop_columns("source_id").sort_by([("risk", "descending")]).to_pylist()
    return [Risk(title=titles[row["token"]], **row) for row in rows]


@as_input_errors()
def sample(
    bundle: PathLike,
    site: PathLike | None = None,
    *,
    out: PathLike,
    at: date | str | None = None,
    age: float | None = None,
    history: str | None = None,
    horizon: str | None = None,
    until_age: float | None = None,
    people: int | None = None,
    futures: int = 1,
    seed: int = 0,
    workspace: PathLike | None = None,
) -> Sampled:
    """Write futures as MEDS: of a site's people, of a typed `history`, or else of newborn people."""
    from model.bundle import Bundle
    from pipelines.outputs import check_folder
    from pipelines.sampling import KIND, check_total, write_samples
    from pipelines.starts import Starts

    check_positive(people=people, futures=futures)
    check_seed(seed)
    check_total((people or 1) * futures)
    check_folder(out := as_path(out), KIND)
    length = None if horizon is None else as_duration(horizon)
    if site:
        if history is not None or (at and age is not None) or (age or 0) % 1:
            raise InputError("A site's people start either on the date `at` or at a whole `age`.")
        counts = open_runner(site, workspace, bundle).run(
            "sample",
            out=out,
            at=at and as_day(at),
            age=None if age is None else int(age),
            horizon=horizon,
            until_age=None if until_age is None else float(until_age),
            people=people,
            futures=futures,
            seed=seed,
        )
        return Sampled(out, counts["futures"], counts["events"], age)
    if at or (history is not None and (age is None or people)):
        raise InputError("A `history` needs an `age`, and takes no `people`. `at` needs a site.")
    frozen = Bundle.load(as_path(bundle))
    age = frozen.reach.youngest if age is None else age
    if history is None:
        starts = Starts.newborn(frozen, people or SYNTHETIC_LIVES, age)
    else:
        starts = Starts.typed(frozen, history, age)
    counts = write_samples(frozen, starts, out, futures, length, until_age, seed)
    return Sampled(out, counts["futures"], counts["events"], age)


def _as_list(ask: str | Sequence[str]) -> list[str]:
    return [ask] if isinstance(ask, str) else list(ask)
