"""Random people, and a naive account of their tokens and splits that shares no code with the SQL."""

import hashlib
import random
from dataclasses import dataclass, field
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

DAY = timedelta(1)
DATA_END = date(2012, 12, 31)
CUTOFF = date(2009, 8, 31)
CODES = {"ICD10/I21.0": "I21", "ICD10CM/I21.9": "I21", "ICD9CM/250.00": "E11", "ICD10/E11": "E11",
         "ICD10/J45.9": "J45", "ICD10/C61": "C61", "ICD10/Z99": None, "SNOMED/1": None}  # fmt: skip


@dataclass
class Person:
    id: str
    sex: str
    born: date
    died: date | None = None
    periods: list = field(default_factory=list)
    diagnoses: list = field(default_factory=list)  # (day, code)
    bmis: list = field(default_factory=list)  # (day, value)


def random_people(seed, count=250, first_id=1):
    rng = random.Random(seed)
    edges = [CUTOFF + relativedelta(months=m) for m in (-24, -12, 0, 6, 12, 18, 24)]

    def day():
        if rng.random() < 0.4:  # rules break at their edges
            return rng.choice(edges) + rng.randint(-1, 1) * DAY
        return date(2000, 1, 1) + rng.randrange(5000) * DAY

    def person(number):
        born = day() if rng.random() < 0.15 else date(1945, 1, 1) + rng.randrange(3000) * DAY
        return Person(
            id=str(number) if number % 5 else f"p{number}",
            sex=rng.choice("FFMM?"),
            born=born,
            died=max(day(), born) if rng.random() < 0.25 else None,
            periods=[
                sorted([day(), day() if rng.random() < 0.5 else DATA_END])
                for _ in range(rng.randrange(4))
            ],
            diagnoses=[(day(), rng.choice(list(CODES))) for _ in range(rng.randrange(7))],
            bmis=[(day(), rng.choice([20, 22, 25, 28, 33])) for _ in range(rng.randrange(3))],
        )

    return [person(number) for number in range(first_id, first_id + count)]


def as_tables(people):
    return {
        "person": [{"person": p.id, "sex": p.sex, "born": p.born} for p in people],
        "death": [{"person": p.id, "date": p.died} for p in people if p.died],
        "period": [{"person": p.id, "date": a, "end": b} for p in people for a, b in p.periods],
        "condition": [
            {"person": p.id, "date": d, "code": c} for p in people for d, c in p.diagnoses
        ],
        "measurement": [
            {"person": p.id, "date": d, "concept": 3038553, "value": v}
            for p in people
            for d, v in p.bmis
        ],
    }


def plus(day, duration):
    unit = {"d": "days", "m": "months", "y": "years"}[duration[-1]]
    return day + relativedelta(**{unit: int(duration[:-1])})


def split(person, salt="castalia"):
    digit = int(hashlib.md5(f"{salt}:{person.id}".encode()).hexdigest()[:15], 16) % 10
    return "train" if digit < 8 else "validation" if digit == 8 else "longitudinal"


def tokens(p):
    found = [(p.born, "sex_" + {"F": "female", "M": "male", "?": "unknown"}[p.sex])]
    alive = lambda day: p.born <= day <= (p.died or date.max)  # noqa: E731
    for day, code in sorted(p.diagnoses):
        if alive(day) and CODES[code] and CODES[code] not in [token for _, token in found]:
            found.append((day, CODES[code]))
    level = None
    for day in sorted({day for day, _ in p.bmis if alive(day) and day >= plus(p.born, "18y")}):
        bmi = max(value for when, value in p.bmis if when == day)
        if level != (level := "low" if bmi <= 22 else "mid" if bmi <= 28 else "high"):
            found.append((day, f"bmi_{level}"))
    return found + ([(p.died, "death")] if p.died else [])


def spells(p, cohort):
    """Runs of followed days, found a day at a time."""
    periods = p.periods
    if cohort["follow_up"] == "contacts":
        periods = [(day, plus(day, "2y")) for day, _ in p.diagnoses + p.bmis if day >= p.born]
    last = min(p.died or DATA_END, DATA_END).toordinal()
    followed = {
        d
        for a, b in periods
        for d in range(max(a, p.born).toordinal(), min(b.toordinal(), last) + 1)
    }
    starts = sorted(d for d in followed if d - 1 not in followed)
    ends = sorted(d for d in followed if d + 1 not in followed)
    return [(date.fromordinal(a), date.fromordinal(b)) for a, b in zip(starts, ends, strict=True)]


def first_day_at_risk(p, entry, cohort):
    washout = "0d" if (entry - p.born).days <= 30 else cohort["washout"]
    return max(plus(entry, washout), entry + DAY)


def moment(p, followed, cutoff):
    if isinstance(cutoff, date):
        return cutoff
    if "age" in cutoff:
        return plus(p.born, f"{cutoff['age']}y")
    days = [entry for entry, _ in followed]
    if cutoff["after"] != "entry":
        days = [
            day
            for day, token in tokens(p)
            if any(c[:3] <= token <= c[-3:] for c in cutoff["after"])
        ]
    return plus(min(days), cutoff["by"]) if days else None


def tables(people, cohort):
    """Each of the splits' tables as a set of rows."""
    out = {name: set() for name in ("train", "validation", "longitudinal", "exposure", "outcomes")}
    end = cohort["cutoff"] if isinstance(cohort["cutoff"], date) else DATA_END
    for p in people:
        followed, own = spells(p, cohort), [(p.id, d, (d - p.born).days, t) for d, t in tokens(p)]
        if split(p) != "longitudinal":
            if any(entry <= end for entry, _ in followed):
                out[split(p)] |= {row for row in own if row[1] <= end}
            for entry, exit_ in followed:
                first, last = first_day_at_risk(p, entry, cohort), min(exit_, end)
                if first <= last:
                    out["exposure"].add((p.id, (first - p.born).days - 1, (last - p.born).days))
        cutoff = moment(p, followed, cohort["cutoff"])
        for entry, exit_ in followed:
            if not cutoff or not entry <= cutoff <= exit_ or p.died == cutoff:
                continue
            if split(p) == "longitudinal":
                out["longitudinal"] |= {row for row in own if row[1] <= cutoff}
            opens = plus(cutoff, cohort["gap"])
            closes = plus(opens, cohort["window"])
            if closes <= DATA_END and first_day_at_risk(p, entry, cohort) <= opens + DAY:
                out["outcomes"] |= {
                    r for r in own if opens < r[1] <= min(closes, exit_) and "_" not in r[3]
                }
    return out
