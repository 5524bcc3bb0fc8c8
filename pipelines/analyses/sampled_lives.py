"""The studies of sampled lives: against observed futures, and as the only training data."""

from dataclasses import replace

import numpy as np

from model.bundle import Bundle
from model.burden import observed_cases
from model.evaluation.cohort import Cohort
from model.likeness import as_lives, diseases_had, nearest_lives
from model.lives import YEAR, Lives, Ragged
from model.sampling import sample
from model.typed import days_of
from pipelines.analyses.study import Study, comparison
from pipelines.disclosure import rounded
from pipelines.errors import InputError
from pipelines.reports import charts
from pipelines.reports.page import Section
from pipelines.starts import Starts
from pipelines.validation.people import Panel, at_most

FROM_AGE, YEARS, MOST_PEOPLE = 60, 20, 100_000
LIVES_CHECKED, FEWEST_DISEASES = 2000, 5
FEWEST_HITS = 50
TOO_FEW = " There are too few cases here for a figure."
COPY = 0.9  # the overlap from which a life counts as a copy


def futures(study: Study) -> list[Section]:
    build, bundle = study.build, study.train("the model")
    bundle.reach.check_age(FROM_AGE)
    with build.reading("tokens") as engine:
        lives = Panel.of(engine, build, bundle, [build.site.cohort.salt], MOST_PEOPLE).lives
    span, least = days_of(YEARS), build.site.cohort.min_cases
    if not len(
        real := Cohort.at(lives, np.full(len(lives), days_of(FROM_AGE)), 0, span, bundle.reach)
    ):
        raise InputError(f"No longitudinal person was at risk at age {FROM_AGE}.")
    new = _sampled(bundle, real.history, real.age, real.age + span, study.choice.seed)
    # Real lives are seen for different times, so the comparison ends where half of them do.
    days = int(min(span, max(YEAR, np.median(real.followed))))
    within = replace(real, end=np.full(len(real), days))
    observed, seen = observed_cases(within)
    sampled, _ = observed_cases(replace(within, later=new, followed=within.end))
    incidence = [
        {"token": outcome.token, "sampled": int(sampled[i]), "observed": rounded(observed[i])}
        for i, outcome in enumerate(bundle.vocabulary.outcomes)
        if seen[i] >= least and sampled[i]
    ]
    onsets, own = real.onsets(), np.zeros((len(real), bundle.network.outcomes), bool)
    own[new.person, new.values[:, 0]] = True
    stranger = np.arange(len(real))
    for sex in np.unique(real.history.sex):
        stranger[real.history.sex == sex] = np.roll(stranger[real.history.sex == sex], 1)
    hits, first = [], 0
    for last in range(1, YEARS + 1):
        rows = (onsets.day > first * YEAR) & (onsets.day <= last * YEAR)
        person, outcome = onsets.person[rows], onsets.outcome[rows]
        found = {"their own": own[person, outcome], "another's": own[stranger[person], outcome]}
        # Years are pooled until rounding the counts hardly moves a share.
        if min(each.sum() for each in found.values()) >= FEWEST_HITS:
            for whose, each in found.items():
                share = round((rounded(each.sum()) or 0) / (rounded(len(each)) or 1), 3)
                hits.append({"from_year": first + 1, "year": last, "future": whose, "share": share})
            first = last
    return [
        Section(
            "Incidence",
            f"Cases in the {days / YEAR:.1f} years after age {FROM_AGE}, among {rounded(len(real)) or 'few'}"
            " longitudinal people with one future each. Drop-out is made up for by weighting."
            f"{'' if incidence else TOO_FEW}",
            [
                charts.against_diagonal(
                    incidence,
                    ("sampled", "Sampled cases"),
                    ("observed", "Observed cases"),
                    log=True,
                )
            ],
            incidence,
        ),
        Section(
            "Hits",
            f"The share of each year's real diagnoses that are in a sampled future of {YEARS} years: the"
            " person's own, or that of another of the same sex. Years with few are pooled."
            f"{'' if hits else TOO_FEW}",
            [
                charts.lines(
                    hits, ("year", f"Year after age {FROM_AGE}"), ("share", "Share found"), "future"
                )
            ],
            hits,
        ),
    ]


def synthetic(study: Study) -> list[Section]:
    (train, validation), teacher = study.lives, study.train("on real lives")
    start = Starts.newborn(teacher, len(train) + len(validation), teacher.reach.youngest)
    # Each ends at the age at which a real life does, so that the two are equally long.
    ends = np.concatenate([own.exposure.values[:, 1] for own in study.lives])
    end = (
        np.random.default_rng(study.choice.seed)
        .choice(ends, len(start.age))
        .clip(min=start.age + 1)
    )
    new = _sampled(teacher, start.lives, start.age, end, study.choice.seed)
    made = as_lives(start.lives, start.age, end, new)
    parts = [made.take(people) for people in np.split(np.arange(len(made)), [len(train)])]
    pupil = study.train("on synthetic lives", parts)
    copies = []
    for name, own in [("synthetic", parts[0]), ("real, not trained on", validation)]:
        some = own.take(at_most(np.arange(len(own)), 4 * LIVES_CHECKED))
        long = np.flatnonzero(diseases_had(some).sum(1) >= FEWEST_DISEASES)[:LIVES_CHECKED]
        if rounded(len(long)):
            overlap = nearest_lives(some.take(long), train)
            copies.append(
                {
                    "lives": name,
                    "checked": rounded(len(long)),
                    "near_copies": rounded(int((overlap >= COPY).sum())),
                    "mean_overlap": round(float(overlap.mean()), 3),
                }
            )
    text = (
        f"For lives with {FEWEST_DISEASES} diseases or more, the overlap (Jaccard) with the nearest"
        f" training life; from {COPY} it is a near copy. Synthetic lives that are nearer than unseen"
        " real ones are a sign of copying. That they are not does not prove them safe to release."
    )
    rows = [*map(study.judge, (teacher, pupil))]
    return [comparison("Training on synthetic lives alone", "Both are judged on real people.", rows),
            Section("Copied lives", text, rows=copies)]  # fmt: skip


def _sampled(bundle: Bundle, lives: Lives, age: np.ndarray, end: np.ndarray, seed: int) -> Ragged:
    batches = list(sample(bundle.network, lives, age, end, 1, seed))
    person = np.concatenate([batch.people[batch.future] for batch in batches])
    values = np.concatenate([np.column_stack([batch.token, batch.age]) for batch in batches])
    order = np.argsort(person, kind="stable")
    return Ragged(person[order], values[order], len(lives))
