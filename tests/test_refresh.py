"""Refreshes, promotion, rollback, rebuilding and pruning, on a simulated hospital."""

import json
import os
import shutil
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import castalia
from benchmarks.deliveries import Hospital
from castalia import GateFailed, InputError
from model.bundle import Bundle, describe
from model.evaluation.estimates import Estimate
from pipelines.build import Build
from pipelines.refresh import arrival
from pipelines.refresh.comparison import Ratios, decide, lost_reach
from pipelines.refresh.ledger import RECORD
from pipelines.site import load_site
from pipelines.workspace import Workspace
from tests import oracle
from tests.conftest import command
from tests.drawn import Site

NOTE_IT = [
    sys.executable,
    "-c",
    "import os, sys; print(os.environ['CASTALIA_SITE'], sys.stdin.read(), file=open('alarms', 'a'))",
]
TWO_YEARS = {"gap": "0d", "window": "2y"}  # for enough cases among so few people
HISTORY = "female I10@52 E11@55"


def plan(site, **settings):
    return site.set(gates={}, refresh={"quiet_seconds": 0, "on_failure": NOTE_IT} | settings)


def call(function, site, *arguments, **options):
    return function(site.file, *arguments, workspace=site.workspace, **options)


def risks(site):
    return castalia.predict_history(site.workspace / "sites/test/models/current", HISTORY, age=60)


def alarms(site):
    return (site.folder / "alarms").read_text() if (site.folder / "alarms").exists() else ""


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Three months: a poor model, a better one, and one that is worse again."""
    folder = tmp_path_factory.mktemp("played")
    hospital, site, seen = Hospital(folder / "world", 12_000, seed=2), Site(folder / "site"), {}
    other = (
        Site(folder / "other")
        .set(name="other", refresh={"quiet_seconds": 0})
        .omop(**oracle.as_tables(oracle.random_people(1)))
    )
    castalia.build(other.file, workspace=site.workspace)
    site.set(cohort=TWO_YEARS)
    for month, steps in enumerate([1, 100, 2]):
        hospital.deliver(month, plan(site, steps=steps, seed=month).extract)
        try:
            seen[month] = call(castalia.refresh, site).outcome
        except GateFailed as error:
            seen[month] = str(error)
        seen["risks", month] = risks(site)
    return hospital, site, seen


@pytest.fixture
def site(played, tmp_path):
    """With a workspace of its own, and the extract as it was last refreshed."""
    original = played[1]
    copy = Site(tmp_path).set(**original.settings | {"path": original.extract})
    shutil.copytree(original.workspace, copy.workspace, symlinks=True)
    return copy


def test_a_better_model_is_promoted_and_a_worse_one_refused(played):
    _, site, seen = played
    assert (seen[0], seen[1]) == ("promoted", "promoted")
    assert "Refused model 3. Against model 2: It ranks people worse." in seen[2]
    assert seen["risks", 0] != seen["risks", 1] == seen["risks", 2]
    assert alarms(site).count("test test: Refused model 3") == 1
    listed = [(m.status, m.training_end, m.not_rebuildable) for m in call(castalia.models, site)]
    assert listed == [
        ("earlier", "2020-12-31", None),
        ("current", "2021-01-31", None),
        ("refused", "2021-02-28", None),
    ]
    month = ["taken", "added", "promoted", "validated"]
    actions = [entry.action for entry in call(castalia.record, site)]
    assert actions == [*month, *month, "taken", "added", "refused", "alarm"]


def test_with_no_new_files_nothing_is_done(site):
    before = call(castalia.record, site)
    run = command("refresh", site.file, "--minutes", 1, "--workspace", site.workspace)
    assert (run.returncode, run.stderr) == (0, "")
    assert "Nothing is new" in run.stdout
    assert call(castalia.record, site) == before


def test_rollback_restores_identical_predictions(played, site):
    run = command(
        "models", site.file, "rollback", "--reason", "A drill.", "--workspace", site.workspace
    )
    assert run.stdout == "Rolled back to model 1. From model 2. A drill.\n"
    assert risks(site) == played[2]["risks", 0]
    assert call(castalia.refresh, site).outcome == "unchanged"
    for model, message in [(None, "no earlier model"), (3, "never the current"), (9, "no model 9")]:
        with pytest.raises(InputError, match=message):
            call(castalia.rollback, site, model)
    assert call(castalia.promote, site, 2).action == "promoted"
    assert risks(site) == played[2]["risks", 1]
    with pytest.raises(GateFailed, match="ranks people worse"):
        call(castalia.promote, site, 3, reason="No reason lets a worse one in.")


@pytest.mark.parametrize(
    "instead",
    [
        [],
        [{"reason": "Another failure."}],
        [{"details": {"delivered": False}, "at": "2020-01-01T00:00Z"}],
    ],
    ids=["no alarm", "another alarm", "an undelivered alarm"],
)
def test_a_refusal_that_nobody_heard_is_told_by_the_next_refresh(site, instead):
    record = json.loads((file := site.workspace / "sites/test/models" / RECORD).read_text())
    alarm = record["entries"].pop()
    assert alarm["action"] == "alarm"
    record["entries"] += [alarm | change for change in instead]
    file.write_text(json.dumps(record))
    with pytest.raises(GateFailed, match="Refused model 3"):
        call(castalia.refresh, site)
    assert call(castalia.refresh, site).outcome == "unchanged"
    assert alarms(site).count("Refused model 3") == 1


def test_too_few_cases_keep_the_current_model_unless_someone_gives_a_reason(site):
    site.set(cohort={"window": "2m"})
    with pytest.raises(GateFailed, match="Too few cases"):
        call(castalia.promote, site, 3)
    assert "by hand: Needed." in call(castalia.promote, site, 3, reason="Needed.").reason


def test_a_stored_model_is_never_written_over_and_a_damaged_one_is_succeeded(site):
    with pytest.raises(InputError, match="the workspace's own"):
        call(castalia.train, site, site.workspace / "sites/test/models/current", steps=1)
    shutil.rmtree(site.workspace / "sites/test/models/0002")
    assert "not a bundle" in call(castalia.models, site)[1].not_rebuildable
    assert "Model 2 cannot be used" in call(castalia.promote, site, 1).reason


def test_a_model_that_answers_less_is_not_no_worse(site):
    current = Bundle.load(site.workspace / "sites/test/models/current")
    outcomes, reach = current.vocabulary.outcomes, current.reach
    fewer = replace(
        current, vocabulary=replace(current.vocabulary, outcomes=outcomes[5:], aliases={})
    )
    assert f"lacks 5 of the current model's {len(outcomes)} outcomes" in lost_reach(fewer, current)
    assert "years of age" in lost_reach(
        replace(current, reach=replace(reach, youngest=40)), current
    )
    assert lost_reach(current, fewer) is None


def test_the_comparison_is_of_validation_people_after_the_later_cutoff(site, tmp_path):
    """Against scikit-learn, from `predict` and the exported tables. The site's cut-off is earlier."""
    rules = TWO_YEARS
    found = call(castalia.compare, site.set(cohort=rules | {"cutoff": "2019-01-01"}), 2, 3).figures
    site.set(cohort=rules | {"cutoff": "2021-02-28"})
    subjects = {row["person"]: row for row in site.table("subjects")}
    scored = {
        row["person"]
        for row in site.table("landmarks")
        if not row["unscored"]
        and oracle.split(oracle.Person(row["person"], "", None)) == "validation"
    }
    assert found["people"] == pytest.approx(len(scored), abs=5)  # a few are of other ages
    cases = {(row["person"], row["token"]) for row in site.table("outcomes")}
    bundle = site.workspace / "sites/test/models/0002"
    file = castalia.predict(
        bundle,
        site.file,
        tmp_path / "r.parquet",
        at="2021-02-28",
        horizon="2y",
        workspace=site.workspace,
    ).file

    rows = pd.read_parquet(file).query("source_id in @scored and token != 'death' and risk > 0")
    rows["case"] = [pair in cases for pair in zip(rows.source_id, rows.token, strict=True)]
    days = [
        (np.datetime64("2021-02-28") - np.datetime64(subjects[p]["birth_date"])).astype(int)
        for p in rows.source_id
    ]
    rows["stratum"] = [
        f"{subjects[p]['sex']}{d // 1826.25}" for p, d in zip(rows.source_id, days, strict=True)
    ]
    aucs = []
    for _, disease in rows.groupby("token"):
        strata = [s for _, s in disease.groupby("stratum") if 0 < s.case.sum() < len(s)]
        if sum(weights := [s.case.sum() for s in strata]) >= 5:
            aucs.append(
                np.average([roc_auc_score(s.case, s.risk) for s in strata], weights=weights)
            )
    assert found["auc"]["value"] == pytest.approx(np.mean(aucs), abs=0.005)  # drop-out is weighted


@pytest.mark.parametrize(
    ("lead", "ratio", "current", "deaths", "decision"),
    [
        ((0, -0.009, 0.009), (1, 0.9, 1.1), 1, None, "promoted"),
        ((0, -0.011, 0.011), (1, 0.9, 1.1), 1, None, "held back"),
        ((-0.03, -0.049, -0.011), (1, 0.9, 1.1), 1, None, "refused"),
        ((0.05, 0.04, 0.06), (1.2, 1.1, 1.3), 1, None, "held back"),
        ((0.05, 0.04, 0.06), (0.7, 0.6, 0.8), 1, None, "refused"),
        ((0.05, 0.04, 0.06), (1.3, 1.2, 1.4), 1.5, None, "promoted"),
        ((0.05, 0.04, 0.06), (1, 0.9, 1.1), 1, (2, 1.5, 2.6), "refused"),
        ((0.05, 0.04, 0.06), (1, 0.9, 1.1), 1, (1.3, 0.9, 1.8), "promoted"),
    ],
)
def test_the_rule_of_promotion(lead, ratio, current, deaths, decision):
    of_deaths = deaths and Ratios(Estimate(*deaths), 1)
    assert (
        decide(Estimate(*lead), Ratios(Estimate(*ratio), current), of_deaths, 0.15)[0] == decision
    )


def test_a_truncated_delivery_changes_nothing_and_sounds_one_alarm(played, site):
    folder = site.workspace / "sites/test"
    before = [(folder / name).read_bytes() for name in ("current.json", "data-report.html")]
    cut = {"condition_occurrence": "FROM sound WHERE condition_occurrence_id % 4 > 0"}
    played[0].deliver(3, site.set(path="extract").extract, cut)
    with pytest.raises(GateFailed, match="rows of the last good extract are missing"):
        call(castalia.refresh, site)
    run = command("refresh", site.file, "--workspace", site.workspace)
    assert (run.returncode, alarms(site).count("The drift gate failed")) == (3, 1)
    assert [(folder / name).read_bytes() for name in ("current.json", "data-report.html")] == before
    assert (len(call(castalia.models, site)), risks(site)) == (3, played[2]["risks", 1])
    site.file.write_text("not a site file")
    with pytest.raises(InputError):
        call(castalia.refresh, site)
    assert "cannot be read" in alarms(site)


def test_a_warm_start_keeps_what_was_learnt_and_is_rebuilt_after_pruning(played, site, tmp_path):
    played[0].deliver(3, plan(site.set(path="extract"), steps=2, start="current", keep=1).extract)
    call(castalia.refresh, site)
    figures = call(castalia.record, site)[-1 - 3 :]
    [lead] = [
        e.details["auc_difference"]["value"] for e in figures if "auc_difference" in e.details
    ]
    assert lead == pytest.approx(0, abs=0.01)  # two steps from scratch are refused
    kept = {model.number: model for model in call(castalia.models, site)}
    assert 3 not in kept and {2, 4} <= kept.keys()
    folder = site.workspace / "sites/test"
    needed = {
        describe(model.bundle)["origin"]["data_versions"]["events"] for model in kept.values()
    }
    assert {stage.name for stage in (folder / "events").iterdir()} == needed
    shutil.rmtree(site.extract)
    for made in (kept[4].bundle, folder / "models/reports/0002/other"):
        assert castalia.rebuild(made, tmp_path / made.name, workspace=site.workspace).identical


def test_pruning_spares_a_bundle_trained_by_hand_and_what_it_did_not_write(site, tmp_path):
    call(castalia.train, site, tmp_path / "mine", steps=1, seed=7)
    call(castalia.train, site, tmp_path / "gone", steps=1, seed=8)
    call(castalia.train, site, tmp_path / "newest", steps=1, seed=9)
    shutil.rmtree(tmp_path / "gone")
    (foreign := site.workspace / "sites/test/events/notes").mkdir()
    (foreign / "mine.txt").write_text("mine")
    (notes := site.workspace / "sites/test/models/0005/notes.txt").write_text("mine")
    assert call(castalia.prune, site, keep=1).models == [3]
    assert (foreign / "mine.txt").exists()
    notes.unlink()
    assert call(castalia.prune, site, keep=1).models == [5]
    assert [m.number for m in call(castalia.models, site) if not m.not_rebuildable] == [1, 2, 4, 6]


def test_a_bundle_and_a_report_name_what_they_were_made_from(played):
    site = played[1]
    origin = Bundle.load(site.workspace / "sites/test/models/0003").origin
    build = Build(Workspace(site.workspace), load_site(site.file))
    assert (origin["extract_fingerprint"], origin["data_versions"]) == (
        build.fingerprint,
        build.keys,
    )
    assert origin["delta_versions"][f"splits/{build.keys['splits']}/data/train"] == 0
    assert (origin["training"]["seed"], origin["settings"]["cohort"]["window"]) == (2, "2y")
    report = (site.workspace / "sites/test/models/reports/0002/other/summary.json").read_text()
    assert json.loads(report)["code_sha256"] == origin["code_sha256"]
    assert json.loads(report)["bundle"]["seed"] == 1
    assert str(site.folder.parent) not in json.dumps(origin) + report


def test_a_delivery_is_waited_for(tmp_path, monkeypatch):
    def wait(**settings):
        return arrival.arriving(load_site(site.set(refresh=settings).file))

    site = Site(tmp_path).omop()
    assert 50 < wait(quiet_seconds=60).seconds <= 60
    assert wait(quiet_seconds=0) is None
    for name in ("death.csv.part", ".death.csv.Xb3k9Q"):
        (site.extract / name).touch()
        assert "not whole" in wait(quiet_seconds=0).reason
        assert call(castalia.refresh, site).outcome == "waiting"
        (site.extract / name).unlink()
    assert "is missing" in wait(ready="extract/READY").reason
    (site.extract / "READY").touch()
    assert wait(ready="extract/READY") is None
    time.sleep(0.02)
    os.utime(site.extract / "person.csv", (0, 0))  # as a copy that keeps its times does
    assert "older than the delivery" in wait(ready="extract/READY").reason
    monkeypatch.setattr(arrival, "STALLED_HOURS", 0)
    with pytest.raises(InputError, match="has not moved"):
        wait(ready="extract/READY")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"refresh": {"schedule": "monthly"}}, "refresh.schedule: write a cron line"),
        ({"refresh": {"preset": "big"}}, "refresh.preset: choose from default"),
        ({"refresh": {"watch": True}, "path": "postgresql://host/db"}, "no files to watch"),
    ],
)
def test_a_bad_plan_says_what_is_wrong(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        load_site(Site(tmp_path).set(**settings).file)


def test_a_failure_that_comes_back_is_told_again_and_a_missing_program_beforehand(site):
    path = site.settings["path"]
    for _ in range(2):
        for _ in range(2):
            with pytest.raises(InputError):
                call(castalia.refresh, site.set(path="unmounted"))
        assert call(castalia.refresh, site.set(path=path)).outcome == "unchanged"
    assert alarms(site).count("test ") == 2
    site.set(refresh=site.settings["refresh"] | {"on_failure": ["no-such-program"]})
    assert "No alarm can sound" in call(castalia.refresh, site).said[-1]


@pytest.mark.parametrize("refreshed", [True, False])
def test_a_delivery_that_was_cut_short_reaches_no_model(played, site, refreshed):
    """Without refreshes, it is held against the extract behind the model that was trained by hand."""
    played[0].deliver(3, site.extract, {"condition_occurrence": "FROM sound LIMIT 100000"})
    models = site.workspace / "sites/test/models"
    record = json.loads((models / "record.json").read_text())
    record["entries"] = [e for e in record["entries"] if refreshed or e["action"] == "added"]
    (models / "record.json").write_text(json.dumps(record))
    site.set(path="extract")
    with pytest.raises(GateFailed, match="drift gate"):
        if refreshed:
            castalia.predict(
                models / "0002",
                site.file,
                site.folder / "r.parquet",
                at="2022-01-01",
                workspace=site.workspace,
            )
        else:
            call(castalia.refresh, site)
