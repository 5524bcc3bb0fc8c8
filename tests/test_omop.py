"""OMOP tables to MEDS events."""

import gzip
import json
from datetime import date, datetime

import meds
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import castalia
from etl.errors import ExtractError
from pipelines.errors import InputError
from tests.drawn import lines, write_csv


def clinical(site, *columns):
    events = (e for e in site.events() if e["kind"] not in ("sex", "birth"))
    return [tuple(event[column] for column in columns) for event in events]


def test_the_export_is_meds_with_every_code_listed(site, tmp_path):
    site.omop(
        measurement="""
            person | date       | concept | value | unit
            2      | 2005-03-01 | 777     | 5.5   | mmol/L
        """,
        drug="""
            person | date       | code       | quantity
            1      | 2003-01-01 | RxNorm/860 | 30
        """,
    )
    out = castalia.export(site.file, "meds", tmp_path / "meds", workspace=site.workspace)
    data = pa.concat_tables(pq.read_table(f) for f in sorted(out.glob("data/*/*.parquet")))
    codes = pq.read_table(out / "metadata/codes.parquet")
    splits = pq.read_table(out / "metadata/subject_splits.parquet")
    meds.DataSchema.validate(data)
    meds.CodeMetadataSchema.validate(codes)
    meds.SubjectSplitSchema.validate(splits)
    meds.DatasetMetadataSchema.validate(json.loads((out / "metadata/dataset.json").read_text()))
    assert sorted(splits["subject_id"].to_pylist()) == [1, 2]
    assert sorted(codes["code"].to_pylist()) == sorted(set(data["code"].to_pylist()))
    own = [(e["code"], e["numeric_value"]) for e in data.to_pylist() if e["subject_id"] == 1]
    assert own == [
        ("GENDER//F", None),
        ("MEDS_BIRTH", None),
        ("ICD10/A00", None),
        ("RxNorm/860", 30),
    ]
    assert "OMOP/777" in codes["code"].to_pylist()


def test_birth_and_death_need_no_vocabulary(site):
    site.set(codes={"source_values": "icd10"}).omop(death="person | date \n 1 | 2010-05-05")
    (site.extract / "concept.csv").unlink()
    codes = [event["code"] for event in site.events() if event["subject_id"] == 1]
    assert (codes[1], codes[-1]) == ("MEDS_BIRTH", "MEDS_DEATH")


def test_a_warehouse_export_of_shards_and_site_tables(site):
    site.set(codes={"source_values": "icd9cm"}).omop()
    (site.extract / "condition_occurrence.csv").unlink()
    shards = site.extract / "CONDITION_OCCURRENCE"
    (shards / "__MACOSX").mkdir(parents=True)
    header = "PERSON_ID,condition_concept_id,Condition_Start_Date,condition_source_value\n"
    (shards / "000.csv.gz").write_bytes(gzip.compress(f"{header}1,0,2001-01-01,0389\n".encode()))
    (shards / "001.csv.gz").write_bytes(gzip.compress(header.encode()))
    (shards / "002.csv").write_text(
        "condition_source_value,condition_start_date,condition_concept_id,person_id\n0010,2002-02-02,0,2\n"
    )
    for stray in (
        shards / "._000.csv.gz",
        shards / "_SUCCESS",
        shards / "__MACOSX/0.csv",
        site.extract / "person_notes.csv",
    ):
        stray.write_bytes(b"\x00\xff")
    assert site.tokens() == ["1 2001-01-01 A41", "2 2002-02-02 A00"]


def test_parquet_gives_what_csv_gives(site):
    site.omop(measurement="person | date | concept | value \n 2 | 2005-03-01 | 3038553 | 31.5")
    from_csv = site.events()
    for file in list(site.extract.iterdir()):
        pq.write_table(pyarrow.csv.read_csv(file), file.with_suffix(".parquet"))
        file.unlink()
    assert site.events() == from_csv


def test_an_extract_larger_than_the_memory_limit(site):
    people, each = 2_000, 1_000
    site.set(engine={"memory": "300MB"}).omop(
        person=[{"person": n, "sex": "F", "born": 1950} for n in range(people)]
    )
    n = pa.array(range(people * each)).to_numpy()
    notes = {"person_id": n % people, "note_date": pa.array((10_000 + n % 997).astype("i4"), pa.date32()),
             "note_text": pa.compute.utf8_lpad(pa.array(n).cast(pa.string()), 200, "x")}  # fmt: skip
    pq.write_table(pa.table(notes), site.extract / "note.parquet", row_group_size=20_000)
    assert site.counts("events", "rows", "source_table")["note"] == people * each


def test_local_concepts_keep_their_code_and_units_are_left_as_they_are(site):
    site.omop(
        measurement="""
            person | date       | source_value | value | unit   | unit_concept_id
            1      | 2005-01-01 | GLU-7        | 5.5   | mmol/L | 0
            1      | 2005-01-02 | GLU-7        | 99    | mgdl   | 8840
            1      | 2005-01-03 | GLU-7        | 1     |        | 12345
        """,
        concept="concept_id | vocabulary_id | concept_code \n 8840 | UCUM | mg/dL",
    )
    assert clinical(site, "code", "numeric_value", "unit")[1:] == [
        ("LOCAL/GLU-7", 5.5, "mmol/L"),
        ("LOCAL/GLU-7", 99, "mg/dL"),
        ("LOCAL/GLU-7", 1, "OMOP/12345"),
    ]


@pytest.mark.parametrize("column", ["discharge_to_concept_id", "discharged_to_concept_id", "other"])
def test_visits_of_either_cdm_version(site, column):
    site.omop(
        visit=f"person | visit | date | end | {column} \n 2 | 7 | 2005-01-01 | 2005-01-04 | 0"
    )
    assert ("visit", datetime(2005, 1, 4)) in clinical(site, "kind", "end_time")


def test_the_date_wins_and_offsets_do_not_move_the_clock(site):
    site.omop(
        condition="""
            person | date       | datetime                  | code
            1      | 2018-08-03 | 2018-08-03 22:20:52+00:00 | ICD10/A00
            1      | 2018-08-04 | 2018-08-04T23:30:00-05:00 | ICD10/A01
            1      | 2018-08-05 | 1900-01-01 00:00:00       | ICD10/A02
            1      |            | 2018-08-06 08:00:00       | ICD10/A03
            1      | 2018-08-07 |                           | ICD10/A04
            1      | 2018-08-08 | noon                      | ICD10/A05
        """
    )
    assert [str(time) for (time,) in clinical(site, "time")] == [
        "2018-08-03 22:20:52", "2018-08-04 23:30:00", "2018-08-05 00:00:00",
        "2018-08-06 08:00:00", "2018-08-07 00:00:00", "2018-08-08 00:00:00",
    ]  # fmt: skip
    assert site.counts("events", "rows", "changed")["condition_start_datetime unreadable"] == 1


def test_whole_numbers_may_end_in_point_zero(site):
    site.omop(
        condition="person | date | source_concept \n 1.0 | 2001-01-01 | 444239.0",
        concept="concept_id | vocabulary_id | concept_code \n 444239 | ICD10 | I21.0",
    )
    assert site.tokens() == ["1 2001-01-01 I21"]


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ("1 | 2001-01-01 | 444239.5", "condition_source_concept_id"),
        ("1 | 31st of never | 0", "condition_start_date"),
        ("1 | 01/02/2001 | 0", "condition_start_date"),
        ("1 | 17-NOV-85 | 0", "condition_start_date"),
        ("1 |  | 0", "condition_start_date"),
        ("3.5E+18 | 2001-01-01 | 0", "person_id"),
    ],
)
def test_an_unreadable_value_stops_the_build_by_table_column_and_count(site, row, column):
    site.omop(condition=f"person | date | source_concept \n 1 | 2001-01-01 | 0 \n {row}")
    with pytest.raises(InputError, match=rf"1 of 2 .*condition_occurrence\.{column}"):
        site.build()


def test_unreadable_rows_that_a_site_tolerates_are_counted_and_never_static(site):
    site.set(gates={"max_unreadable": 0.5})
    site.omop(
        condition="person | date | code \n 1 | 2001-01-01 | ICD10/A00 \n 1 | soon | ICD10/B00"
    )
    assert clinical(site, "code") == [("ICD10/A00",)]
    assert site.counts("events", "rows", "dropped") == {None: 1, "unreadable": 1}


@pytest.mark.parametrize("table", ["person", "condition_occurrence", "concept"])
def test_a_missing_table_is_named(site, table):
    (site.omop().extract / f"{table}.csv").unlink()
    with pytest.raises(ExtractError, match=f"no table {table}"):
        site.build()


def test_a_missing_column_is_named(site):
    write_csv(site.omop().extract / "death.csv", "person_id | died \n 1 | 2010-01-01")
    with pytest.raises(ExtractError, match="death lacks the column death_date"):
        site.build()


def test_ids_stay_distinct_and_exact(site):
    ids = ["7", "007", "-9223372036854775807", "9007199254740993", "A-1"]
    site.omop(
        person=[{"person": person, "sex": "F", "born": 1950} for person in ids],
        condition=[
            {"person": p, "date": f"200{i}-01-01", "code": "ICD10/A00"} for i, p in enumerate(ids)
        ],
    )
    assert site.tokens() == sorted(f"{p} 200{i}-01-01 A00" for i, p in enumerate(ids))
    subject = {row["person"]: row["subject_id"] for row in site.table("subjects")}
    assert (subject["7"], subject["9007199254740993"]) == (7, 9007199254740993)


def test_int32_and_int64_ids_join(site):
    site.omop()
    for name, width in [("person", pa.int32()), ("condition_occurrence", pa.int64())]:
        file = site.extract / f"{name}.csv"
        options = pyarrow.csv.ConvertOptions(column_types={"person_id": width})
        pq.write_table(
            pyarrow.csv.read_csv(file, convert_options=options), file.with_suffix(".parquet")
        )
        file.unlink()
    assert site.tokens() == ["1 2001-01-01 A00"]


def test_births_come_from_the_person_table_whatever_else_is_coded_as_birth(site):
    site.omop(
        person="""
            person | sex | born
            1      | F   | 1950
            2      | M   | 1950
            3      | M   | 1950-03
            4      | ?   | 1950-03-09
            5      | F   |
            6      | F   | 1950-02-30
        """,
        condition="person | date | code \n 2 | 1950-02-02 | ICD10/P07",
        observation="person | date | code \n 3 | 1950-03-20 | SNOMED/3950001",
    )
    assert {row["person"]: (row["sex"], row["birth_date"]) for row in site.table("subjects")} == {
        "1": ("female", date(1950, 6, 15)),
        "2": ("male", date(1950, 2, 2)),
        "3": ("male", date(1950, 3, 1)),
        "4": ("unknown", date(1950, 3, 9)),
    }
    dropped = site.counts("events", "people", "dropped", "people")
    assert dropped == {None: 4, "no year of birth": 1, "impossible date of birth": 1}


def test_one_death_comes_after_the_rest_of_its_day(site):
    site.omop(
        condition="person | date | datetime | code \n 1 | 2010-05-05 | 2010-05-05 18:00:00 | ICD10/I46",
        visit="""
            person | visit | date       | end        | source_value
            1      | 1     | 2010-05-01 | 2010-05-05 | DISCHARGE//DIED
        """,
        death="""
            person | date
            1      | 2010-05-04
            1      | 2010-05-05
            1      | 2010-05-05
        """,
    )
    assert [code for (code,) in clinical(site, "code")] == [
        "LOCAL/DISCHARGE//DIED",
        "ICD10/I46",
        "MEDS_DEATH",
    ]
    assert site.tokens() == ["1 2010-05-05 I46", "1 2010-05-05 death"]


def test_every_row_is_kept_or_dropped_for_a_reason(site):
    site.omop(
        condition="""
            person | date       | code
            1      | 1949-12-31 | ICD10/A00
            1      | 2000-01-01 | ICD10/A01
            1      | 2010-03-02 | ICD10/A02
            1      | 2010-03-03 | ICD10/A03
            2      | 9999-12-31 | ICD10/A04
            9      | 2000-01-01 | ICD10/A05
        """,
        death="person | date \n 1 | 2010-01-01",
    )
    assert site.counts("events", "rows", "dropped") == {
        None: 3, "before birth": 1, "over 60 days after death": 1, "impossible date": 1,
        "person is not listed": 1,
    }  # fmt: skip
    assert site.counts("tokens", "diagnoses", "dropped") == {None: 1, "after the day of death": 1}


def test_billing_codes_are_dated_at_the_end_of_their_visit(site):
    site.omop(
        visit="""
            person | visit | date       | end
            1      | 5     | 2010-01-01 | 2010-01-09
            2      | 5     | 2010-01-01 | 2010-03-03
        """,
        condition="""
            person | visit | date       | end        | type  | code
            1      | 5     | 2010-01-01 |            | 32821 | ICD10/A00
            1      | 5     | 2010-01-02 |            | 32817 | ICD10/A01
            1      | 5     | 2010-02-01 |            | 32821 | ICD10/A02
            1      | 6     | 2011-01-01 | 2011-01-04 | 32855 | ICD10/A03
        """,
    )
    assert site.tokens() == lines("""
        1 2010-01-09 A00
        1 2010-01-02 A01
        1 2010-02-01 A02
        1 2011-01-04 A03
    """)
    assert "1 2010-01-01 A00" in site.set(codes={"billing_types": []}).tokens()


def test_an_athena_download_as_a_separate_vocabulary(site):
    site.set(vocabulary="athena").omop(
        condition="person | date | source_concept \n 1 | 2001-01-01 | 12"
    )
    (site.folder / "athena").mkdir()
    (site.folder / "athena/CONCEPT.csv").write_text(
        "concept_id\tconcept_name\tvocabulary_id\tconcept_code\tvalid_start_date\n"
        '11\t"Open quote\tSNOMED\t1\t19700101\n12\tInfarct\tICD10\tI21\t19700101\n'
    )
    assert site.tokens() == ["1 2001-01-01 I21"]


def test_a_visits_end_neither_outlasts_death_nor_counts_when_it_is_a_filler(site):
    site.omop(
        visit="""
            person | visit | date       | end
            1      | 1     | 2010-03-01 | 2010-03-06
            2      | 2     | 2010-03-01 | 2099-12-31
        """,
        condition="""
            person | visit | date       | type  | code
            1      | 1     | 2010-03-01 | 32821 | ICD10/I21
            2      | 2     | 2010-03-01 | 32821 | ICD10/I21
        """,
        death="person | date \n 1 | 2010-03-05",
    )
    assert site.tokens() == ["1 2010-03-05 I21", "1 2010-03-05 death", "2 2010-03-01 I21"]


def test_a_value_that_is_no_number_is_kept_as_text_and_counted(site):
    site.omop(
        measurement=[
            {"person": 2, "date": f"200{n}-01-01", "value": v}
            for n, v in enumerate(["<5", "1,234", "28,4", "NA"])
        ]
    )
    assert clinical(site, "numeric_value", "text_value")[1:] == [
        (None, "<5"),
        (None, "1,234"),
        (pytest.approx(28.4), None),
        (None, None),
    ]
    assert site.counts("events", "rows", "changed")["value_as_number unreadable"] == 2


def test_long_codes_that_differ_in_few_places_stay_apart(site):
    codes = [
        f"DXCODE-{letter}-00000-{digit}" for letter in "ABCDEFGHIJKLMNO" for digit in range(10)
    ]
    site.omop(condition=[{"person": 1, "date": "2001-01-01", "source_value": c} for c in codes])
    found = [row for row in site.events() if row["kind"] == "diagnosis"]
    assert sorted((row["code"], row["source_value"]) for row in found) == [
        (f"LOCAL/{code}", code) for code in codes
    ]


def test_a_filler_visit_end_hides_no_real_end(site):
    site.omop(
        condition="""
            person | date       | end        | code      | type  | visit
            1      | 2015-02-02 | 2015-02-20 | ICD10/A00 | 32821 | 1
            2      | 2015-02-02 |            | ICD10/A01 | 32821 | 2
        """,
        visit="""
            person | date       | end        | visit
            1      | 2015-02-02 | 9999-12-31 | 1
            2      | 2015-02-02 | 9999-12-31 | 2
            2      | 2015-02-02 | 2015-02-21 | 2
        """,
    )
    assert site.tokens() == ["1 2015-02-20 A00", "2 2015-02-21 A01"]


def test_a_twelve_hour_clock_after_an_iso_day(site):
    times = ["2015-01-01 10:00 PM", "2015-01-01 12:30:00 AM", "2015-01-01T10:30+01:00"]
    site.omop(condition=[{"person": 1, "date": "2015-01-01", "datetime": t} for t in times])
    found = [str(row["time"].time()) for row in site.events() if row["kind"] == "diagnosis"]
    assert found == ["00:30:00", "10:30:00", "22:00:00"]


def test_a_concept_that_is_listed_twice_doubles_no_event(site):
    site.omop(
        condition="person | date | concept \n 1 | 2001-01-01 | 7",
        concept="concept_id | vocabulary_id | concept_code \n 7 | ICD10 | I22 \n 7 | ICD10 | I21",
    )
    assert [e["code"] for e in site.events() if e["kind"] == "diagnosis"] == ["ICD10/I21"]
