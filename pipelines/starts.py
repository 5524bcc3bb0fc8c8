"""The people whose futures are asked about: a site's, one typed by hand, or newborn ones."""

import re
from dataclasses import dataclass, field
from datetime import date
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from etl.measurements import ANALYTES
from etl.scoring import under_observation
from etl.settings import AgeCutoff
from etl.sources.delphi import BIRTH
from etl.summary import Row
from model.bundle import Bundle
from model.lives import Lives
from model.typed import days_of, typed_life
from pipelines.build import Build
from pipelines.errors import InputError


@dataclass(frozen=True)
class Starts:
    lives: Lives  # which end at `age`
    age: np.ndarray
    source_ids: pa.Array
    birth_dates: np.ndarray
    attrition: list[Row] = field(default_factory=list)
    unlearnt: pa.Table | None = None  # subject_id and token of the diseases that `lives` lack

    def take(self, people: np.ndarray) -> Starts:
        own = self.age[people], self.source_ids.take(people), self.birth_dates[people]
        return Starts(self.lives.take(people), *own, self.attrition, self.unlearnt)

    def one(self, source_id: str) -> Starts:
        if (place := self.source_ids.index(source_id.strip()).as_py()) < 0:
            raise InputError(
                "Nobody with that id is alive, followed and of the bundle's ages on that day."
                " Check the id, or choose an earlier day with `at`."
            )
        return self.take(np.array([place]))

    def lacking(self) -> list[str]:
        """The kinds of input, and the measurements, that the bundle reads and nobody here has."""
        vocabulary, held = self.lives.vocabulary, np.unique(self.lives.tokens)
        kinds = [k for n, k in enumerate(vocabulary.kinds) if n not in vocabulary.kind_of[held]]
        first = vocabulary.encode(pa.array([*vocabulary.edges], pa.string()))
        absent = compress(vocabulary.edges, ~np.isin(first, vocabulary.measurement_of[held]))
        return [*(k[:-1] for k in kinds), *(m for m in absent if not m.startswith(tuple(kinds)))]

    def have_had(self, codes: tuple[str, ...]) -> np.ndarray:
        lives, had = self.lives, np.zeros(len(self.age), bool)
        had[lives.history.person[np.isin(lives.vocabulary.tokens, codes)[lives.tokens]]] = True
        if self.unlearnt:
            among = pc.is_in(self.unlearnt["token"], pa.array(codes, pa.string()))
            had |= np.isin(lives.subject_ids, self.unlearnt["subject_id"].filter(among).to_numpy())
        return had

    def some(self, people: int | None, seed: int) -> Starts:
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self.age))[:people]))

    @classmethod
    def of_site(cls, build: Build, bundle: Bundle, at: date | int) -> Starts:
        """Everyone alive and followed on a day, or on a birthday."""
        reach, last = bundle.reach, _last_day(build)
        if not isinstance(at, date):
            reach.check_age(at)
        elif at > last:
            raise InputError(
                f"The data of {build.site.name} end on {last}, so nobody is under observation on {at}."
                " Choose an earlier day, or set data_end under [cohort] if they are complete until then."
            )
        moment = at if isinstance(at, date) else AgeCutoff(age=at)
        with build.reading("tokens") as engine:
            scored = under_observation(engine, moment, last, (reach.youngest, reach.oldest))
        if not len(people := scored.people):
            when = f"on {at}" if isinstance(at, date) else f"at age {at}"
            raise InputError(
                f"Nobody of the bundle's ages is alive and followed at {build.site.name} {when}."
            )
        tokens = scored.history["token"]
        unlearnt = [
            t
            for t in tokens.unique().to_pylist()
            if len(t) == 3 and t not in bundle.vocabulary.tokens
        ]
        return cls(
            Lives.from_tables(bundle.vocabulary, scored.history),
            people["age"].to_numpy(),
            people["source_id"].combine_chunks(),
            people["birth_date"].to_numpy(),
            scored.attrition,
            scored.history.select(["subject_id", "token"]).filter(
                pc.is_in(tokens, pa.array(unlearnt, pa.string()))
            ),
        )

    @classmethod
    def typed(cls, bundle: Bundle, history: str, age: float) -> Starts:
        bundle.reach.check_age(age)
        for name, value in re.findall(r"(\w+)=(-?\d+(?:\.\d+)?)", history.lower()):
            if (known := ANALYTES.get(name)) and not known.plausible[0] <= float(
                value
            ) <= known.plausible[1]:
                raise InputError(f"{name}={value} is not plausible. Give it in {known.unit}.")
        return cls._invented(typed_life(bundle.vocabulary, history, age), age)

    @classmethod
    def newborn(cls, bundle: Bundle, people: int, age: float) -> Starts:
        """Women and men in turn, who have no diagnosis up to `age`."""
        bundle.reach.check_age(age)
        ids = np.arange(people)
        sexes = pa.array(["sex_female", "sex_male"]).take(ids % 2)
        tokens = pa.table({"subject_id": ids, "age_days": 0 * ids, "token": sexes})
        return cls._invented(Lives.from_tables(bundle.vocabulary, tokens), age)

    @classmethod
    def _invented(cls, lives: Lives, age: float) -> Starts:
        ages, births = (np.full(len(lives), same) for same in (days_of(age), np.datetime64(BIRTH)))
        return cls(lives, ages, pa.nulls(len(lives), pa.string()), births)


def _last_day(build: Build) -> date:
    """A month that is not yet complete will do: only its past is needed."""
    build.demand("tokens")
    last = build["tokens"].summary.facts["last_diagnosis_month"]
    return build.site.cohort.data_end or date.fromisoformat(last)
