"""Sampled futures, as a MEDS dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from etl.duration import Duration
from etl.futures import write_futures
from model.bundle import Bundle
from model.typed import days_of
from pipelines import progress
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.outputs import new_folder
from pipelines.starts import Starts

if TYPE_CHECKING:
    from model.sampling import Futures
    from pipelines.configs import Sampling

KIND = "set of sampled lives"
MOST_FUTURES = 50_000_000


def check_total(futures: int) -> None:
    if futures > MOST_FUTURES:
        raise InputError(f"This asks for {futures:,} futures, and the limit is {MOST_FUTURES:,}.")


def sample_site(build: Build, bundle: Bundle, asked: Sampling, out: Path) -> dict[str, int]:
    start = build.day_or_end(asked.at) if asked.age is None else asked.age
    starts = Starts.of_site(build, bundle, start).some(asked.people, asked.seed)
    horizon = Duration.parse(asked.horizon) if asked.horizon else None
    return write_samples(bundle, starts, out, asked.futures, horizon, asked.until_age, asked.seed)


def write_samples(
    bundle: Bundle,
    starts: Starts,
    out: Path,
    futures: int,
    horizon: Duration | None,
    until_age: float | None,
    seed: int,
) -> dict[str, int]:
    """Each ends at the first of death, the horizon, `until_age` and the bundle's oldest age."""
    from model.sampling import sample

    end = np.full(len(starts.age), days_of(bundle.reach.oldest) - 1)
    if until_age is not None:
        bundle.reach.check_age(until_age)
        end[:] = days_of(until_age)
    if horizon is not None:
        end = np.minimum(end, starts.age + horizon.nominal_days)
    if not len(young := np.flatnonzero(starts.age < end)):
        raise InputError(
            "Nobody has any time to live through. Choose a later end or an earlier start."
        )
    starts, end, counts = starts.take(young), end[young], {"futures": 0, "events": 0}
    check_total(total := len(young) * futures)

    def shards(update: progress.Update) -> Iterator[tuple[pa.Table, pa.Table]]:
        for batch in sample(bundle.network, starts.lives, starts.age, end, futures, seed):
            yield (
                shard := _shard(
                    starts.take(batch.people), end[batch.people], batch, counts["futures"]
                )
            )
            counts["futures"] += len(shard[0])
            counts["events"] += len(batch.token)
            update(counts["futures"] / total, "")

    with progress.step("sampling") as update, new_folder(out, KIND) as draft:
        name = f"lives sampled from the model of {bundle.origin['site']}"
        write_futures(shards(update), bundle.vocabulary.tokens, name, draft)
    return counts


def _shard(
    starts: Starts, end: np.ndarray, batch: Futures, first_id: int
) -> tuple[pa.Table, pa.Table]:
    person = np.repeat(np.arange(len(end)), len(batch.copies))
    born, last, history = starts.birth_dates[person], end[person], starts.lives.history.take(person)
    dies = batch.token == len(starts.lives.vocabulary.outcomes) - 1
    last[batch.future[dies]] = batch.age[dies]
    futures = {
        "subject_id": first_id + np.arange(len(person)),
        "source_id": starts.source_ids.take(person),
        "future": np.tile(batch.copies, len(end)),
        "birth_date": born,
        "first_day": born + starts.age[person],
        "last_day": born + last,
    }
    # Birth goes in after the sex, which is the first token of each life.
    past = np.insert(np.column_stack([history.person, history.values]), history.starts + 1, 0, 0)
    past[history.starts + 1 + np.arange(len(person)), :2] = np.column_stack(
        [np.arange(len(person)), np.full(len(person), -1)]
    )
    rows = np.concatenate([past, np.column_stack([batch.future, batch.token, batch.age])])
    future, token, age = rows[order := np.argsort(rows[:, 0], kind="stable")].T
    events = {
        "subject_id": first_id + future,
        "day": born[future] + age,
        "token": token,
        "sampled": order >= len(past),
    }
    return pa.table(futures), pa.table(events)
