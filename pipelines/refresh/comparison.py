"""Whether a candidate is no worse than the current model, on `validation` people that both can score."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np

from etl.scoring import for_promotion
from etl.splits import resolve_cutoff
from etl.summary import Row
from model.bundle import Bundle
from model.errors import ModelError
from model.evaluation.estimates import Estimate
from model.evaluation.result import Evaluation, evaluate
from pipelines import progress
from pipelines.build import Build, by_rules_of
from pipelines.errors import GateFailed
from pipelines.refresh.ledger import Decision
from pipelines.validation.judging import risks_of
from pipelines.validation.people import as_cohort, home_salts

AUC_MARGIN, MOST_LOST = 0.01, 0.05
CASES_OF_A_DISEASE, FEWEST_CASES = 5, 100


@dataclass(frozen=True)
class Ratios:
    """Predicted over observed cases."""

    candidate: Estimate
    current: float

    def is_off(self, margin: float) -> bool:
        """Beyond the margin, and further from 1 than the current model is."""
        return _distance(self.candidate.value) > self._allowed(margin)

    def is_surely_off(self, margin: float) -> bool:
        nearest = min(max(1, self.candidate.low), self.candidate.high)
        return _distance(nearest) > self._allowed(margin)

    def _allowed(self, margin: float) -> float:
        return max(_distance(1 + margin), _distance(self.current))

    def __str__(self) -> str:
        return f"{self.candidate.value:.2f} times the observed, against {self.current:.2f}"


@dataclass(frozen=True)
class Comparison:
    decision: Decision
    reason: str
    figures: Row


def compare(build: Build, candidate: Bundle, current: Bundle) -> Comparison:
    """`build` has the delivery to compare them on. Its events are stored."""
    try:
        evaluation = _evaluate(_at_later_cutoff(build, candidate, current), candidate, current)
    except (GateFailed, ModelError) as error:
        return Comparison(
            "held back", f"They cannot be compared after the later cut-off. {error}", {}
        )
    judged = evaluation.diseases & evaluation.judged
    if (cases := int(evaluation.cases @ judged)) < FEWEST_CASES:
        reason = f"Too few cases to compare them: the validation people have under {FEWEST_CASES}."
        return Comparison("held back", f"{reason} A longer window under [cohort] gives more.", {})
    aucs, diseases = evaluation.mean(judged), _ratios(evaluation, evaluation.diseases)
    assert aucs
    has_deaths = evaluation.judged[-1] and build.site.cohort.deaths_complete
    deaths = _ratios(evaluation, evaluation.wanted & ~evaluation.diseases) if has_deaths else None
    decision, why = decide(aucs.lead, diseases, deaths, build.site.refresh.calibration_margin)
    if decision == "promoted" and (lost := lost_reach(candidate, current)):
        decision, why = "held back", lost
    return Comparison(
        decision,
        f"{why} Mean AUC {aucs.auc.value:.3f} against {aucs.baseline_auc.value:.3f}, a difference of"
        f" {aucs.lead.value:+.3f} ({aucs.lead.low:+.3f} to {aucs.lead.high:+.3f}), on {cases:,} cases of"
        f" {judged.sum()} diseases. Predicted diseases are {diseases}."
        + (f" Predicted deaths are {deaths}." if deaths else ""),
        {
            "people": evaluation.people,
            "cases": cases,
            "auc": aucs.auc.as_row(),
            "current_auc": aucs.baseline_auc.as_row(),
            "auc_difference": aucs.lead.as_row(),
            "predicted_over_observed": diseases.candidate.as_row(),
            "current_predicted_over_observed": round(diseases.current, 4),
        },
    )


def decide(
    lead: Estimate, diseases: Ratios, deaths: Ratios | None, margin: float
) -> tuple[Decision, str]:
    """Only what is surely worse is refused, so that chance raises no alarm."""
    if lead.high < -AUC_MARGIN:
        return "refused", "It ranks people worse."
    if diseases.is_surely_off(margin) or (deaths and deaths.is_surely_off(margin)):
        return "refused", f"Its calibration is off by more than {margin:.0%}."
    if not lead.low > -AUC_MARGIN:
        return "held back", f"Its AUC could be more than {AUC_MARGIN} lower."
    if diseases.is_off(margin):
        return "held back", f"Its calibration could be off by more than {margin:.0%}."
    return "promoted", "It is no worse."


def lost_reach(candidate: Bundle, current: Bundle) -> str | None:
    """Only what both answer is compared, so answering less must not pass for no worse."""
    for what, (new, old) in {
        "outcomes": [{*b.vocabulary.learnt_places} for b in (candidate, current)],
        "years of age": [
            {*map(str, range(b.reach.youngest, b.reach.oldest))} for b in (candidate, current)
        ],
    }.items():
        if len(old - new) > MOST_LOST * len(old):
            return f"It lacks {len(old - new)} of the current model's {len(old)} {what}."
    return None


def _at_later_cutoff(build: Build, *bundles: Bundle) -> Build:
    site, ends = build.site, [b.origin["training_end"] for b in bundles if b.origin["training_end"]]
    build.make("tokens")
    cutoff, latest = resolve_cutoff(site.cohort, build.data_end), max(ends, default=str(date.min))
    if isinstance(cutoff, date) and str(cutoff) < latest:
        cohort = site.cohort.model_copy(update={"cutoff": date.fromisoformat(latest)})
        site = site.model_copy(update={"cohort": cohort})
    return Build(build.workspace, site, build.delivery)


def _evaluate(build: Build, candidate: Bundle, current: Bundle) -> Evaluation:
    """Over the outcomes that both learnt. Each reads the histories by its own token rules."""
    both = candidate, current
    salts = [build.site.cohort.salt, *(salt for b in both for salt in home_salts(build, b))]
    ages = max(b.reach.youngest for b in both), min(b.reach.oldest for b in both)
    cohorts = []
    for bundle in both:
        own = Build(build.workspace, by_rules_of(bundle.origin, build.site), build.delivery)
        with own.make_all().reading("outcomes") as engine:
            cohorts.append(as_cohort(engine, bundle, for_promotion(engine, ages, salts)))
    theirs = current.vocabulary.learnt_places
    place = np.array([theirs.get(o.token, -1) for o in candidate.vocabulary.outcomes])

    def score(people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own, other = (
            risks_of(b.network, c.take(people)) for b, c in zip(both, cohorts, strict=True)
        )
        return own, other[:, place]

    with progress.step(f"{build.site.name}: comparing"):
        wanted = candidate.vocabulary.learnt & (place >= 0)
        return evaluate(cohorts[0], score, wanted, CASES_OF_A_DISEASE)


def _ratios(evaluation: Evaluation, outcomes: np.ndarray) -> Ratios:
    own = evaluation.total_calibration(outcomes)
    return Ratios(own.ratio, float(evaluation.total("rival_predicted") @ outcomes / own.observed))


def _distance(ratio: float) -> float:
    return abs(math.log(max(ratio, 1e-12)))
