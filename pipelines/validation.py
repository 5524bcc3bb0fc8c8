"""A frozen bundle, scored on a site's people."""

from dataclasses import dataclass

import numpy as np

from etl.scoring import after_cutoff, for_validation, token_counts, training_rows
from etl.sketch import share_people
from etl.summary import Row
from model.bundle import Bundle
from model.evaluation import Cohort, Evaluation, evaluate
from model.lives import Lives, encode_history
from pipelines import progress
from pipelines.build import Build


@dataclass(frozen=True)
class Validation:
    """Exact counts, which stay on site."""

    at_home: bool
    attrition: list[Row]
    recorded: np.ndarray  # whether the site ever records each outcome
    known_share: float  # of the site's disease tokens
    bridged_share: float
    evaluation: Evaluation


def validate(build: Build, bundle: Bundle) -> Validation:
    from model.risk import PEOPLE_PER_BATCH, baseline_risks, model_risks

    vocabulary, reach = bundle.vocabulary, bundle.reach
    build.demand("outcomes")
    if bundle.is_imported:
        _fit_baseline_here(build, bundle)
    with build.reading("outcomes") as engine:
        at_home = _is_home(build, bundle)
        home_salt = bundle.origin["cohort"]["salt"] if at_home else None
        scored = for_validation(engine, (reach.youngest, reach.oldest), home_salt)
        later, site_tokens = after_cutoff(engine), token_counts(engine)
    age, start, end, followed = (
        scored.people[column].to_numpy() for column in ("age", "start", "end", "followed")
    )
    reach.check_horizon(int(end.max(initial=1)), "Shorten gap or window under [cohort].")
    history = Lives.from_tables(vocabulary, scored.history)
    person = np.searchsorted(history.subject_ids, later["subject_id"].to_numpy())
    cohort = Cohort(
        history, encode_history(vocabulary, person, later, len(history)), age, start, end, followed
    )
    ids, counts = vocabulary.encode(site_tokens["token"]), site_tokens["people"].to_numpy()
    recorded = np.isin(np.arange(len(vocabulary.outcomes)), ids)

    with progress.step(f"{build.site.name}: validation") as update:
        done = 0

        def score(people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal done
            risks, baseline = np.empty((2, len(people), len(recorded)), np.float32)
            for rows, lives in history.take(people).batches(PEOPLE_PER_BATCH):
                when = [days[people[rows]] for days in (age, start, end)]
                risks[rows] = model_risks(bundle.network, lives, *when)
                baseline[rows] = baseline_risks(bundle.network, lives, *when)
                update((done := done + len(rows)) / len(history), "")
            return risks, baseline

        wanted = recorded & vocabulary.learnt
        evaluation = evaluate(cohort, score, wanted, build.site.cohort.min_cases)

    disease_counts = counts * (ids != len(recorded) - 1)
    bridged = np.isin(site_tokens["token"].to_pylist(), list(vocabulary.aliases))
    known_share, bridged_share = (
        float(disease_counts[rows].sum() / max(disease_counts.sum(), 1))
        for rows in (ids >= 0, bridged)
    )
    return Validation(at_home, scored.attrition, recorded, known_share, bridged_share, evaluation)


def _is_home(build: Build, bundle: Bundle) -> bool:
    """By name, or because many of the same people are here under another name."""
    origin, sums = bundle.origin, build["events"].summary.facts["place_sums"]
    return not bundle.is_imported and (
        build.site.population_name.casefold() == origin["population"].casefold()
        or build.fingerprint == origin["extract_fingerprint"]
        or share_people(sums, origin["population_sketch"])
    )


def _fit_baseline_here(build: Build, bundle: Bundle) -> None:
    with build.reading("outcomes") as engine:
        lives = Lives.from_tables(bundle.vocabulary, *training_rows(engine, "train"))
    bundle.network.baseline.fit(lives)
