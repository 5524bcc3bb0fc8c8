"""Files as people save them give the clean file's result, or a message that names the cause."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from etl.errors import ExtractError
from pipelines.errors import InputError
from tests.drawn import Site

HEADER = "person_id,condition_concept_id,condition_start_date,condition_source_value"
CLEAN = f"{HEADER}\n1,0,2001-02-03,I21.0\n2,0,2002-11-25,E11.9\n"
TOKENS = ["1 2001-02-03 I21", "2 2002-11-25 E11"]


def dated(first, second):
    return CLEAN.replace("2001-02-03", first).replace("2002-11-25", second)


@pytest.fixture
def conditions(site):
    return site.set(codes={"source_values": "icd10"}).omop().extract / "condition_occurrence.csv"


SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "upper case and padding": CLEAN.upper().replace(",", " , "),
    "lower case": CLEAN.lower(),
    "title rows": "Diagnoses, 2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n1", "\n\n,,,\n1") + ",,,\n\n",
    "no last newline": CLEAN.strip(),
    "day first": dated("03/02/2001", "25/11/2002"),
    "month first": dated("2/3/2001 0:00", "11/25/2002 1:05:00 PM"),
    "dots": dated("03.02.2001", "25.11.2002"),
    "compact and named months": dated("20010203", "25NOV2002"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_however_it_was_saved(site, conditions, text):
    conditions.write_bytes(text.encode())
    assert site.tokens() == TOKENS


def test_the_site_file_settles_day_or_month_first(site, conditions):
    conditions.write_text(dated("03/02/2001", "04/05/2002"))
    assert site.set(date_order="mdy").tokens() == ["1 2001-03-02 I21", "2 2002-04-05 E11"]


def test_a_decimal_comma_goes_with_semicolons(site):
    text = "person_id;measurement_concept_id;measurement_date;value_as_number\n1;3038553;2005-01-01;28,4\n"
    (site.omop().extract / "measurement.csv").write_text(text)
    assert "1 2005-01-01 bmi_high" in site.tokens()


def test_another_encoding_is_refused_until_it_is_named(site, conditions):
    conditions.write_bytes((CLEAN + "2,0,2003-01-01,fièvre\n").encode("latin-1"))
    with pytest.raises(ExtractError, match="`encoding`"):
        site.build()
    assert site.set(encoding="latin-1").tokens() == TOKENS


def test_a_path_is_text_whatever_it_holds(tmp_path):
    site = Site(tmp_path / "o'brien [2024] 100% *").omop()
    with pytest.raises(InputError, match="The workspace cannot be"):
        site.build()
    site.workspace = tmp_path / "o'brien 100% *"
    assert site.tokens() == ["1 2001-01-01 A00"]


LONG = CLEAN + "".join(f"1,0,2003-01-01,I{n}\n" for n in range(50_000))


def parquet():
    pq.write_table(pa.table({"person_id": [1]}), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (".csv", CLEAN.encode()[:-12]),
        (".csv", b""),
        (".csv.gz", gzip.compress(CLEAN.encode())[:-12]),
        (".csv.gz", gzip.compress(LONG.encode())[:-100]),
        (".parquet", parquet()[:-12]),
    ],
    ids=["csv", "empty", "short gzip", "long gzip", "parquet"],
)
def test_a_cut_off_file_is_named(site, conditions, ending, content):
    conditions.unlink()
    conditions.with_suffix(ending).write_bytes(content)
    with pytest.raises(ExtractError, match=rf"condition_occurrence{ending}.*cut off"):
        site.build()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("condition_occurrence.parquet", "more than once"),
        ("death.xlsx", "not CSV"),
        ("death/part-0", "not CSV"),
    ],
)
def test_no_file_of_a_table_is_passed_over(site, conditions, other, message):
    (site.extract / other).parent.mkdir(exist_ok=True)
    (site.extract / other).write_bytes(b"PK")
    with pytest.raises(ExtractError, match=message):
        site.build()
