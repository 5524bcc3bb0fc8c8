"""Whom a bundle is scored on."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.engines import Engine
from etl.scoring import Scored, after_cutoff, for_validation, training_rows, whole_lives
from etl.sketch import share_people
from model.bundle import Bundle
from model.evaluation.cohort import Cohort
from model.lives import Lives, encode_history
from pipelines.build import Build


def home_salts(build: Build, bundle: Bundle) -> list[str]:
    """Of each time that the bundle learnt from this population, be it under another name."""
    origin, sums = bundle.origin, build["events"].summary.facts["place_sums"]
    learnt = [*([] if bundle.is_imported else [origin]), *origin.get("recalibrations", [])]
    return [
        each["cohort"]["salt"]
        for each in learnt
        if build.site.population_name.casefold() == each["population"].casefold()
        or build.fingerprint == each["extract_fingerprint"]
        or share_people(sums, each["population_sketch"])
    ]


def scored_cohort(engine: Engine, bundle: Bundle, salts: list[str]) -> tuple[Cohort, Scored]:
    """It also makes the view `scored`."""
    scored = for_validation(engine, (bundle.reach.youngest, bundle.reach.oldest), salts)
    return as_cohort(engine, bundle, scored), scored


def as_cohort(engine: Engine, bundle: Bundle, scored: Scored) -> Cohort:
    vocabulary, reach = bundle.vocabulary, bundle.reach
    age, start, end, followed = (
        scored.people[c].to_numpy() for c in ("age", "start", "end", "followed")
    )
    reach.check_horizon(int(end.max(initial=1)), "Shorten gap or window under [cohort].")
    history, later = Lives.from_tables(vocabulary, scored.history), after_cutoff(engine)
    person = np.searchsorted(history.subject_ids, later["subject_id"].to_numpy())
    outcomes = encode_history(vocabulary, person, later, len(history))
    return Cohort(history, outcomes, age, start, end, followed)


@dataclass(frozen=True)
class Panel:
    """Whole lives, to the end of the data."""

    lives: Lives
    people: pa.Table  # subject_id, source_id, birth_date

    @classmethod
    def of(cls, engine: Engine, build: Build, bundle: Bundle, salts: list[str], most: int) -> Panel:
        people, tokens, exposure = whole_lives(
            engine, build.site.cohort, build.data_end, salts, most
        )
        return cls(Lives.from_tables(bundle.vocabulary, tokens, exposure), people)


def fit_baseline_here(engine: Engine, bundle: Bundle) -> None:
    """For a bundle that has none."""
    bundle.network.baseline.fit(
        Lives.from_tables(bundle.vocabulary, *training_rows(engine, "train"))
    )


def at_most(people: np.ndarray, most: int) -> np.ndarray:
    """The same random ones each time."""
    return np.sort(np.random.default_rng(0).permutation(people)[:most])
