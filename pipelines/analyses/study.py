"""Experiments that train several models on one site, and judge each on its `longitudinal` people."""

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from etl.summary import Row
from model.bundle import Bundle, Reach
from model.lives import Lives
from model.presets import Choice, Recipe
from model.training import Trainer
from pipelines import progress
from pipelines.build import Build
from pipelines.disclosure import rounded
from pipelines.errors import InputError
from pipelines.reports import charts
from pipelines.reports.page import Section
from pipelines.reports.tables import flat
from pipelines.training import training_lives
from pipelines.validation.figures import overall_ratio, overview
from pipelines.validation.judging import Judge
from pipelines.validation.people import at_most, scored_cohort
from pipelines.vocabulary import site_vocabulary

SIZES = ((1, 12), (1, 48), (2, 96))  # layers and width
SHARES = (0.25, 0.5, 1)
JUDGED = (
    "Each model is trained once, for at most the time allowed, and judged on the longitudinal people."
    " Intervals cover the choice of those people, not that of the seed."
)


@dataclass(frozen=True)
class Study:
    build: Build
    choice: Choice
    minutes: float | None  # for each model

    @cached_property
    def lives(self) -> list[Lives]:
        self.build.demand("vocabulary")
        return training_lives(self.build, site_vocabulary(self.build, self.choice.without))

    def train(
        self,
        name: str,
        lives: list[Lives] | None = None,
        recipe: Recipe | None = None,
        horizon: int | None = None,
    ) -> Bundle:
        (train, validation), reach = lives or self.lives, Reach.of(self.lives[0])
        recipe = recipe or self.choice.recipe(train)
        with progress.step(f"{self.build.site.name}: training {name}"):
            trainer = Trainer(
                train,
                validation,
                recipe,
                reach.horizon if horizon is None else horizon,
                self.choice.seed,
            )
            network = trainer.run(time.monotonic() + 60 * (self.minutes or math.inf))
        if not trainer.progress.step:
            raise InputError(f"{self.minutes:g} minutes ran out before the first step. Allow more.")
        run = {
            "model": name,
            "steps": trainer.progress.step,
            "loss": round(trainer.progress.best_loss, 4),
        }
        return Bundle(network, train.vocabulary, reach, run)

    def judge(self, bundle: Bundle) -> Row:
        rules = self.build.site.cohort
        with self.build.reading("outcomes") as engine:
            cohort, _ = scored_cohort(engine, bundle, [rules.salt])
        found = Judge(bundle.network, bundle.vocabulary.learnt, rules.min_cases).evaluate(cohort)
        figures = overview(found, found.diseases)
        return (
            {name: bundle.origin[name] for name in ("model", "steps")}
            | {name: figures[name] for name in ("diseases", "auc", "lead")}
            | {"predicted_over_observed": overall_ratio(found)}
        )


def comparison(title: str, text: str, rows: list[Row]) -> Section:
    drawn = [{"label": row["model"]} | flat({"auc": row["auc"]}) for row in rows if row["auc"]]
    return Section(title, f"{text} {JUDGED}", [charts.intervals(drawn, "auc", "Mean AUC")], rows)


def scaling(study: Study) -> list[Section]:
    (train, validation), rows = study.lives, []
    for share in SHARES:
        some = train.take(at_most(np.arange(len(train)), math.ceil(share * len(train))))
        for layers, width in SIZES:
            recipe = replace(study.choice, layers=layers, width=width).recipe(some)
            # All are checked on the same people, so that their losses can be compared.
            recipe = replace(recipe, people_checked=study.choice.recipe(train).people_checked)
            bundle = study.train(f"{layers} x {width} on {share:.0%}", [some, validation], recipe)
            weights = sum(weight.numel() for weight in bundle.network.parameters())
            sizes = {
                "people": rounded(len(some)),
                "parameters": weights,
                "loss": bundle.origin["loss"],
            }
            rows.append(study.judge(bundle) | sizes)
    chart = charts.lines(rows, ("parameters", "Parameters"), ("loss", "Validation loss"), "people")
    return [
        Section(
            "Model size and data size", f"A line for each number of people. {JUDGED}", [chart], rows
        )
    ]


def ablations(study: Study) -> list[Section]:
    build, whole = study.build, Choice(seed=study.choice.seed).recipe(study.lives[0])
    plain = training_lives(build, site_vocabulary(build, ("bmi_", "smoking_", "alcohol_")))
    published = Choice("delphi-2m-demo", study.choice.seed, whole.shape.layers, whole.shape.width)
    bundles = [
        study.train("the default", recipe=whole),
        study.train("without lifestyle", plain, whole),
        study.train(
            "without attention", recipe=replace(whole, shape=replace(whole.shape, layers=0))
        ),
        study.train("without the horizon", recipe=whole, horizon=0),
        study.train("the published loss", recipe=published.recipe(study.lives[0])),
    ]
    return [
        comparison(
            "One part at a time",
            "The lead is over age and sex alone.",
            [*map(study.judge, bundles)],
        )
    ]


def occurrences(study: Study) -> list[Section]:
    rows, site = [], study.build.site
    for rule in ("first", "all"):
        tokens = site.tokens.model_copy(update={"occurrences": rule})
        build = Build(study.build.workspace, site.model_copy(update={"tokens": tokens}))
        own = replace(study, build=build.make_all())
        rows.append(own.judge(own.train(f"{rule} occurrences")))
    return [comparison("First against all occurrences", "Both are judged on first onsets.", rows)]
