"""From a site's splits to a bundle."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from etl.scoring import training_rows
from etl.sketch import sketch
from etl.summary import Summary, total
from expectations.court import judge, summon
from expectations.verdict import Verdict
from model.bundle import Bundle, Reach
from model.lives import Lives
from model.names import Names
from model.presets import Choice
from model.team import Team
from model.vocabulary import Vocabulary
from pipelines import progress
from pipelines.build import Build
from pipelines.bundles import made_now, save_bundle
from pipelines.disclosure import is_small, rounded
from pipelines.errors import GateFailed, InputError
from pipelines.lineage import lineage, public_settings
from pipelines.names import embed_names
from pipelines.outputs import check_folder
from pipelines.refresh.ledger import Ledger
from pipelines.stage import key
from pipelines.vocabulary import site_vocabulary

SECONDS_TO_SAVE = 0.5


def training_lives(build: Build, vocabulary: Vocabulary) -> list[Lives]:
    """Those of `train`, and of `validation`."""
    with build.reading("vocabulary") as engine:
        splits = ("train", "validation")
        return [Lives.from_tables(vocabulary, *training_rows(engine, split)) for split in splits]


@dataclass(frozen=True)
class Run:
    bundle: Bundle
    resume_file: Path

    def __str__(self) -> str:
        run = self.bundle.origin["training"]
        start = ", from the current model" * bool(run["started_from"])
        return f"preset {run['preset']}, seed {run['seed']}, {run['step']:,} steps{start}"


def train(
    build: Build, out: Path, choice: Choice, minutes: float | None, steps: int | None
) -> Bundle:
    """Under `torchrun` every process calls this, and the first writes the bundle."""
    check_folder(out, "bundle")
    with trained(build, choice, minutes, steps) as run:
        if not Team.here().rank:
            ledger = Ledger(build.workspace, build.site.name)
            ledger.add(run.bundle, f"Trained by hand: {run}.", out=str(out.resolve()))
            save_bundle(run.bundle, out)
    return run.bundle


@contextmanager
def trained(
    build: Build,
    choice: Choice,
    minutes: float | None,
    steps: int | None,
    parent: Bundle | None = None,
    names: Names | None = None,
    on_cpu: bool = False,
) -> Iterator[Run]:
    """The run can be resumed until the caller has stored its bundle.

    It starts from `parent` if that has the kind and shape that the choice comes to.
    """
    team, weights = Team.here(), parent and parent.origin["weights_sha256"]
    work = key(build.keys, choice, steps, weights, version("castalia"))
    checkpoints = build.workspace.folder("sites", build.site.name, "checkpoints")
    resume_file = checkpoints / f"{work}.safetensors"
    text = build.site.text
    names = names or (embed_names(text.model) if text.names and not team.rank else None)
    with nullcontext() if team.rank else FileLock(build.folder / "training.lock"):
        deadline = time.monotonic() + 60 * (minutes or math.inf) - SECONDS_TO_SAVE
        summon()  # for the bundle's gate
        build.demand("vocabulary")
        origin = _origin(build)
        training, validation = training_lives(build, site_vocabulary(build, choice.without))
        title = f"{build.site.name}: training{', resumed' * resume_file.exists()}"
        with progress.step(title) as update, team.joined([work, title]):
            import torch

            from model.training import Progress, Trainer

            def report(state: Progress) -> None:
                shares = [trainer.share_done, state.step / (steps or math.inf)]
                if minutes:
                    shares.append(1 - (deadline - time.monotonic()) / (60 * minutes))
                update(max(shares), f"step {state.step:,}, validation loss {state.best_loss:.4f}")

            reach, recipe = Reach.of(training), choice.recipe(training)
            start = parent.network if parent else None
            if start and (start.kind, start.shape) != (recipe.kind, recipe.shape):
                start = weights = None
            trainer = Trainer(
                training, validation, recipe, reach.horizon, choice.seed, team, start, on_cpu
            )
            network = trainer.run(deadline, steps, resume_file, report)
        if not trainer.progress.step:
            raise InputError(f"{minutes:g} minutes ran out before the first step. Allow more.")

        run = asdict(choice) | asdict(trainer.progress) | {
            "people": rounded(len(training)),
            "converged": trainer.share_done >= 1,
            "started_from": weights,
            "device": network.device.type,
            "threads": torch.get_num_threads(),
        }  # fmt: skip
        origin |= made_now() | {"training": run}
        bundle = Bundle(network, training.vocabulary, reach, origin, names)
        if not (verdict := judge_bundle(bundle, build)).passed:
            raise GateFailed(verdict.message())
        yield Run(bundle, resume_file)
        # Else more time can take it further.
        if not team.rank and (run["converged"] or run["step"] == steps):
            resume_file.unlink(missing_ok=True)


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
        **lineage(build),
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
    return public_settings(build.site)["cohort"] | {
        "deaths_complete": cohort.deaths_complete and deaths > 0,
        "data_end": facts["data_end"],
        "cutoff": facts["cutoff"],
        "follow_up": build["tokens"].summary.facts["follow_up"],
    }
