"""Whoever withdraws is in no file of the workspace afterwards, and nobody else loses a row."""

import re
import struct
from collections import Counter
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import castalia
from castalia import InputError
from pipelines.refresh import erasure
from tests import oracle
from tests.conftest import command
from tests.drawn import Site


def id_in(split, pattern):
    ids = (pattern.format(n) for n in range(100))
    return next(id_ for id_ in ids if oracle.split(oracle.Person(id_, "", None)) == split)


TRAINED, HELD_OUT = id_in("train", "7182736450{:02}"), id_in("longitudinal", "QX-55{:02}-ZEB")


def traces(workspace, *ids):
    """The files that hold one of these ids: decoded, as text, or as a 64-bit number."""
    needles = [str(id_).encode() for id_ in ids]
    needles += [
        struct.pack(f"{order}q", id_) for id_ in ids if isinstance(id_, int) for order in "<>"
    ]
    found = []
    for file in (path for path in workspace.rglob("*") if path.is_file()):
        content = file.read_bytes() + str(file).encode()
        if file.suffix == ".parquet":
            content += str(pq.read_table(file).to_pydict()).encode()
        if any(needle in content for needle in needles):
            found.append(file)
    return found


def stored_rows(workspace, but=()):
    """Of every MEDS file, and of every version of every Delta table."""
    tables = {
        str(f): pq.read_table(f) for f in workspace.glob("sites/*/events/*/data/meds/data/*/*")
    }
    for log in workspace.rglob("_delta_log"):
        for version in range(DeltaTable(log.parent).version() + 1):
            delta = DeltaTable(log.parent, version)
            tables[f"{log}{version}"] = delta.to_pyarrow_table(engine="datafusion")
    return {
        name: Counter(str(row) for row in table.to_pylist() if row["subject_id"] not in but)
        for name, table in tables.items()
    }


def deliver(site, people=600):
    everyone = oracle.random_people(4, people)
    fullest = sorted(everyone, key=lambda person: len(person.diagnoses))[-2:]
    everyone += [
        replace(person, id=id_) for person, id_ in zip(fullest, (TRAINED, HELD_OUT), strict=True)
    ]
    tables = oracle.as_tables(everyone)
    # An id can turn up in free text too.
    own = [row for row in tables["condition"] if row["person"] == HELD_OUT][-1]
    tables["condition"].append(own | {"code": "", "source_value": f"see {HELD_OUT}"})
    return site.set(cohort={"data_end": oracle.DATA_END, "min_cases": 5}).omop(**tables)


def erase(site, *ids):
    (file := site.folder / "ids.csv").write_text("\n".join(["person_id", *ids]))
    return castalia.erase(site.file, file, workspace=site.workspace)


def subject_ids(site):
    return {row["person"]: row["subject_id"] for row in site.table("subjects")}


def test_an_erasure_leaves_no_trace_and_lists_the_bundles_it_touches(site, tmp_path):
    def rebuild():
        return castalia.rebuild(bundle, tmp_path / "again", workspace=site.workspace).identical

    deliver(site).build()
    ids = subject_ids(deliver(site))  # a second delivery
    bundle = castalia.train(
        site.file, tmp_path / "bundle", steps=2, workspace=site.workspace
    ).bundle
    risks = site.workspace / "sites/test/predictions.parquet"
    castalia.predict(bundle, site.file, risks, at=oracle.CUTOFF, workspace=site.workspace)
    alias = Site(tmp_path / "alias").set(
        name="alias", path=site.extract, cohort=site.settings["cohort"]
    )
    alias.workspace = site.workspace
    alias.build()
    assert len(traces(site.workspace, HELD_OUT, ids[HELD_OUT])) > 20
    expected = stored_rows(site.workspace, but=[ids[HELD_OUT]])

    done = erase(site, HELD_OUT)
    assert (done.found, done.sites, done.not_rebuildable) == (1, ["alias", "test"], [])
    assert traces(site.workspace, HELD_OUT, ids[HELD_OUT]) == []
    assert stored_rows(site.workspace) == expected
    assert rebuild()

    assert erase(site, TRAINED).not_rebuildable == [bundle]
    with pytest.raises(InputError, match="have been erased"):
        rebuild()
    listing = command("models", site.file, "--workspace", site.workspace).stdout
    assert "no: People who trained it have been erased." in listing
    for each in (deliver(site), alias):
        assert ids.keys() - subject_ids(each).keys() == {TRAINED, HELD_OUT}
    assert site.counts("events", "people", "dropped", "people")["erased"] == 2
    assert traces(site.workspace, HELD_OUT, TRAINED, ids[HELD_OUT], ids[TRAINED]) == []


def test_the_same_id_at_another_site_is_someone_else(site, tmp_path):
    other = (
        Site(tmp_path / "other")
        .set(name="other")
        .omop(person="person | sex | born \n 1 | M | 1970")
    )
    other.workspace = site.workspace
    site.omop().build(), other.build()
    assert erase(site, "2", "1").sites == ["test"]
    assert other.tokens() == ["1 2001-01-01 A00"]


def test_every_id_of_a_merged_person_goes_and_an_unknown_one_stays_out(site):
    people = [{"person": n, "sex": "F", "born": 1950} for n in (1, 70000001, 70000002, 70000003)]
    site.omop(person=people[:3]).build()
    (site.folder / "merged.csv").write_text("from,to\n70000001,70000002")
    site.set(cohort={"merged": "merged.csv"}).build()
    done = erase(site, "70000002", "70000003")
    assert done.found == 1
    assert traces(site.workspace, 70000001, 70000002) == []
    assert [*subject_ids(site.set(cohort={}).omop(person=people))] == ["1"]


def test_an_erasure_that_was_cut_off_is_finished_by_the_next_refresh(site, monkeypatch):
    ids, scrub = subject_ids(deliver(site, 50)), erasure._scrub_stage
    site.build()

    def fail_at_the_tokens(engine, kind, *stages):
        if kind == "tokens":
            raise OSError("No space left on device")
        scrub(engine, kind, *stages)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space"):
        patch.setattr(erasure, "_scrub_stage", fail_at_the_tokens)
        erase(site, TRAINED)
    assert traces(site.workspace, ids[TRAINED])
    (site.extract / "person.csv.part").touch()
    assert castalia.refresh(site.file, workspace=site.workspace).outcome == "waiting"
    assert traces(site.workspace, ids[TRAINED]) == []


def test_what_would_let_someone_back_in_is_refused(site, tmp_path):
    site.omop(person="person | sex | born \n 1 | F | 1950 \n 007 | M | 1960").build()
    with pytest.raises(InputError, match="leading zeros"):
        erase(site, "7")
    with pytest.raises(InputError, match="has no site test"):
        castalia.erase(site.file, site.folder / "ids.csv", workspace=tmp_path / "elsewhere")
    erase(site, "007")
    (key := site.workspace / "erased/key").write_text("another")
    with pytest.raises(InputError, match=re.escape(f"{key} is missing or changed")):
        site.build()
    (site.workspace / "erased/list.json").unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        site.build()


def test_ids_that_match_nobody_are_no_success(site):
    site.omop().build()
    for ids, message in [
        (["MRN-1"], "nobody was removed"),
        (["9 1"], "a space"),
        ([], "lists nobody"),
    ]:
        with pytest.raises(InputError, match=message):
            erase(site, *ids)
    for _ in range(2):
        assert vars(erase(site, "2", "9")).items() >= {"listed": 2, "found": 1}.items()


def test_a_new_name_does_not_bring_them_back(site):
    deliver(site, 1500).build("events")
    erase(site, TRAINED)
    assert site.set(name="renamed").counts("events", "people", "dropped", "people")["erased"] == 1
    site.extract = site.extract.rename(site.folder / "moved")
    with pytest.raises(InputError, match='set population = "test"'):
        site.set(name="moved", path="moved").build("events")
    assert (
        site.set(population="test").counts("events", "people", "dropped", "people")["erased"] == 1
    )
    assert traces(site.workspace, TRAINED) == []
