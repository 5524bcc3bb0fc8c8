"""How well a model answers by name, for diseases that are withheld from its inputs and targets."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from model.evaluation.result import Evaluation, evaluate
from model.hazards.network import HazardNetwork
from model.risk import PEOPLE_PER_BATCH, baseline_risks, blended_risks
from pipelines.analyses.study import Study
from pipelines.disclosure import SMALLEST_COUNT
from pipelines.errors import InputError
from pipelines.names import embed_names
from pipelines.reports import charts
from pipelines.reports.page import Section
from pipelines.training import training_lives
from pipelines.validation.figures import overview, plain
from pipelines.validation.judging import risks_of
from pipelines.validation.people import scored_cohort

SHARE_WITHHELD = 0.1
METHOD = (
    "A random tenth of the diseases are withheld from the model's inputs and targets, and asked for by"
    " name. Those with five cases among the validation and longitudinal people are judged. Age and sex"
    " are fitted to the withheld diseases' own training cases. The mean trained disease goes by no name."
)


def names(study: Study) -> list[Section]:
    build, whole = study.build, study.lives[0].vocabulary
    embedded = embed_names(build.site.text.model)
    named = np.flatnonzero(np.isin(whole.tokens, embedded.tokens))
    if not (count := int(SHARE_WITHHELD * len(named))):
        raise InputError("The study of names needs ten diseases with enough training cases.")
    withheld = np.sort(np.random.default_rng(study.choice.seed).choice(named, count, replace=False))
    tokens = [whole.tokens[i] for i in withheld]
    fewer = replace(
        whole,
        outcomes=[outcome for outcome in whole.outcomes if outcome.token not in tokens],
        aliases={alias: token for alias, token in whole.aliases.items() if token not in tokens},
    )
    bundle = study.train("without a tenth of the diseases", training_lives(build, fewer))
    (knowing := HazardNetwork(whole, bundle.network.shape)).baseline.fit(study.lives[0])
    with build.reading("outcomes") as engine:
        own, scored = scored_cohort(engine, bundle, [])
        cohort, _ = scored_cohort(engine, replace(bundle, vocabulary=whole), [])
    held_out = np.flatnonzero(scored.people["split"].to_numpy() != "train")
    own, cohort = own.take(held_out), cohort.take(held_out)

    def by_age_and_sex(people: np.ndarray) -> np.ndarray:
        return risks_of(knowing, cohort.take(people), baseline_risks)

    def by(blends: np.ndarray, people: np.ndarray) -> np.ndarray:
        some, risks = own.take(people), by_age_and_sex(people)
        for rows, lives in some.history.batches(PEOPLE_PER_BATCH):
            when = some.age[rows], some.start[rows], some.end[rows]
            risks[np.ix_(rows, withheld)] = blended_risks(bundle.network, lives, *when, blends)
        return risks

    vectors, wanted = embedded.of(tokens), np.isin(np.arange(len(whole.outcomes)), withheld)
    nearest, diseases = embedded.nearest(fewer, vectors), len(fewer.outcomes) - 1
    by_name = partial(by, embedded.blends(fewer, vectors))
    rivals: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "age and sex": by_age_and_sex,
        "the nearest trained name": partial(by, np.eye(diseases + 1)[nearest]),
        "the mean trained disease": partial(
            by, np.tile([*[1 / diseases] * diseases, 0], (count, 1))
        ),
    }

    def against(rival: Callable[[np.ndarray], np.ndarray]) -> Evaluation:
        return evaluate(cohort, lambda some: (by_name(some), rival(some)), wanted, SMALLEST_COUNT)

    found = {name: against(rival) for name, rival in rivals.items()}
    if not found["age and sex"].judged.any():
        raise InputError(
            "No withheld disease has five cases to judge it by. Lengthen `window` under [cohort]."
        )
    nearest_tokens = dict(zip(withheld.tolist(), (fewer.tokens[i] for i in nearest), strict=True))
    return _sections(found, whole.tokens, nearest_tokens)


def _sections(
    found: dict[str, Evaluation], tokens: list[str], nearest: dict[int, str]
) -> list[Section]:
    overall = [{"against": name, **overview(each, each.wanted)} for name, each in found.items()]
    for row in overall:
        row["its_auc"], row["lead"] = row.pop("baseline_auc"), row.pop("lead")
    by_age_sex, by_nearest, _ = found.values()
    each = [
        {
            "token": tokens[i],
            "auc": plain(aucs.auc),
            "age_and_sex": plain(aucs.baseline_auc),
            "nearest": nearest[i],
            "nearest_auc": plain(by_nearest.discrimination[i].baseline_auc),
        }
        for i, aucs in by_age_sex.discrimination.items()
    ]
    points = [{"name": row["auc"]["value"], "nearest": row["nearest_auc"]["value"]} for row in each]  # type: ignore[index]
    chart = charts.against_diagonal(
        points, ("nearest", "AUC of the nearest trained name"), ("name", "AUC by name"), log=False
    )
    return [
        Section("Asking by name", METHOD, rows=overall),
        Section("Each withheld disease", "AUCs are within age and sex.", [chart], each),
    ]
