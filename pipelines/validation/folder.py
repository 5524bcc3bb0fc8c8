"""The validation folder: report.html, summary.json, metrics.csv and subgroups.csv."""

from pathlib import Path

import numpy as np

from etl import icd
from etl.summary import Row
from model.bundle import Bundle
from model.evaluation.curves import Curves
from model.evaluation.next_event import next_event_auc
from model.evaluation.result import Evaluation
from model.vocabulary import DEATH
from pipelines import progress
from pipelines.build import Build
from pipelines.bundles import save_bundle
from pipelines.disclosure import publishable, rounded
from pipelines.lineage import lineage
from pipelines.outputs import VALIDATION, check_folder, new_folder
from pipelines.reports.tables import write_csv
from pipelines.reports.validation import validation_page
from pipelines.reports.wording import findings, headline
from pipelines.training import cohort_settings
from pipelines.validation import subgroups, transfer
from pipelines.validation.diseases import COLUMNS, disease_rows
from pipelines.validation.figures import aucs, calibration_points, overall_ratio, overview, plain
from pipelines.validation.inputs import Inputs
from pipelines.validation.judging import Judge
from pipelines.validation.kinds import by_kind
from pipelines.validation.leads import by_gap_and_horizon
from pipelines.validation.rivals import against_rivals, memberships
from pipelines.validation.stored import FORMAT, METRICS, SUMMARY
from pipelines.workspace import write_json, write_text


def write_validation(
    build: Build, bundle: Bundle, out: Path, home: Path | None, recalibrated: Path | None
) -> Row:
    home_report = home and transfer.home_report(home, build, bundle)
    if recalibrated:
        check_folder(recalibrated, "bundle")
    given, vocabulary, rules = Inputs.read(build, bundle), bundle.vocabulary, build.site.cohort
    cohort, curves = given.cohort, Curves(len(vocabulary.outcomes))
    recorded = np.isin(
        np.arange(len(vocabulary.outcomes)), vocabulary.encode(given.site_tokens["token"])
    )
    judge = Judge(bundle.network, recorded & vocabulary.learnt, rules.min_cases)
    refitted = recalibration = None
    if recalibrated:
        splits = given.scored.people["split"].to_numpy()
        refitted, recalibration = transfer.recalibrate(build, bundle, judge, cohort, splits)

    with progress.step(f"{build.site.name}: validation") as update:
        whole = judge.evaluate(cohort, curves, update)
    with progress.step(f"{build.site.name}: subgroups and other scores"):
        factors = subgroups.by_sex_and_age(whole)
        factors |= {
            name: subgroups.by_column(judge, cohort, v) for name, v in given.subgroups.items()
        }
        factors |= subgroups.by_source(judge, cohort, given.sources)
        by_factor, subgroup_rows = subgroups.compare(factors, whole, vocabulary.tokens)
        members = memberships(vocabulary, build.site.validation.all_groups)
        groups = against_rivals(
            judge, whole, cohort, given.everyone, members, given.scores, rules.deaths_complete
        )
        inputs, input_rows = by_kind(judge, cohort, whole)
    with progress.step(f"{build.site.name}: gaps, horizons and the paper's AUC"):
        opens, closes = (column.to_numpy() for column in given.windows.columns)
        leads = by_gap_and_horizon(
            judge, given.panel.lives, opens, closes, rules.window, bundle.reach
        )
        paper = next_event_auc(bundle.network, given.panel.lives)

    metrics = disease_rows(vocabulary, whole, curves, paper, rules.deaths_complete)
    chapters = np.array([icd.chapter(outcome.token) for outcome in vocabulary.outcomes])
    summary = _headlines(build, given, whole, metrics, by_factor) | {
        "calibration": calibration_points(curves.of(whole.diseases & whole.judged)),
        "chapters": [
            {"chapter": chapter, **overview(whole, whole.diseases & (chapters == chapter))}
            for chapter in dict.fromkeys(chapters[whole.diseases].tolist())
        ],
        "subgroups": by_factor,
        "groups": groups,
        "inputs": inputs,
        **leads,
        "transfer": home_report and transfer.compare_with_home(metrics, home_report),
        "recalibration": recalibration,
        **_provenance(build, bundle, given),
    }
    summary = {"verdict": headline(summary), "findings": findings(summary), **summary}
    with new_folder(out, VALIDATION) as draft:
        write_json(draft / SUMMARY, summary)
        write_csv(draft / METRICS, metrics, COLUMNS)
        if subgroup_rows:
            write_csv(draft / "subgroups.csv", subgroup_rows)
        if input_rows:
            write_csv(draft / "inputs.csv", input_rows)
        write_text(draft / "report.html", validation_page(summary, metrics))
    if refitted and recalibrated:
        save_bundle(refitted, recalibrated)
    return summary


def _headlines(
    build: Build, given: Inputs, whole: Evaluation, metrics: list[Row], by_factor: Row
) -> Row:
    people = publishable(
        {row["left_out"] or "scored": row["people"] for row in given.scored.attrition}
    )
    if any(level["people"] is None for factor in by_factor.values() for level in factor["levels"]):
        people = {reason: count and rounded(count) for reason, count in people.items()}
    diseases = [row for row in metrics if row["token"] != DEATH]
    paper = [row["next_event_auc"] for row in diseases if row["next_event_auc"] is not None]
    return {
        "format": FORMAT,
        "site": build.site.name,
        "kind": "internal" if given.at_home else "external",
        "people_scored": people.pop("scored", 0),
        "people_left_out": people,
        "diseases": {
            status: sum(row["status"] == status for row in diseases)
            for status in ("judged", "too few cases", "not recorded")
        },
        **{f"mean_{name}": value for name, value in aucs(whole.mean(whole.diseases)).items()},
        "median_auc": plain(whole.median(whole.diseases)),
        "predicted_over_observed": overall_ratio(whole),
        "death": next((row for row in metrics if row["token"] == DEATH), None),
        "next_event_auc": {
            "mean": round(float(np.mean(paper)), 4),
            "median": round(float(np.median(paper)), 4),
            "diseases": len(paper),
        }
        if paper
        else None,
    }


def _provenance(build: Build, bundle: Bundle, given: Inputs) -> Row:
    vocabulary, origin, tokens = bundle.vocabulary, bundle.origin, given.site_tokens["token"]
    counts = given.site_tokens["people"].to_numpy() * (tokens.to_numpy() != DEATH)
    shares = {
        "known_token_share": vocabulary.encode(tokens) >= 0,
        "bridged_token_share": np.isin(tokens.to_pylist(), list(vocabulary.aliases)),
    }
    kept = (
        "site",
        "population",
        "created_at",
        "training_end",
        "weights_sha256",
        "changed_tolerances",
        "token_rules",
    )
    return {
        **{
            name: round(float(counts @ rows / max(counts.sum(), 1)), 2)
            for name, rows in shares.items()
        },
        "cohort": cohort_settings(build),
        "changed_tolerances": build.site.gates.changed(),
        **lineage(build),
        "bundle": {name: origin[name] for name in kept}
        | {
            "seed": origin.get("training", {}).get("seed"),
            "ages": [bundle.reach.youngest, bundle.reach.oldest - 1],
            "recalibrated_on": [each["population"] for each in origin.get("recalibrations", [])],
        },
    }
