"""`init`, `check`, the mapping loop, and a site's rules on who is in."""

import csv
import re
import tomllib
from datetime import date

import pytest

import castalia
from castalia import GateFailed, InputError
from etl.errors import ExtractError
from etl.simulator import NORTH, WRITERS, simulate
from pipelines.onboarding import trial
from tests import oracle
from tests.conftest import command
from tests.drawn import write_csv


def init(site, **options):
    site.file.unlink()
    proposed = castalia.init(site.file, site.extract, workspace=site.workspace, **options)
    return tomllib.loads(site.file.read_text()), proposed.problems


def check(site):
    return castalia.check(site.file, workspace=site.workspace)


@pytest.mark.parametrize("source", WRITERS)
def test_init_recognises_a_source_and_proposes_a_cutoff_from_samples(site, source, monkeypatch):
    monkeypatch.setattr(trial, "SAMPLE_ROWS", 4000)
    WRITERS[source](simulate(NORTH, 1500, seed=1), site.extract)
    assert init(site) == ({"name": "site", "source": source, "path": "extract", "cohort": {}}, [])
    assert re.search(r"# cutoff = 20\d\d-", site.file.read_text())
    assert not check(site).every_row
    site.build()


def test_init_finds_code_systems_and_date_order_and_says_why(site):
    coded = [
        {"person": 1, "date": "01/02/2001", "type": 32821, "source_value": c}
        for c in ["4280", "I10"] * 10
    ]
    charted = [
        {"person": 1, "date": "01/02/2001", "type": 32817, "source_value": "Sinus rhythm"}
    ] * 30
    site.omop(condition=coded + charted, death="person | date \n 1 | 25/12/2010")
    written, problems = init(site)
    assert (written["date_order"], written["codes"], problems) == (
        "dmy",
        {"source_values": "mixed", "exclude_types": [32817]},
        [],
    )
    assert site.tokens() == ["1 2001-02-01 I10", "1 2001-02-01 I50", "1 2010-12-25 death"]


def test_init_leaves_open_what_the_data_do_not_settle(site):
    written, problems = init(
        site.omop(condition="person | date | code \n 1 | 01/02/2001 | ICD10/A00")
    )
    assert "date_order" not in written
    assert '# date_order = "dmy"' in site.file.read_text()
    assert "date_order" in problems[0]


def test_init_guesses_plain_tables_and_never_overwrites(site):
    site.tables(
        patients="Patient ID | Sex | Date of birth \n 01 | F | 1950-01-01",
        diagnoses="Patient ID | stay_id | ICD code \n 01 | 5 | I21.0",
        stays="Patient ID | stay_id | admit_date | discharge_date \n 01 | 5 | 2001-01-01 | 2001-01-09",
    )
    assert init(site)[1] == []
    assert site.tokens() == ["01 2001-01-09 I21"]
    with pytest.raises(InputError, match="there already"):
        castalia.init(site.file, site.extract, workspace=site.workspace)


def test_check_lists_every_problem_at_once(site):
    site.omop(condition="person | date | code \n 1 | soon | ICD10/A00")
    site.tables(death="person_id | died \n 1 | 2010-01-01", measurement="person_id \n 1")
    (site.extract / "concept.csv").unlink()
    (site.extract / "note.xlsx").touch()
    run = command("check", site.file, "--workspace", site.workspace)
    assert run.returncode == 2
    for words in (
        "no table concept",
        "death_date",
        "measurement_date",
        "note.xlsx",
        "condition_start_date",
    ):
        assert words in run.stderr
    assert not list(site.workspace.glob("sites/test/events/*"))


def test_check_sees_the_end_of_a_large_file(site, monkeypatch):
    monkeypatch.setattr(trial, "SAMPLE_ROWS", 1000)
    file = (
        site.omop(
            condition=[{"person": 1, "date": "2001-01-01", "code": "ICD10/A00"}] * 60_000
        ).extract
        / "condition_occurrence.csv"
    )
    check(site)
    file.write_bytes(file.read_bytes()[:-12])
    with pytest.raises(InputError, match="cut off"):
        check(site)


def test_check_foresees_a_gate(site):
    site.set(gates={}, cohort={"data_end": date(2020, 1, 1), "cutoff": date(2019, 1, 1)})
    with pytest.raises(GateFailed, match=r"(?s)max_unmapped.*window"):
        check(
            site.omop(
                condition="person | date | code \n 1 | 2001-01-01 | SNOMED/1 \n 1 | 2001-01-01 | ICD10/A00"
            )
        )


def test_the_mapping_loop(site):
    written = [
        (1, "asthma"),
        (2, "asthma"),
        (1, "=cmd()"),
        (1, "=cmd()"),
        (1, "=cmd()"),
        (2, "007"),
        (2, "check-up"),
    ]
    site.set(gates={}).omop(
        condition=[{"person": p, "date": "2001-01-01", "source_value": v} for p, v in written]
    )
    file = castalia.export(site.file, "unmapped", site.folder / "map.csv", workspace=site.workspace)
    listed = list(csv.DictReader(file.open()))
    assert [(row["code"], row["people"]) for row in listed] == [
        ("asthma", "2"),
        ("'007", "1"),
        ("'=cmd()", "1"),
        ("check-up", "1"),
    ]
    write_csv(
        file,
        [
            row | {"icd10": code}
            for row, code in zip(listed, ["J45", "i21.0", "E11", "-"], strict=True)
        ],
    )
    with pytest.raises(InputError, match="there already"):
        castalia.export(site.file, "unmapped", file, workspace=site.workspace)
    assert [t[:1] + t[-4:] for t in site.set(codes={"map": "map.csv"}).tokens()] == [
        "1 E11",
        "1 J45",
        "2 I21",
        "2 J45",
    ]


VOCABULARY = {
    "concept": """
        concept_id | vocabulary_id | concept_code
        1          | ICD10         | I21.9
        2          | SNOMED        | 22298006
        3          | ICD10         | J45
    """,
    "concept_relationship": "concept_id_1 | concept_id_2 | relationship_id \n 1 | 2 | Maps to",
}


def test_usagi_and_source_to_concept_map_work_as_they_are(site):
    write_csv(
        site.folder / "usagi.csv",
        "sourceCode | mappingStatus | conceptId \n MI | APPROVED | 2 \n X | UNCHECKED | 2",
    )
    site.set(codes={"map": "usagi.csv"}).omop(
        condition=[
            {"person": p, "date": "2001-01-01", "source_value": v}
            for p, v in [(1, "MI"), (2, "X"), (2, "AS")]
        ],
        source_to_concept_map="source_code | target_concept_id \n AS | 3",
        **VOCABULARY,
    )
    assert site.tokens() == ["1 2001-01-01 I21", "2 2001-01-01 J45"]


def test_snomed_in_any_source_maps_through_a_vocabulary(site):
    for name, table in VOCABULARY.items():
        write_csv(site.folder / "athena" / f"{name}.csv", table)
    site.set(source="pcornet", vocabulary="athena").tables(
        demographic="patid | birth_date | sex \n 1 | 1950-01-01 | F",
        diagnosis="patid | dx | dx_type | dx_date \n 1 | 22298006 | SM | 2001-01-01",
    )
    assert site.tokens() == ["1 2001-01-01 I21"]


@pytest.fixture
def six(site):
    ids = ["01", "02", "03", "04", "05", "06"]
    return site.omop(
        person=[{"person": p, "sex": "F", "born": 1950} for p in ids],
        condition=[{"person": p, "date": f"20{p}-01-01", "code": f"ICD10/A{p}"} for p in ids],
    )


def test_merged_records_become_one_person_and_lists_follow_them(six):
    write_csv(six.folder / "merged.csv", "from | to \n 01 | 02 \n 02 | 03 \n 04 | 05")
    (six.folder / "out.txt").write_text("id\n04\n")
    (six.folder / "in.txt").write_text("03\n05\n")
    six.set(cohort={"merged": "merged.csv", "exclude": "out.txt", "include": "in.txt"})
    assert six.tokens() == ["03 2001-01-01 A01", "03 2002-01-01 A02", "03 2003-01-01 A03"]
    report = castalia.build(six.file, workspace=six.workspace).report.read_text()
    reasons = {
        "merged into another record": 3,
        "on the exclude list": 1,
        "not on the include list": 1,
    }
    assert six.counts("events", "people", "dropped", "people") == {None: 1} | reasons
    assert all(reason in report for reason in reasons)


@pytest.mark.parametrize(
    ("setting", "text", "message"),
    [
        ("exclude", "4\n", "leading zeros"),
        ("exclude", "name,id\nx,04\n", "one id on each line"),
        ("exclude", "04 # opted out\n", "a remark"),
        ("exclude", "04(test)\n", "a remark"),
        ("merged", "from,to\n1,2\n", "leading zeros"),
        ("merged", "from,to\n01,99\n", "not listed"),
        ("merged", "from,to\n01,02\n02,01\n", "circle"),
        ("merged", "from,to\n01,02\n01,03\n", "two others"),
    ],
)
def test_a_list_that_would_miss_its_people_is_refused(six, setting, text, message):
    (six.folder / "list.csv").write_text(text)
    with pytest.raises(ExtractError, match=message):
        six.set(cohort={setting: "list.csv"}).build()


def test_ages_are_taken_at_the_cutoff(site):
    people = oracle.random_people(2)
    site.set(cohort={"data_end": oracle.DATA_END, "cutoff": oracle.CUTOFF}).omop(
        **oracle.as_tables(people)
    )

    def members():
        return {
            row["person"]
            for split in ("train", "validation", "longitudinal")
            for row in site.table(split)
        }

    everyone = members()
    site.set(cohort=site.settings["cohort"] | {"ages": [58, 61]})
    aged = {
        p.id
        for p in people
        if oracle.plus(p.born, "58y") <= oracle.CUTOFF < oracle.plus(p.born, "62y")
    }
    assert members() == everyone & aged != everyone
    assert site.counts("splits", "people", "left_out", "people")[
        "outside the cohort's ages"
    ] >= len(everyone - aged)


@pytest.mark.parametrize(
    ("codes", "system"), [(["G30..", "H33z."], "Read"), (["K86", "T90"], "ICPC")]
)
def test_init_does_not_take_a_lookalike_for_icd10(site, codes, system):
    site.omop(condition=[{"person": 1, "date": "2001-01-01", "source_value": c} for c in codes])
    written, problems = init(site)
    assert written["codes"] == {}
    assert system in site.file.read_text()
    assert "no ICD-10 category" in problems[0]


def test_init_prefers_a_patient_column_to_a_row_number_and_names_what_it_leaves(site):
    site.tables(
        patients="id | sex | dob \n 1 | F | 1950-01-01 \n 5 | F | 1950-01-01",
        dx="id | patient | code | date \n 1 | 5 | E11 | 2001-01-01",
        passings="patient | when \n 1 | 2005-01-01",
    )
    init(site)
    assert site.tokens() == ["5 2001-01-01 E11"]
    assert "# Not read: passings.csv" in site.file.read_text()


def test_lists_and_maps_are_utf8_whatever_the_extract_and_codes_keep_their_case(site):
    written = [(1, "hjærte"), (1, "XE0Uc"), (1, "XE0UC"), (2, "XE0Uc")]
    site.omop(
        condition=[{"person": p, "date": "2001-01-01", "source_value": v} for p, v in written]
    )
    file = site.extract / "condition_occurrence.csv"
    file.write_text(file.read_text("utf-8"), "latin-1")
    write_csv(site.folder / "map.csv", "code | icd10 \n hjærte | I21 \n XE0Uc | E11 \n XE0UC | J45")
    (site.folder / "out.txt").write_text("2\r\n", "utf-8-sig")
    site.set(encoding="latin-1", codes={"map": "map.csv"}, cohort={"exclude": "out.txt"})
    assert site.tokens() == [f"1 2001-01-01 {token}" for token in ("E11", "I21", "J45")]


@pytest.mark.parametrize("target", ["E11/I10", "E99", "diabetes"])
def test_a_map_must_name_one_real_category(site, target):
    write_csv(site.folder / "map.csv", [{"code": "x", "icd10": target}])
    with pytest.raises(ExtractError, match="not an ICD-10 code"):
        site.omop().set(codes={"map": "map.csv"}).build()


def test_dates_with_dots_stay_day_first_beside_american_ones(site):
    site.omop(
        condition="person | date | code \n 1 | 12/25/2012 | ICD10/A00 \n 1 | 01.02.2012 | ICD10/A01"
    )
    assert site.tokens() == ["1 2012-02-01 A01", "1 2012-12-25 A00"]
