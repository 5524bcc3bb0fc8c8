"""All that a validation reads from a site."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from etl.comorbidity import INDICES, comorbidity
from etl.events import open_events
from etl.extract import Kind, Reader
from etl.person_columns import person_columns
from etl.scoring import Scored, record_sources, token_counts, window_ages
from model.bundle import Bundle
from model.evaluation.cohort import Cohort
from model.vocabulary import DEATH
from pipelines.build import Build
from pipelines.validation.people import Panel, fit_baseline_here, home_salts, scored_cohort

WHOLE_LIVES = 20_000  # for the gaps, the horizons and the paper's AUC


@dataclass(frozen=True)
class Inputs:
    at_home: bool
    cohort: Cohort
    scored: Scored
    everyone: Cohort  # with those whom the bundle has seen
    panel: Panel
    windows: pa.Table  # of the panel's people
    site_tokens: pa.Table
    sources: pa.Table
    subgroups: dict[str, pa.ChunkedArray]
    scores: list[tuple[str, str, np.ndarray]]  # name, group, values

    @classmethod
    def read(cls, build: Build, bundle: Bundle) -> Inputs:
        asked = build.site.validation
        with build.reading("outcomes") as engine:
            if bundle.is_imported:
                fit_baseline_here(engine, bundle)
            salts = home_salts(build, bundle)
            everyone, scored = scored_cohort(engine, bundle, [])
            cohort, scored = scored_cohort(engine, bundle, salts) if salts else (everyone, scored)
            kinds: dict[str, Kind] = dict.fromkeys(asked.subgroups, "text")
            kinds |= dict.fromkeys(asked.scores, "number")
            columns = pa.table({})
            if asked.people and kinds:
                reader = Reader(engine, build.site, build.extract)
                columns = person_columns(reader, asked.people, asked.id, kinds, "scored")
            scores = [(index, DEATH, comorbidity(engine, index).to_numpy()) for index in INDICES]
            scores += [
                (name, group, columns[name].to_numpy()) for name, group in asked.scores.items()
            ]
            open_events(engine, build["events"].data)
            return cls(
                bool(salts),
                cohort,
                scored,
                everyone,
                Panel.of(engine, build, bundle, salts, WHOLE_LIVES),
                window_ages(engine),
                token_counts(engine),
                record_sources(engine),
                {name: columns[name].cast(pa.string()) for name in asked.subgroups},
                scores,
            )
