"""Each gate can be tripped, and a failed one stops training by every way in."""

import hashlib
import math
from datetime import date

import dagster as dg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import castalia
from etl import meds_dataset
from etl.engines.duck.engine import DuckDB
from etl.sketch import share_people, sketch
from etl.summary import Summary
from expectations.court import judge
from expectations.suites import SUITES, Tolerances
from model.bundle import Bundle
from model.vocabulary import Outcome
from pipelines.build import Build
from pipelines.errors import CastaliaError, GateFailed
from pipelines.instance import open_instance
from pipelines.site import load_site
from pipelines.training import judge_bundle
from pipelines.workspace import Workspace
from tests import oracle, test_drift
from tests.conftest import command


def failed(site):
    """The checks that fail in the first gate that does."""
    with pytest.raises(CastaliaError):
        site.build().demand("vocabulary")
    *_, verdict = Build(Workspace(site.workspace), load_site(site.file)).verdicts("vocabulary")
    return {finding.check for finding in verdict.findings if not finding.passed}


def diagnoses(*extra, sound=20):
    rows = [{"person": 1, "date": "2001-01-01", "code": "ICD10/A00"}] * sound
    return {"condition": rows + [rows[0] | row for row in extra]}


BAD_EXTRACTS = {
    "people": {"person": [], "condition": []},
    "births": {"person": "person | sex | born \n 1 | F | 1950 \n 2 | F | \n 3 | F |"},
    "records": {"condition": []},
    "unreadable": diagnoses({"date": "soon"}),
    "duplicate_people": {"person": [{"person": 1, "sex": "F", "born": 1950}] * 2},
    "sexes": {"person": "person | sex | born \n 1 | ? | 1950"},
    "unknown_people": diagnoses({"person": 9}),
    "implausible_dates": diagnoses({"date": "1900-01-01"}),
    "unmapped": diagnoses(*[{"code": "SNOMED/1"}] * 3),
    "diagnoses": {"condition": "person | date | code \n 1 | 2001-01-01 | ICD10/Z99"},
    "sex_impossible": diagnoses({"code": "ICD10/C61"}),
    "enough_cases": diagnoses(),
}
# No extract can cause these, so a writer is made to spoil one table: check -> (table, its query).
SPOILED_TABLES = {
    "token_keys": ("tokens", "SELECT * REPLACE (-1 AS age_days) FROM ({})"),
    "rows_add_up": ("tokens", "FROM ({}) WHERE token <> 'I21'"),
    "disjoint_people": (
        "validation",
        "FROM ({}) UNION ALL FROM tokens WHERE age_days = 0 AND day < '2000-01-01'",
    ),
    "past_cutoff": ("train", "SELECT * REPLACE (day + 1 AS day) FROM ({})"),
    "empty_gap": ("outcomes", "SELECT * REPLACE (day - 1 AS day) FROM ({})"),
}
ELSEWHERE = {
    "joins",  # with the sources that join
    "absurd_values",  # with the inputs
    "revised_readings",
    "shared_subject_ids",
    "meds_conformance",
    "window_within_data",
    "window_has_records",
    "finite_weights",
    "small_counts",
}


def test_every_rule_has_a_test():
    assert {rule.check for rules in SUITES.values() for rule in rules} == {
        *BAD_EXTRACTS,
        *SPOILED_TABLES,
        *ELSEWHERE,
        *(check for check, _ in test_drift.SPOILED.values()),
    }


@pytest.mark.parametrize("check", BAD_EXTRACTS)
def test_a_bad_extract_trips(site, check):
    also = {"records"} if check == "people" else set()
    assert failed(site.set(gates={}).omop(**BAD_EXTRACTS[check])) == {check} | also


def test_impossible_births_trip(site):
    site.set(gates={}).omop(
        person="person | sex | born \n 1 | F | 1950-01-02 \n 2 | F | 1950-13-01"
    )
    assert failed(site) == {"implausible_dates"}


@pytest.mark.parametrize("check", SPOILED_TABLES)
def test_a_spoiled_table_trips(site, check, monkeypatch):
    (table, spoil), write = SPOILED_TABLES[check], DuckDB.write_delta
    monkeypatch.setattr(
        DuckDB,
        "write_delta",
        lambda e, q, folder: write(e, spoil.format(q) if folder.name == table else q, folder),
    )
    site.set(cohort={"data_end": oracle.DATA_END, "cutoff": oracle.CUTOFF})
    assert failed(site.omop(**oracle.as_tables(oracle.random_people(1)))) == {check}


def test_two_ids_with_one_subject_id_trip(site):
    hashed = int(hashlib.md5(b"text").hexdigest()[:15], 16)
    site.omop(person=[{"person": p, "sex": "F", "born": 1950} for p in (1, "text", hashed)])
    assert "shared_subject_ids" in failed(site)


def test_a_window_past_the_data_trips(site):
    site.set(cohort={"data_end": date(2022, 6, 29), "cutoff": date(2020, 6, 30)}).omop()
    assert failed(site) == {"window_within_data"}


def test_a_data_end_after_the_diagnoses_stop_blocks_only_scoring(site):
    daily = [{"date": date(2001, 1, 1) + n // 2 * oracle.DAY} for n in range(4 * 365)]
    site.omop(**diagnoses(*daily), period="person | date | end \n 1 | 1999-01-01 |")
    site.set(cohort={"data_end": date(2002, 12, 31)}).build().demand("outcomes")
    build = site.set(cohort={"data_end": date(2003, 3, 31)}).build()
    with pytest.raises(GateFailed, match=r"90 days .*diagnoses stop by 2002-12-31"):
        build.demand("outcomes")


def replaced(name, values):
    return lambda t: t.set_column(t.schema.get_field_index(name), name, values(t))


def without(code):
    return lambda t: t.filter(pc.not_equal(t["code"], code))


SPOILED_MEDS = {
    "rows out of order": lambda t: t.take(list(range(len(t)))[::-1]),
    "subjects without exactly one birth": without("MEDS_BIRTH"),
    "subjects with two deaths": lambda t: pa.concat_tables([t, t[-1:]]),
    "subjects with a value that is NaN": replaced(
        "numeric_value", lambda t: pa.array([math.nan] * len(t), pa.float32())
    ),
    "subjects not in one split": replaced("subject_id", lambda t: pc.add(t["subject_id"], 50)),
    "codes that are empty, or not listed exactly once": replaced(
        "code", lambda t: pc.utf8_upper(pc.utf8_reverse(t["code"]))
    ),
    "files off the schema": replaced("time", lambda t: t["time"].cast(pa.timestamp("ns"))),
}


@pytest.mark.parametrize("fault", SPOILED_MEDS)
def test_spoiled_meds_trips(site, fault):
    build = site.omop(
        person="person | sex | born \n 1 | F | 1950", death="person | date \n 1 | 2010-01-01"
    ).build()
    root, summary = build["events"].data / "meds", Summary()
    (file,) = meds_dataset.data_files(root)
    pq.write_table(SPOILED_MEDS[fault](pq.read_table(file)), file)
    with build.workspace.engine(build.site) as (engine, _):
        meds_dataset.open_dataset(engine, root)
        meds_dataset.survey(engine)
        meds_dataset.measure_conformance(engine, root, summary)
    (finding,) = (
        f
        for f in judge("events", summary.measures, Tolerances()).findings
        if f.check == "meds_conformance"
    )
    assert not finding.passed
    assert fault in [measure.where for measure in finding.faults]


def test_a_spoiled_bundle_trips(site, demo):
    bundle = Bundle.load(demo / "bundle")
    assert judge_bundle(bundle, site.omop().build()).passed
    bundle.network.bias.data[0] = math.nan
    bundle.vocabulary.outcomes[0] = Outcome("A41", cases=3)
    assert not any(finding.passed for finding in judge_bundle(bundle, site.build()).findings)


def test_what_was_not_measured_does_not_pass():
    verdict = judge("vocabulary", [{"check": "something else", "count": 1}], Tolerances())
    assert not verdict.passed
    assert "not measured" in verdict.message()


def test_a_verdict_holds_only_for_its_tolerances_and_its_data(site):
    site.set(gates={"max_unmapped": 0.5}).omop(**BAD_EXTRACTS["unmapped"])
    report = castalia.build(site.file, workspace=site.workspace).report
    assert "max_unmapped 0.5" in report.read_text()
    assert failed(site.set(gates={})) == {"unmapped"}
    stage = site.set(gates={"max_unmapped": 0.5}).build()["splits"]
    (stage.data / "train" / "smuggled.parquet").write_bytes(b"")
    assert not stage.is_built


@pytest.fixture
def refused(site):
    """Enough cases to train on, but too many of them unmapped."""
    site.set(gates={"max_implausible": 1.0, "max_unmapped": 1.0})
    site.set(cohort={"data_end": oracle.DATA_END, "cutoff": oracle.CUTOFF, "min_cases": 5})
    site.omop(**oracle.as_tables(oracle.random_people(1, 600))).build().demand("vocabulary")
    return site.set(gates={"max_implausible": 1.0, "max_unmapped": 0.01})


def test_the_command_line_refuses_to_train(refused):
    run = command(
        "train", refused.file, "--out", refused.folder / "b", "--workspace", refused.workspace
    )
    assert run.returncode == 3
    assert "max_unmapped" in run.stderr
    assert "Traceback" not in run.stderr
    assert not (refused.folder / "b").exists()


def test_python_refuses_to_train(refused):
    with pytest.raises(GateFailed, match="tokens gate"):
        castalia.train(refused.file, refused.folder / "b", workspace=refused.workspace)
    assert not (refused.folder / "b").exists()


@pytest.mark.parametrize(
    "assets", [["bundle"], ["events", "tokens", "splits", "vocabulary", "bundle"]]
)
def test_dagster_refuses_to_train_with_its_checks_deselected(refused, assets):
    from pipelines.definitions import ASSETS, CHECKS, Castalia

    def run():
        with open_instance(Workspace(refused.workspace), [refused.file]) as instance:
            return dg.materialize(
                [*ASSETS, *CHECKS],
                selection=dg.AssetSelection.assets(*assets).without_checks(),
                resources={"castalia": Castalia(workspace=str(refused.workspace))},
                run_config={"ops": {"bundle": {"config": {"steps": 5}}}},
                instance=instance,
                partition_key="test",
            )

    with pytest.raises(GateFailed, match="tokens gate"):
        run()
    assert not (refused.workspace / "sites/test/bundle").exists()
    refused.set(gates={"max_implausible": 1.0, "max_unmapped": 1.0})
    result = run()
    assert result.success
    assert not result.get_asset_check_evaluations()


def test_sketches_tell_shared_people_from_strangers(site):
    def sums(people, born):
        everyone = [{"person": n, "sex": "F", "born": born + n % 40} for n in range(people)]
        return site.omop(person=everyone).build("events")["events"].summary.facts["place_sums"]

    home = sketch(sums(6000, 1930), 6000)
    assert share_people(sums(12_000, 1930), home)
    assert share_people(sums(3000, 1930), home)
    assert not share_people(sums(6000, 1931), home)
    assert (len(home), sketch(sums(500, 1930), 500)) == (256, "")  # 20 people or more to a place


@pytest.mark.parametrize("options", [{"people": -5}, {"futures": 0}, {"seed": -1}])
def test_dagster_refuses_options_that_the_command_would(options):
    from pipelines.configs import Sampling

    with pytest.raises(ValueError, match=next(iter(options))):
        Sampling(**options)
