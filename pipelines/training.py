"""From a site's splits to a bundle."""

import math
import time
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from etl import icd
from etl.scoring import training_rows
from etl.sketch import sketch
from etl.summary import Summary, total
from expectations.court import judge, summon
from expectations.verdict import Verdict
from model.bundle import Bundle, Reach
from model.lives import Lives
from model.vocabulary import DEATH, SEX_TOKENS, Outcome, Vocabulary
from pipelines import progress
from pipelines.build import Build
from pipelines.disclosure import is_small, rounded
from pipelines.errors import GateFailed, InputError
from pipelines.outputs import check_folder, new_folder
from pipelines.reports.render import render
from pipelines.stage import key

SECONDS_TO_SAVE = 0.5


def make_vocabulary(build: Build) -> Vocabulary:
    """From the training people up to the cut-off, and nothing else."""
    counts, least = build["splits"].summary.counts, build.site.cohort.min_cases
    titles = icd.titles() | {DEATH: "Death"}
    outcomes = {
        row["token"]: Outcome(title=titles.get(row["token"], ""), **row)
        for row in counts["train_cases"]
        if row["cases"] >= least
    }
    death = outcomes.pop(DEATH, Outcome(DEATH, titles[DEATH]))
    common = [row["token"] for row in counts["train_context"] if row["people"] >= least]
    return Vocabulary(
        outcomes=[*outcomes.values(), death],
        context=[token for token in common if token not in SEX_TOKENS],
        aliases={a: b for a, b in icd.BRIDGE.items() if a not in outcomes and b in outcomes},
    )


def train(build: Build, out: Path, preset: str, minutes: float | None, seed: int) -> Bundle:
    deadline = time.monotonic() + 60 * (minutes or math.inf) - SECONDS_TO_SAVE
    check_folder(out, "bundle")
    summon()  # for the bundle's gate
    with build.reading("vocabulary") as engine:
        vocabulary = make_vocabulary(build)
        training, validation = (
            Lives.from_tables(vocabulary, *training_rows(engine, split))
            for split in ("train", "validation")
        )
    checkpoints = build.workspace.folder("sites", build.site.name, "checkpoints")
    resume_file = checkpoints / f"{key(build.keys, preset, seed, version('castalia'))}.safetensors"
    resumed = ", resumed" if resume_file.exists() else ""
    with progress.step(f"{build.site.name}: training{resumed}") as update:
        from model.presets import recipe_for
        from model.training import STALLS_BEFORE_STOPPING, Progress, Trainer

        def report(state: Progress) -> None:
            share = state.stalls / STALLS_BEFORE_STOPPING
            if minutes:
                share = max(share, 1 - (deadline - time.monotonic()) / (60 * minutes))
            update(share, f"step {state.step:,}, validation loss {state.best_loss:.4f}")

        reach, recipe = Reach.of(training), recipe_for(preset, training)
        trainer = Trainer(training, validation, recipe, reach.horizon, seed)
        network = trainer.run(deadline, resume_file, report)
    if not trainer.progress.step:
        raise InputError(f"{minutes:g} minutes ran out before the first step. Allow more.")

    run = {"preset": preset, "seed": seed, "people": rounded(len(training))}
    run |= asdict(trainer.progress) | {"converged": trainer.progress.converged}
    bundle = Bundle(network, vocabulary, reach, _origin(build) | {"training": run})
    if not (verdict := judge_bundle(bundle, build)).passed:
        raise GateFailed(verdict.message())
    with new_folder(out, "bundle") as draft:
        bundle.save(draft, render("model-card.md", bundle=bundle))
    resume_file.unlink(missing_ok=True)
    return bundle


def judge_bundle(bundle: Bundle, build: Build) -> Verdict:
    summary, weights = Summary(), bundle.network.state_dict().values()
    summary.measure("finite_weights", sum(int((~w.isfinite()).sum()) for w in weights))
    summary.measure("small_counts", sum(is_small(o.cases or 0) for o in bundle.vocabulary.outcomes))
    return judge("bundle", summary.measures, build.site.gates)


def _origin(build: Build) -> dict[str, Any]:
    site, facts, events = build.site, build["splits"].summary.facts, build["events"].summary
    return {
        "site": site.name,
        "population": site.population_name,
        "created_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "castalia_version": version("castalia"),
        "extract_fingerprint": build.fingerprint,
        "population_sketch": sketch(
            events.facts["place_sums"], total(events.counts["people"], "people")
        ),
        "data_versions": build.keys,
        "token_rules": site.tokens.model_dump(mode="json"),
        "cohort": cohort_settings(build),
        "training_end": facts["training_end"],
        "changed_tolerances": site.gates.changed(),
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
