"""Lives, and what a health system comes to know of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from etl.simulator.diseases import AT_A_CANCER_CENTRE, DEATH, DISEASES, LINKS, SPREAD, YEAR, Disease
from etl.simulator.labs import take_labs

NEVER = 1 << 20


@dataclass(frozen=True)
class System:
    opens: str
    closes: str
    births: tuple[int, int]  # the first and last year
    visits_a_year: float
    leaving_a_year: float
    smokers: float
    mean_bmi: float
    asks_habits: bool
    coding_spread: float  # how far its rates of each disease stray from the world's
    highest_log_ratio: float = 3.5  # that earlier diseases put on a rate
    diseases: tuple[Disease, ...] = DISEASES
    links: Mapping[str, Mapping[str, float]] = field(default_factory=lambda: LINKS)


NORTH = System("2005-01-01", "2024-12-31", (1925, 2004), 1.5, 0.015, 0.20, 26.0, True, 0.0)
SOUTH = System("2009-01-01", "2024-12-31", (1930, 1990), 1.1, 0.035, 0.26, 27.5, False, 0.2)
EAST = System("2000-01-01", "2023-12-31", (1925, 1995), 0.9, 0.005, 0.17, 25.0, False, 0.2)
CANCER_CENTRE = replace(
    NORTH, births=(1930, 1970), highest_log_ratio=6.5, diseases=AT_A_CANCER_CENTRE, links=SPREAD
)


@dataclass(frozen=True)
class Records:
    """Dates are date32; `person` and `visit` are row numbers."""

    people: pa.Table  # male, birth, entry, exit, death
    visits: pa.Table  # person, start, end, inpatient
    diagnoses: pa.Table  # person, visit, category
    readings: pa.Table  # person, visit, item (bmi, smoking, alcohol), value
    labs: pa.Table | None = None  # visit, loinc, value, unit
    drugs: pa.Table | None = None  # visit, drug


def simulate(system: System, people: int, seed: int, labs: bool = False) -> Records:
    rng = np.random.default_rng(seed)
    opens, closes = _day(system.opens), _day(system.closes)
    birth = rng.integers(
        _day(f"{system.births[0]}-01-01"), _day(f"{system.births[1]}-12-31"), people
    )
    late = rng.integers(opens, closes - 365, people)
    entry = np.maximum(np.where(rng.random(people) < 0.6, opens, late), birth)
    leaves = entry + 30 + (YEAR * rng.exponential(1 / system.leaving_a_year, people)).astype(int)
    male, bmi = rng.random(people) < 0.49, rng.normal(system.mean_bmi, 4.2, people).clip(16, 50)
    smoker, drinker = rng.random(people) < system.smokers, rng.random(people) < 0.08 + 0.1 * male

    onsets = _live(rng, system, birth, entry, np.stack([male - 0.5, bmi > 30, smoker, drinker], 1))
    exit_ = np.minimum(np.minimum(leaves, closes), onsets[:, -1])
    visits, diagnoses = _attend(rng, system, onsets[:, :-1], entry, exit_)

    values = {"bmi": bmi, "smoking": 2.0 * smoker, "alcohol": 1.5 + 7.5 * drinker}
    readings = []
    for item in values if system.asks_habits else ["bmi"]:
        visit = np.flatnonzero(rng.random(len(visits)) < 0.1)
        person = visits["person"].to_numpy()[visit]
        noisy = values[item][person] + (item != "smoking") * rng.uniform(-1, 1, len(visit))
        value = noisy.round(1 if item == "bmi" else 0)
        readings.append(
            pa.table(
                {"person": person, "visit": visit, "item": [item] * len(visit), "value": value}
            )
        )
    everyone = {
        "male": male,
        "birth": _dates(birth),
        "entry": _dates(entry),
        "exit": _dates(exit_),
        "death": _dates(exit_, missing=onsets[:, -1] != exit_),
    }
    readings_table = pa.concat_tables(readings, promote_options="default")
    more = take_labs(rng, onsets, visits) if labs else ()
    return Records(pa.table(everyone), visits, diagnoses, readings_table, *more)


def _live(
    rng: np.random.Generator,
    system: System,
    birth: np.ndarray,
    entry: np.ndarray,
    traits: np.ndarray,
) -> np.ndarray:
    """[person, outcome]: the day of onset. People fall ill before they enter, but do not die."""
    outcomes = (*system.diseases, DEATH)
    index = {outcome.category: i for i, outcome in enumerate(outcomes)}
    links = np.zeros((len(outcomes), len(outcomes)), np.float32)
    links[:, -1] = np.log([outcome.fatal for outcome in outcomes])
    for cause, effects in system.links.items():
        links[index[cause], [index[effect] for effect in effects]] = np.log([*effects.values()])
    base = np.log([outcome.per_thousand / 1000 for outcome in outcomes])
    base += rng.normal(0, system.coding_spread, len(outcomes))
    by_trait = np.log([[o.male, o.obese, o.smoker, o.drinker] for o in outcomes])
    own = (base + traits @ by_trait.T).astype(np.float32)
    for i, only in enumerate(outcome.only for outcome in outcomes):
        if only:
            own[(traits[:, 0] > 0) != (only == "male"), i] = -np.inf
    by_age = (np.log([outcome.per_decade for outcome in outcomes]) / 10).astype(np.float32)

    onsets, burden = np.full(own.shape, NEVER, np.int32), np.zeros_like(own)
    opens, closes = _day(system.opens), _day(system.closes)
    edges = [*range(opens - 40 * 365, opens, 2 * 365), *range(opens, closes + 183, 183)]
    for start, end in pairwise(edges):
        years = (((start + end) / 2 - birth) / YEAR - 60).astype(np.float32)
        rates = np.exp(own + by_age * years[:, None] + np.minimum(burden, system.highest_log_ratio))
        rates *= ((birth < start) & (onsets[:, -1] == NEVER))[:, None] * np.float32(
            (end - start) / YEAR
        )
        falls_ill = rng.random(rates.shape, np.float32) < -np.expm1(-rates)
        person, outcome = np.nonzero(falls_ill & (onsets == NEVER))
        day = rng.integers(start, end, len(person))
        counts = (outcome < len(system.diseases)) | (day > entry[person])
        person, outcome = person[counts], outcome[counts]
        onsets[person, outcome] = day[counts]
        np.add.at(burden, person, links[outcome])
    return onsets


def _attend(
    rng: np.random.Generator,
    system: System,
    onsets: np.ndarray,
    entry: np.ndarray,
    exit_: np.ndarray,
) -> tuple[pa.Table, pa.Table]:
    """Visits, and the diagnoses written down at them: first when found, then now and again."""
    ill, disease = np.nonzero(onsets <= exit_[:, None])
    onset = onsets[ill, disease].astype(int)
    is_new = onset >= entry[ill]
    is_acute = np.array([d.acute for d in system.diseases])[disease] & is_new

    # Routine visits, a stay for each acute illness, and a visit soon after most other onsets.
    routine = np.repeat(
        np.arange(len(entry)), rng.poisson(system.visits_a_year * (exit_ - entry) / YEAR)
    )
    newcomer = np.flatnonzero(rng.random(len(entry)) < 0.85)
    seeks_care = is_acute | (is_new & (rng.random(len(ill)) < 0.7))
    person = np.concatenate([routine, newcomer, ill[seeks_care]])
    start = np.concatenate(
        [
            rng.integers(entry[routine], exit_[routine] + 1),
            entry[newcomer] + rng.integers(0, 180, len(newcomer)),
            (onset + ~is_acute * rng.integers(0, 60, len(ill)))[seeks_care],
        ]
    )
    inpatient = np.append(np.zeros(len(routine) + len(newcomer), bool), is_acute[seeks_care])
    kept = np.flatnonzero(start <= exit_[person])
    kept = kept[np.lexsort((~inpatient[kept], start[kept], person[kept]))]
    person, start, inpatient = person[kept], start[kept], inpatient[kept]
    end = np.minimum(start + inpatient * rng.integers(1, 12, len(start)), exit_[person])

    first = np.searchsorted(person * NEVER + start, ill * NEVER + np.maximum(onset, entry[ill]))
    past_last = np.searchsorted(person, ill, "right")
    found = np.flatnonzero(first < past_last)
    again = np.repeat(found, rng.poisson(0.15 * (past_last - first)[found]))
    visit = np.append(first[found], rng.integers(first[again], past_last[again]))
    categories = pa.array([d.category for d in system.diseases]).take(
        disease[np.append(found, again)]
    )
    return (
        pa.table(
            {"person": person, "start": _dates(start), "end": _dates(end), "inpatient": inpatient}
        ),
        pa.table({"person": person[visit], "visit": visit, "category": categories}),
    )


def _day(text: str) -> int:
    return int(np.datetime64(text, "D").astype(int))


def _dates(days: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    return pa.array(days.astype(np.int32), pa.date32(), mask=missing)
