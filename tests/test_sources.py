"""The traps of i2b2, PCORnet, MEDS, plain tables and Delphi's files."""

from datetime import date, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from etl.errors import ExtractError
from etl.sources import SOURCES
from pipelines.errors import CastaliaError
from tests.conftest import ROOT
from tests.drawn import lines, rows, write_csv

PATIENTS = """
    patient_num | birth_date          | sex_cd | vital_status_cd | death_date
    1           | 19500101 00:00:00.0 | f      | D               |
    2           | 19500101 00:00:00.0 | M      | Z               |
"""


def facts(drawing):
    return [{"patient_num": 1, "start_date": "20010101 00:00:00.0"} | row for row in rows(drawing)]


def categories(site):
    return sorted(token.split()[-1] for token in site.tokens())


def test_i2b2_tells_diagnoses_from_procedures_and_reads_local_codes_by_their_path(site):
    codes = [
        "ICD9:250.00",
        "ICD9:45.13",
        "ICD9:4280",
        "DIAG|ICD10:J45.9",
        "ICD10PCS:B2111ZZ",
        "OUR:1",
        "OUR:2",
        "DX:K80",
    ]
    site.set(source="i2b2").tables(
        patient_dimension=PATIENTS,
        observation_fact=facts([{"concept_cd": code} for code in codes]),
        concept_dimension=r"""
            concept_path               | concept_cd
            \i2b2\Procedures\4280\     | ICD9:4280
            \Dx\I\                     | ICD10:I00-I99
            \Dx\I\I21\                 | ICD10:I21
            \Dx\I\I10\                 | ICD10:I10
            \Dx\I\I21\Ours\Deep\       | OUR:1
            \Dx\I\I21\Both\            | OUR:2
            \Dx\I\I10\Both\            | OUR:2
        """,
    )
    assert categories(site) == ["E11", "I21", "J45"]
    assert site.counts("tokens", "diagnoses", "dropped") == {None: 3, "not mapped": 2}
    assert site.counts("events", "rows", "dropped")["dead, but no date of death"] == 1
    assert "K80" in categories(site.set(i2b2={"prefixes": {"DX:": "icd10"}}))


def test_an_i2b2_modifier_excludes_its_whole_instance_in_any_fact_table(site):
    site.set(
        source="i2b2",
        codes={"exclude_statuses": ["FAMILY"]},
        i2b2={"fact_tables": ["observation_fact", "dx_fact"]},
    )
    site.tables(
        patient_dimension=PATIENTS,
        observation_fact=facts("concept_cd | modifier_cd \n ICD10:A00 | 2"),
        dx_fact=facts("""
            concept_cd | modifier_cd | instance_num
            ICD10:C50  | @           | 1
            ICD10:C50  | FAMILY      | 1
            ICD10:I21  | FAMILY      | 1
            ICD10:I21  | @           | 2
        """),
    )
    assert categories(site) == ["A00", "I21"]


def test_an_i2b2_bound_is_not_a_value(site):
    drawing = """
        concept_cd    | valtype_cd | tval_char | nval_num
        ICD10:A00     |            |           |
        LOINC:39156-5 | N          | G         | 40
        LOINC:39156-5 | N          | E         | 20
    """
    site.set(source="i2b2").tables(patient_dimension=PATIENTS, observation_fact=facts(drawing))
    assert categories(site) == ["A00", "bmi_low"]


@pytest.mark.parametrize(
    ("born", "settings"),
    [
        ("17-NOV-55 02.44.00.000000 PM", {"two_digit_years_from": 1930}),
        ("Nov 17 1955 12:00AM", {}),
        ("-1506", {"day_numbers": "sas"}),
        ("20410", {"day_numbers": "excel"}),
    ],
)
def test_dates_of_other_databases_are_read_or_refused_by_their_setting(site, born, settings):
    site.set(source="i2b2").tables(
        patient_dimension=f"patient_num | birth_date | sex_cd | death_date \n 1 | {born} | F | NULL",
        observation_fact=facts("concept_cd \n ICD10:A00"),
    )
    for setting in settings:
        with pytest.raises(CastaliaError, match=rf"patient_dimension\.birth_date.*{setting}"):
            site.build()
    assert site.set(**settings).table("subjects")[0]["birth_date"] == date(1955, 11, 17)


def test_pcornet_goes_by_dx_type_and_derives_bmi(site):
    site.set(source="pcornet").tables(
        DEMOGRAPHIC="PATID | BIRTH_DATE | SEX \n 007 | 1950-01-01 | F \n 7 | 1950-01-01 | UN",
        DIAGNOSIS="""
            PATID | DX       | DX_TYPE | ADMIT_DATE | DX_DATE
            007   | E8700    | 09      | 2001-01-01 |
            007   | 4280     | 9       | 2001-01-01 |
            7     | E8770    | 10      | 2001-01-01 | 2001-01-05
            7     | I21      | OT      | 2001-01-01 |
            7     | 22298006 | SM      | 2001-01-01 |
        """,
        VITAL="PATID | MEASURE_DATE | HT | WT \n 7 | 2002-01-01 | 70 | 210",
    )
    assert site.tokens() == ["007 2001-01-01 I50", "7 2001-01-05 E87", "7 2002-01-01 bmi_high"]


def meds(site, events, id_column="subject_id"):
    columns = dict(zip([id_column, "time", "code"], zip(*events, strict=True), strict=True))
    (site.extract / "data").mkdir(parents=True)
    pq.write_table(
        pa.table({name: list(values) for name, values in columns.items()}),
        site.extract / "data/0.parquet",
    )
    return site.set(source="meds")


@pytest.mark.parametrize(
    ("id_column", "sex", "birth", "death", "diagnoses"),
    [
        ("patient_id", "Gender/F", "SNOMED/3950001", "SNOMED/419620001",
         ["ICD10CM/E11.9", "ICD9CM/428.0", "ICD9Proc/45.13"]),
        ("subject_id", "GENDER//F", "MEDS_BIRTH", "MEDS_DEATH",
         ["DIAGNOSIS//ICD//10//E119", "DIAGNOSIS//ICD//9//4280", "PROCEDURE//ICD//9//4513"]),
        ("subject_id", "SEX//female", "MEDS_BIRTH//x", "MEDS_DEATH//y",
         ["ICD10CM//E11.9//start", "ICD9CM//428.0//start", "ICD10CM//I21.0//end"]),
    ],
)  # fmt: skip
def test_meds_in_each_writers_spelling(site, id_column, sex, birth, death, diagnoses):
    day = datetime(2001, 1, 1, 12)
    events = [
        (1, None, sex),
        (1, datetime(1950, 1, 1), birth),
        (1, datetime(2001, 1, 1), death),
        (2, day, diagnoses[0]),
    ]
    meds(
        site,
        events + [(1, day, code) for code in [*diagnoses, "HOSPITAL_DISCHARGE//DIED"]],
        id_column,
    )
    assert site.tokens() == ["1 2001-01-01 E11", "1 2001-01-01 I50", "1 2001-01-01 death"]
    assert [row["sex"] for row in site.table("subjects")] == ["female"]
    assert site.counts("events", "people", "dropped", "people") == {None: 1, "no year of birth": 1}


FOLK = {"table": "folk", "id": "id", "sex": "sex", "birth_year": "year"}


def test_wide_tables_give_a_diagnosis_for_each_filled_cell(site):
    claims = {
        "table": "claims",
        "id": "id",
        "date": "day",
        "code": ["main", "dx_*"],
        "system": "icd9cm",
        "skip": {"void": [1]},
    }
    site.set(source="tables", tables={"people": FOLK, "diagnoses": claims}).tables(
        folk="id | sex | year \n 0E12 | f | 1950",
        claims="""
            id   | day      | main | dx_1  | dx_2  | proc_1 | void
            0E12 | 20010101 | 0389 |       | 25000 | 4280   | 0
            0E12 |          |      |       |       |        |
            0E12 | 20020101 |      | 4019  |       |        | 1
        """,
    )
    assert site.tokens() == ["0E12 2001-01-01 A41", "0E12 2001-01-01 E11"]


def test_a_join_that_is_missing_or_ambiguous_trips_a_gate(site):
    dx = {
        "table": "dx",
        "id": "id",
        "date": "day",
        "code": "code",
        "system": "icd10",
        "join": {"table": "stays", "on": "stay"},
    }
    site.set(source="tables", tables={"people": FOLK, "diagnoses": dx}, gates={}).tables(
        folk="id | sex | year \n 1 | f | 1950",
        dx="id | stay | code \n 1 | a | A00 \n 1 | b | A01 \n 1 | c | A02",
        stays="stay | day \n a | 2001-01-01 \n a | 2001-01-01 \n b | 2001-01-01 \n b | 2002-02-02",
    )
    with pytest.raises(CastaliaError, match=r"2 of 3 .* no contact or admission"):
        site.build()
    site.set(tables={"people": FOLK, "diagnoses": dx | {"date": "when"}})
    with pytest.raises(ExtractError, match="dx lacks the column when"):
        site.build()


@pytest.mark.parametrize("spelling", ["p{}", "f.{}.0.0", "{}-0.0"])
def test_the_uk_biobank_example_in_each_spelling(site, spelling):
    site.example("uk-biobank").set(path="extract")
    fields = [31, 34, 52, 40000, 53, 191, 21001, 130708, 130709, 131286]
    people = [
        [1, 0, 1950, 3, "2019-09-09", "2008-01-01", "", 30.5, "2012-02-02", 40, "1902-02-02"],
        [2, 1, 1960, 7, "", "2009-01-01", "2015-01-01", "", "", "", "1999-05-05"],
    ]
    site.tables(
        participants=[
            dict(zip(["eid", *map(spelling.format, fields)], row, strict=True)) for row in people
        ]
    )
    (site.folder / "ukb").mkdir()
    (site.folder / "ukb/field.txt").write_text(
        "field_id\ttitle\n130708\tDate E11 first reported (diabetes)\n130709\tSource of report of E11\n"
        "131286\tDate I10 first reported (hypertension)\n131298\tDate I21 first reported (infarction)\n"
    )
    assert site.tokens() == lines("""
        1 2008-01-01 bmi_high
        1 2012-02-02 E11
        1 2019-09-09 death
        2 1999-05-05 I10
    """)
    assert site.counts("events", "rows", "dropped")["a placeholder, not a date"] == 1


def test_delphi_files_with_a_vocabulary_of_their_own(site):
    site.set(source="delphi-bin").extract.mkdir()
    (site.extract / "labels.csv").write_text(
        "Padding\nHealthy\nDeath\nMale\nBMI high\nO01 (mole, x)\nO01 again\n"
    )
    stored = np.array(
        [[9, 0, 2], [9, 50, 0], [9, 100, 5], [9, 150, 3], [9, 200, 4], [9, 300, 1]], "<u4"
    )
    stored.tofile(site.extract / "train.bin")
    assert sorted((row["age_days"], row["token"]) for row in site.table("tokens")) == [
        (0, "sex_male"), (100, "O01"), (150, "bmi_high"), (300, "death"),
    ]  # fmt: skip
    (site.extract / "train.bin").write_bytes(stored.tobytes()[:-1])
    with pytest.raises(ExtractError, match="cut off"):
        site.build()


def test_i2b2_knows_procedures_by_shape_and_diagnoses_by_the_map(site):
    codes = ["ICD10:B2111ZZ", "ICD10:C030YZZ", "ICD10:H401110", "ICD10:C441021", "SNOMED:22298006"]
    (site.folder / "map.csv").write_text("code,icd10\nSNOMED/22298006,I21\n")
    site.set(source="i2b2", codes={"map": "map.csv"}).tables(
        patient_dimension=PATIENTS, observation_fact=facts([{"concept_cd": c} for c in codes])
    )
    assert categories(site) == ["C44", "H40", "I21"]


def test_meds_codes_that_name_icd_loosely(site):
    codes = [
        "MEDS_BIRTH",
        "ICD9/250.00",
        "ICD10:I10",
        "icd10cm/J45.0",
        "ICD//10//K50",
        "ICD10PCS/B21",
    ]
    site.set(source="meds", gates={"max_unknown_sex": 1.0}).tables(
        data=[{"subject_id": 1, "time": "2001-01-01", "code": code} for code in codes]
    )
    assert categories(site) == ["E11", "I10", "J45", "K50"]


def test_a_pattern_leaves_other_roles_alone_and_skipped_people_take_their_rows(site):
    people = {"table": "p", "id": "id", "sex": "sex", "birth": "born", "skip": {"test": ["Y"]}}
    diagnoses = {
        "table": "d",
        "id": "id",
        "code": "dx_*",
        "date": "dx_date",
        "system_column": "dx_type",
    }
    site.set(source="tables", gates={}, tables={"people": people, "diagnoses": diagnoses}).tables(
        p="id | sex | born | test \n 1 | F | 1950-01-01 | \n 2 | F | 1950-01-01 | Y",
        d="""
            id | dx_date    | dx_type | dx_1 | dx_2
            1  | 2001-01-01 | 10      | I21  | E11
            2  | 2001-01-01 | 10      | J45  |
        """,
    )
    assert categories(site) == ["E11", "I21"]
    assert site.counts("events", "rows", "dropped") == {None: 2, "person was dropped": 1}


def test_a_meds_death_with_an_unreadable_date_stops_the_build(site):
    site.set(source="meds", gates={"max_unknown_sex": 1.0}).tables(
        data="""
            subject_id | time       | code
            1          | 1950-01-01 | MEDS_BIRTH
            1          | 2001-01-01 | ICD10/I10
            1          | soon       | MEDS_DEATH
        """
    )
    with pytest.raises(CastaliaError, match=r"data\.time"):
        site.build()


DX = {"table": "dx", "id": "id", "date": "day", "code": "code", "system": "icd10"}


def test_what_only_looks_like_icd10_is_unmapped_and_the_map_can_overrule(site):
    codes = ["T2DM", "H1N1", "B12DEF", "I10,E11.9", "I21/I50", "C19", "J45.9", "E11.2+N08.3*"]
    site.set(source="tables", tables={"people": FOLK, "diagnoses": DX}).tables(
        folk="id | sex | year \n 1 | f | 1950",
        dx=[{"id": 1, "day": "2001-01-01", "code": code} for code in codes],
    )
    assert categories(site) == ["C19", "E11", "J45"]
    assert site.counts("tokens", "diagnoses", "route")["no route to ICD-10"] == 5
    (site.folder / "map.csv").write_text("code,icd10\nH1N1,J10\nICD10/C19,B34\n")
    assert categories(site.set(codes={"map": "map.csv"})) == ["B34", "E11", "J10", "J45"]


def test_a_join_keeps_to_its_person_and_skip_ignores_letter_case(site):
    dx = DX | {"join": {"table": "stays", "on": "stay"}, "skip": {"status": ["ruled out"]}}
    site.set(source="tables", tables={"people": FOLK, "diagnoses": dx}).tables(
        folk="id | sex | year \n 1 | f | 1950 \n 2 | m | 1950",
        dx="id | stay | code | status \n 1 | a | A00 | \n 2 | a | A01 | \n 1 | a | A02 | Ruled out",
        stays="id | stay | day \n 1 | a | 2001-01-01",
    )
    assert site.tokens() == ["1 2001-01-01 A00"]


def test_a_sex_that_nobody_has_stops_the_build_until_it_is_named(site):
    site.set(source="tables", tables={"people": FOLK, "diagnoses": DX}).tables(
        folk=[{"id": n, "sex": "M" if n > 12 else "W", "year": 1950} for n in range(1, 31)],
        dx="id | day | code \n 1 | 2001-01-01 | A00",
    )
    with pytest.raises(CastaliaError, match="could be female"):
        site.build()
    site.set(tables={"people": FOLK | {"female": ["W"]}, "diagnoses": DX})
    assert sum(row["sex"] == "female" for row in site.table("subjects")) == 12


def test_a_filler_is_no_death_and_a_listed_id_may_be_guarded_by_an_apostrophe(site):
    (site.folder / "out.txt").write_text("'002\n")
    tables = {"people": FOLK | {"death": "died"}, "diagnoses": DX}
    site.set(source="tables", tables=tables, cohort={"exclude": "out.txt"}).tables(
        folk="id | sex | year | died \n 001 | F | 1950 | 2099-12-31 \n 002 | M | 1950 |",
        dx="id | day | code \n 001 | 2001-01-01 | A00 \n 002 | 2001-01-01 | A00",
    )
    assert site.tokens() == ["001 2001-01-01 A00"]


def test_the_manuals_own_source_builds_and_keeps_a_constant_value(site, monkeypatch):
    module, manual = {}, (ROOT / "docs/sources/adding.md").read_text()
    example = manual.split("```python")[1].split("```")[0]
    exec(example.replace('time="day",', """time="day", text_value="'present'","""), module)
    monkeypatch.setitem(SOURCES, "own", module["SOURCE"])
    write_csv(site.extract / "patients.csv", "id | sex | born \n 1 | F | 1950-01-01")
    write_csv(site.extract / "problems.csv", "id | day | code \n 1 | 2001-01-01 | I21.0")
    events = [e for e in site.set(source="own").events() if e["kind"] == "diagnosis"]
    assert [(e["code"], e["text_value"]) for e in events] == [("ICD10/I21.0", "present")]
