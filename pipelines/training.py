"""From a site's splits to a bundle."""

import math
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from etl.scoring import training_rows
from etl.sketch import sketch
from etl.summary import Summary, total
from expectations.court import judge, summon
from expectations.verdict import Verdict
from model.bundle import Bundle, Reach
from model.lives import Lives
from model.presets import Choice
from model.team import Team
from model.vocabulary import SEX_TOKENS, Vocabulary
from pipelines import progress
from pipelines.build import Build
from pipelines.bundles import made_now, make_vocabulary, save_bundle
from pipelines.disclosure import is_small, rounded
from pipelines.errors import GateFailed, InputError
from pipelines.outputs import check_folder
from pipelines.stage import key

SECONDS_TO_SAVE = 0.5


def site_vocabulary(build: Build, without: tuple[str, ...] = ()) -> Vocabulary:
    """From the training people up to the cut-off, and nothing else."""
    counts, least = build["splits"].summary.counts, build.site.cohort.min_cases
    common = [row["token"] for row in counts["train_context"] if row["people"] >= least]
    return make_vocabulary(
        [row for row in counts["train_cases"] if row["cases"] >= least],
        [token for token in common if not token.startswith((*SEX_TOKENS, *without))],
        repeats=build.site.tokens.occurrences == "all",
    )


def training_lives(build: Build, vocabulary: Vocabulary) -> list[Lives]:
    """Those of `train`, and of `validation`."""
    with build.reading("vocabulary") as engine:
        splits = ("train", "validation")
        return [Lives.from_tables(vocabulary, *training_rows(engine, split)) for split in splits]


def train(
    build: Build, out: Path, choice: Choice, minutes: float | None, steps: int | None
) -> Bundle:
    """Under `torchrun` every process calls this, and the first writes the bundle."""
    deadline, team = time.monotonic() + 60 * (minutes or math.inf) - SECONDS_TO_SAVE, Team.here()
    check_folder(out, "bundle")
    summon()  # for the bundle's gate
    build.demand("vocabulary")
    training, validation = training_lives(build, site_vocabulary(build, choice.without))
    checkpoints = build.workspace.folder("sites", build.site.name, "checkpoints")
    work = key(build.keys, choice, steps, version("castalia"))
    resume_file = checkpoints / f"{work}.safetensors"
    title = f"{build.site.name}: training{', resumed' * resume_file.exists()}"
    with progress.step(title) as update, team.joined([work, title]):
        from model.training import Progress, Trainer

        def report(state: Progress) -> None:
            shares = [trainer.share_done, state.step / (steps or math.inf)]
            if minutes:
                shares.append(1 - (deadline - time.monotonic()) / (60 * minutes))
            update(max(shares), f"step {state.step:,}, validation loss {state.best_loss:.4f}")

        reach, recipe = Reach.of(training), choice.recipe(training)
        trainer = Trainer(training, validation, recipe, reach.horizon, choice.seed, team)
        network = trainer.run(deadline, steps, resume_file, report)
    if not trainer.progress.step:
        raise InputError(f"{minutes:g} minutes ran out before the first step. Allow more.")

    run = {"preset": choice.preset, "seed": choice.seed, "people": rounded(len(training))}
    run |= asdict(trainer.progress) | {"converged": trainer.share_done >= 1}
    bundle = Bundle(network, training.vocabulary, reach, _origin(build) | {"training": run})
    if not (verdict := judge_bundle(bundle, build)).passed:
        raise GateFailed(verdict.message())
    if not team.rank:
        save_bundle(bundle, out)
        if run["converged"] or run["step"] == steps:  # else more time can take it further
            resume_file.unlink(missing_ok=True)
    return bundle


def judge_bundle(bundle: Bundle, build: Build) -> Verdict:
    summary, weights = Summary(), bundle.network.state_dict().values()
    summary.measure("finite_weights", sum(int((~w.isfinite()).sum()) for w in weights))
    summary.measure("small_counts", sum(is_small(o.cases or 0) for o in bundle.vocabulary.outcomes))
    return judge("bundle", summary.measures, build.site.gates)


def _origin(build: Build) -> dict[str, Any]:
    site, facts = build.site, build["splits"].summary.facts
    return {
        "site": site.name,
        **population(build),
        **made_now(),
        "data_versions": build.keys,
        "token_rules": site.tokens.model_dump(mode="json"),
        "cohort": cohort_settings(build),
        "training_end": facts["training_end"],
        "changed_tolerances": site.gates.changed(),
    }


def population(build: Build) -> dict[str, Any]:
    """What a bundle keeps, to know the people that it learnt from."""
    events = build["events"].summary
    people = total(events.counts["people"], "people")
    return {
        "population": build.site.population_name,
        "extract_fingerprint": build.fingerprint,
        "population_sketch": sketch(events.facts["place_sums"], people),
    }


def cohort_settings(build: Build) -> dict[str, Any]:
    """The [cohort] table, with what was left to the data filled in."""
    facts, cohort = build["splits"].summary.facts, build.site.cohort
    deaths = total(build["events"].summary.counts["rows"], kind="death", dropped=None)
    return cohort.model_dump(mode="json") | {
        "deaths_complete": cohort.deaths_complete and deaths > 0,
        "data_end": facts["data_end"],
        "cutoff": facts["cutoff"],
        "follow_up": build["tokens"].summary.facts["follow_up"],
    }
