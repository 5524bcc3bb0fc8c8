"""The histories nearest to one person's, and what followed them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from etl.summary import Row
from model.bundle import Bundle
from model.evaluation.cohort import Cohort
from model.lives import YEAR, Lives, Ragged
from model.risk import PEOPLE_PER_BATCH
from model.vocabulary import SEX_TOKENS
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.outputs import SIMILAR
from pipelines.reports.page import Section, write_page
from pipelines.starts import Starts
from pipelines.validation.people import Panel

MOST_SEARCHED, OUTCOMES_SHOWN = 500_000, 15


@torch.no_grad()
def write_similar(build: Build, bundle: Bundle, start: Starts, neighbours: int, out: Path) -> None:
    """Among people of the same sex, as they were at the same age."""
    with build.reading("tokens") as engine:
        panel = Panel.of(engine, build, bundle, [], MOST_SEARCHED)
    source_ids, age = panel.people["source_id"].to_numpy(), int(start.age[0])
    others = (panel.lives.sex == start.lives.sex[0]) & (source_ids != start.source_ids[0].as_py())
    lives = panel.lives.take(np.flatnonzero(others))
    if not len(cohort := Cohort.at(lives, np.full(len(lives), age), 0, 0, bundle.reach)):
        raise InputError(f"Nobody else of that sex was followed at {build.site.name} at that age.")

    def states(own: Lives) -> torch.Tensor:
        return bundle.network.outlook(own, np.full(len(own), age)).state

    target, batches = states(start.lives), cohort.history.batches(PEOPLE_PER_BATCH)
    nearness = (
        torch.cat([functional.cosine_similarity(states(own), target) for _, own in batches])
        .cpu()
        .numpy()
    )
    # Of equals, those who were followed longest have most to show.
    near = cohort.take(nearest := np.lexsort((-cohort.followed, -nearness.round(5)))[:neighbours])
    in_spell = near.later.values[:, 1] <= age + near.followed[near.later.person]
    near = replace(near, later=near.later[in_spell])
    ids, tokens = (
        source_ids[panel.lives.subject_ids.searchsorted(near.history.subject_ids)],
        bundle.vocabulary.tokens,
    )

    def spelt(rows: Ragged, person: int) -> str:
        return " ".join(
            f"{tokens[t]}@{day / YEAR:.1f}"
            for t, day in rows.take(np.array([person])).values
            if tokens[t] not in SEX_TOKENS
        )

    rows: list[Row] = [
        {"source_id": ids[n], "similarity": round(float(nearness[nearest[n]]), 3),
         "history": spelt(near.history.history, n), "afterwards": spelt(near.later, n),
         "years_followed": round(float(near.followed[n] / YEAR), 1)}
        for n in range(len(near))
    ]  # fmt: skip
    outcomes, later = (
        bundle.vocabulary.outcomes,
        {*zip(near.later.person, near.later.values[:, 0].tolist(), strict=True)},
    )
    counts = Counter(token for _, token in later if token < len(outcomes)).most_common(
        OUTCOMES_SHOWN
    )
    followed = [{"token": tokens[i], "title": outcomes[i].title, "people": n} for i, n in counts]
    sections = [
        Section("The history", spelt(start.lives.history, 0) or "It has no tokens."),
        Section(
            "What followed",
            "These are counts, not risks: people were followed for different times.",
            rows=followed,
        ),
        Section(
            "The nearest",
            f"Of {len(cohort):,} people, by the cosine of the model's states.",
            rows=rows,
        ),
    ]
    write_page(
        out,
        SIMILAR,
        f"Histories like this one at age {age / YEAR:.1f}",
        sections,
        {"similar": rows},
    )
