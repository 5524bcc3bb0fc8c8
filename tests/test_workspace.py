"""Site files, the workspace, and writing where users ask."""

import re
from datetime import date, datetime

import meds
import pyarrow.parquet as pq
import pytest

import castalia
from castalia import InputError
from etl import scoring
from etl.errors import ExtractError
from etl.machine import Machine, machine
from pipelines.site import load_site
from tests import oracle
from tests.conftest import command


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cohort": {"cutof": date(2020, 1, 1)}}, "Did you mean cohort.cutoff?"),
        ({"max_unmapped": 0.2}, "Did you mean gates.max_unmapped?"),
        ({"cohort": {"gap": "1 year"}}, "cohort.gap: '1 year' is not a duration"),
        ({"cohort": {"window": "0d"}}, "cohort.window: it must be at least a day"),
        ({"cohort": {"cutoff": {"age": -1}}}, "cohort.cutoff.age"),
        ({"cohort": {"cutoff": 60}}, "{ age = 60 }"),
        ({"cohort": {"cutoff": {"after": ["I10.9"]}}}, "a list of tokens"),
        ({"gates": {"max_unmapped": 10}}, "gates.max_unmapped"),
        ({"engine": {"master": "local"}}, "Did you mean engine.url?"),
        ({"engine": {"memory": "8"}}, 'like "8GB"'),
        ({"name": "../up"}, "name may hold"),
    ],
)
def test_a_bad_site_file_says_what_is_wrong(site, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_site(site.set(**settings).file)


def test_only_what_changed_is_built_again(site):
    first = site.omop().build().keys
    assert site.set(gates={"max_unmapped": 0.7}).build().keys == first
    moved = site.set(cohort={"gap": "6m"}).build().keys
    assert [moved[stage] == first[stage] for stage in first] == [True, True, False]
    assert not set(site.omop().build().keys.values()) & set(moved.values())


def test_an_unchanged_site_does_nothing_and_a_new_tolerance_is_reported(site):
    def files():
        return {
            file: file.stat().st_mtime_ns for file in site.workspace.rglob("*") if file.is_file()
        }

    built, before = castalia.build(site.omop().file, workspace=site.workspace), files()
    assert (castalia.build(site.file, workspace=site.workspace), files()) == (built, before)
    for share in (0.75, 1.0, 0.75):
        castalia.build(site.set(gates={"max_unmapped": share}).file, workspace=site.workspace)
        assert f"max_unmapped = {share}" in built.report.read_text()


def test_a_long_life_and_many_shards_give_the_same_tables(site, tmp_path, monkeypatch):
    people = oracle.random_people(4)
    max(people, key=lambda person: len(person.diagnoses)).diagnoses *= 3000
    site.set(cohort={"follow_up": "contacts"}).omop(**oracle.as_tables(people))

    def tables():
        found = site.events(), site.table("tokens"), site.table("follow_up")
        return [sorted(map(str, rows)) for rows in found]

    expected = tables()
    monkeypatch.setattr("etl.meds_dataset.EVENTS_PER_SHARD", 200)
    monkeypatch.setattr("etl.engines.duck.engine.ROWS_PER_BATCH", 100)
    monkeypatch.setattr("etl.engines.duck.runs.BYTES_PER_RUN", 10_000)
    site.workspace = tmp_path / "other"
    assert tables() == expected
    assert len(expected[0]) > 3000
    assert len(list(site.workspace.glob("sites/test/events/*/data/meds/data/train/*"))) > 3


def test_a_bad_extract_leaves_the_last_good_build(site):
    report = castalia.build(site.omop().file, workspace=site.workspace).report
    files = [report, report.with_name("current.json"), *report.parent.glob("*/*/data/**/*.parquet")]
    before = [file.read_bytes() for file in files]
    site.omop(condition="person | date | code \n 1 | soon | ICD10/A00")
    with pytest.raises(InputError, match="data-report-failed"):
        castalia.build(site.file, workspace=site.workspace)
    assert [file.read_bytes() for file in files] == before


def test_the_workspace_is_private_and_a_newer_one_is_refused(site):
    site.omop().build()
    assert site.workspace.stat().st_mode & 0o077 == 0
    (site.workspace / "castalia-workspace.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        site.build()


def test_outputs_replace_only_earlier_outputs(site, tmp_path):
    def export(what, out):
        return castalia.export(site.file, what, out, workspace=site.workspace)

    site.omop()
    for _ in range(2):
        export("meds", tmp_path / "meds")
    (tmp_path / "meds/notes.txt").write_text("mine")
    for what, out in [
        ("meds", tmp_path / "meds"),
        ("meds", site.extract),
        ("tokens", site.extract / "person.csv"),
    ]:
        with pytest.raises(InputError, match="Choose"):
            export(what, out)
    assert (tmp_path / "meds/notes.txt").read_text() == "mine"
    with pytest.raises(InputError, match="would be a Parquet file"):
        export("tokens", tmp_path / "tokens.csv")


def test_an_export_never_replaces_a_table_of_the_extract(site):
    own = site.omop().extract / "subjects.parquet"
    castalia.export(site.file, "subjects", own, workspace=site.workspace)
    people = {"table": "subjects", "id": "source_id", "sex": "sex", "birth": "birth_date"}
    diagnoses = {"table": "subjects", "id": "source_id", "dates": {"birth_date": "Q90"}}
    site.set(source="tables", tables={"people": people, "diagnoses": [diagnoses]})
    with pytest.raises(InputError, match="the site's own files"):
        castalia.export(site.file, "subjects", own, workspace=site.workspace)


def test_the_token_export_whatever_the_time_zone(site, tmp_path):
    site.omop(
        condition="person | date | code \n 1 | 1950-01-11 | ICD10/A00",
        death="person | date \n 1 | 1950-01-11",
    )
    env = {"TZ": "Pacific/Kiritimati", "CASTALIA_WORKSPACE": str(site.workspace)}
    assert (
        command("export", site.file, "tokens", "--out", tmp_path / "t.parquet", env=env).returncode
        == 0
    )
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == {
        "source_id": ["1", "1", "1", "2"],
        "subject_id": [1, 1, 1, 2],
        "time": [
            datetime(1950, 1, 1),
            datetime(1950, 1, 11),
            datetime(1950, 1, 11),
            datetime(1960, 1, 1),
        ],
        "age_days": [0, 10, 10, 0],
        "token": ["sex_female", "A00", "death", "sex_male"],
    }
    assert not list(site.workspace.glob("sites/test/splits/*"))


def test_labels_are_meds_and_their_cases_are_the_held_out_outcomes(site, tmp_path):
    people = oracle.random_people(3, 2000)
    cohort = {
        "cutoff": oracle.CUTOFF,
        "gap": "1y",
        "window": "1y",
        "washout": "1y",
        "follow_up": "periods",
    }
    site.set(cohort=cohort | {"data_end": oracle.DATA_END}).omop(**oracle.as_tables(people))
    labels = pq.read_table(
        castalia.export(site.file, "labels", tmp_path / "l", workspace=site.workspace)
        / "I21.parquet"
    )
    meds.LabelSchema.validate(labels)
    held_out = [p for p in people if oracle.split(p) == "longitudinal"]
    cases = [row for row in oracle.tables(held_out, cohort)["outcomes"] if row[3] == "I21"]
    assert 0 < sum(labels["boolean_value"].to_pylist()) == len(cases) < len(labels)


def test_a_slurm_job_keeps_to_its_share_of_the_machine(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    cores, memory = machine.__wrapped__()
    assert (cores, 1e9 < memory < 2e9) == (1, True)


def test_histories_that_cannot_fit_in_memory_are_refused(site, monkeypatch):
    build = site.omop().build("tokens")
    with build.reading("tokens") as engine:
        asked = engine, build.site.cohort, date(2002, 1, 1), [], 10
        monkeypatch.setattr(scoring, "machine", lambda: Machine(1, 300))
        assert len(scoring.whole_lives(*asked)[1]) == 3
        monkeypatch.setattr(scoring, "machine", lambda: Machine(1, 299))
        with pytest.raises(ExtractError, match=r"3 tokens need .* `include`"):
            scoring.whole_lives(*asked)
