"""Events to tokens."""

from datetime import date

import pytest

from etl.errors import ExtractError
from tests.drawn import lines, write_csv


def categories(site):
    return [token.split()[-1] for token in site.tokens()]


def on_days(*rows):
    """Person 1's rows, a day apart."""
    return [{"person": 1, "date": f"2001-01-{day:02}"} | row for day, row in enumerate(rows, 1)]


def test_only_the_first_occurrence_in_any_table_counts(site):
    site.omop(
        condition="""
            person | date       | code
            1      | 2003-01-01 | ICD10CM/E11.9
            1      | 2003-01-01 | ICD10CM/E11.9
            1      | 2004-01-01 | ICD10/E11.2
            2      | 2005-01-01 | ICD10GM/E11.90
        """,
        observation="person | date | code \n 1 | 2002-01-01 | ICD9CM/250.00",
        procedure="person | date | code \n 2 | 2006-01-01 | KCD7/K80.2",
        measurement="person | date | code \n 2 | 2007-01-01 | CIM10/D50",
    )
    assert site.tokens() == lines("""
        1 2002-01-01 E11
        2 2005-01-01 E11
        2 2006-01-01 K80
        2 2007-01-01 D50
    """)


def test_what_only_looks_like_a_diagnosis_gives_no_token(site):
    site.set(codes={"source_values": "mixed"}).omop(
        condition=on_days(
            {"code": "ICD10/I21"},
            {"code": "ICD10CN/A00-B99"},
            {"code": "Read/H33..", "source_value": "H33"},
            {"source_value": "SR (Sinus Rhythm)"},
            {"source_value": "45.13"},
        ),
        procedure=on_days(
            {"code": "ICD10PCS/B2111ZZ"}, {"code": "ICD9Proc/45.13"}, {"source_value": "C9600"}
        ),
        observation=on_days({"code": "ICD10CM/Z85.3", "concept": 1340204, "answer": 55}),
        concept="concept_id | vocabulary_id | concept_code \n 50 | ICD10 | C50.9",
        concept_relationship="concept_id_1 | concept_id_2 | relationship_id \n 50 | 55 | Maps to",
    )
    assert categories(site) == ["I21"]
    assert categories(site.set(tokens={"diseases": ["A00-Q99", "Z85"]})) == ["I21", "Z85"]


def test_each_route_is_counted_and_the_first_hit_wins(site):
    write_csv(
        site.folder / "map.csv", "code | icd10 \n 38341003 | I10 \n asthma | J45.9 \n I21 | A00"
    )
    site.set(codes={"source_values": "icd10", "map": "map.csv"}).omop(
        condition=on_days(
            {"code": "ICD10/I21", "source_value": "K80", "concept": 70},
            {"code": "ICD9CM/428.0"},
            {"source_value": " e11.9† "},
            {"concept": 70},
            {"code": "SNOMED/38341003"},
            {"source_value": "asthma"},
            {"concept": 71},
            {"concept": 72},
            {"code": "ICD9CM/715.90"},
        ),
        concept="""
            concept_id | vocabulary_id | concept_code
            50         | ICD10         | C50.1
            51         | ICD10CM       | C50.9
            52         | ICD10         | C61
        """,
        concept_relationship="""
            concept_id_1 | concept_id_2 | relationship_id | invalid_reason
            50           | 70           | Maps to         |
            51           | 70           | Maps to         |
            50           | 71           | Maps to         |
            52           | 71           | Maps to         |
            52           | 72           | Maps to         | D
        """,
    )
    assert categories(site) == ["I21", "I50", "E11", "C50", "I10", "J45"]
    assert site.counts("tokens", "diagnoses", "route") == {
        "ICD-10 code": 1,
        "ICD-9-CM code, through the GEM": 1,
        "source value, as ICD-10": 1,
        "standard concept, through 'Maps to' in reverse": 1,
        "the site's own map": 2,
        "no route to ICD-10": 2,
        "ICD-9-CM code spans several categories": 1,
    }


def test_a_code_system_is_never_guessed(site):
    site.omop(
        condition=on_days(
            {"code": "ICD10/A00"}, {"source_value": "I21.0"}, {"source_value": "4280"}
        )
    )
    assert categories(site) == ["A00"]
    assert categories(site.set(codes={"source_values": "icd9cm"})) == ["A00", "I50"]


def test_mixed_codes_go_by_shape_then_by_their_visit(site):
    site.set(codes={"source_values": "mixed"}).omop(
        person=[{"person": n, "sex": "F", "born": 1950} for n in range(1, 7)],
        condition="""
            person | visit | date       | source_value
            1      | 1     | 2001-01-01 | E8700
            1      | 1     | 2001-01-01 | 4280
            2      | 1     | 2001-01-01 | E8770
            2      | 1     | 2001-01-01 | I10
            3      | 3     | 2001-01-01 | E8339
            4      | 4     | 2001-01-01 | E8339
            4      | 4     | 2001-01-01 | I10
            4      | 4     | 2001-01-01 | 4280
            5      |       | 2001-01-01 | E83.39
            5      |       | 2001-01-01 | E119
            5      | NA    | 2001-01-01 | E8700
            5      | NA    | 2001-01-01 | E119
            6      | 6     | 2001-01-01 | E8339
            6      | 6     | 2001-01-09 | I10
        """,
    )
    assert site.tokens() == lines("""
        1 2001-01-01 I50
        2 2001-01-01 E87
        2 2001-01-01 I10
        4 2001-01-01 I10
        4 2001-01-01 I50
        5 2001-01-01 E11
        5 2001-01-01 E83
        6 2001-01-09 I10
    """)
    assert site.counts("tokens", "diagnoses", "route")["could be ICD-9-CM or ICD-10"] == 4


def test_categories_that_who_lacks_keep_their_own_token(site):
    site.omop(
        condition=on_days(
            *({"code": f"ICD10CM/{c}"} for c in ["C7A.00", "E08.9", "QA0.1", "R73.03"])
        )
    )
    assert categories(site) == ["C7A", "E08", "QA0"]


def test_rows_are_left_out_by_type_or_status(site):
    site.set(codes={"exclude_types": [32817], "exclude_statuses": [32899]}).omop(
        condition="""
            person | date       | code      | type  | status
            1      | 2001-01-01 | ICD10/A00 | 32817 |
            1      | 2001-01-02 | ICD10/A01 | 32840 | 32899
            1      | 2001-01-03 | ICD10/A02 |       |
        """,
        measurement="person | date | concept | type | value \n 1 | 2001-01-04 | 3038553 | 32817 | 20",
    )
    assert categories(site) == ["A02", "bmi_low"]


@pytest.mark.parametrize(
    ("row", "message"), [("x | I21", "more than one category"), ("y | CAD", "not an ICD-10 code")]
)
def test_a_faulty_map_is_refused(site, row, message):
    write_csv(site.folder / "map.csv", f"code | icd10 \n x | I10 \n {row}")
    with pytest.raises(ExtractError, match=message):
        site.set(codes={"map": "map.csv"}).omop().build()


def test_lifestyle_tokens_mark_each_change_of_level(site):
    site.omop(
        measurement="""
            person | date       | concept | value | unit
            1      | 2002-01-01 | 3038553 | 22    |
            1      | 2003-01-01 | 3038553 | 21    |
            1      | 2004-01-01 | 3038553 | 28    |
            1      | 2005-01-01 | 3038553 | 280   |
            1      | 2006-01-01 | 3038553 | 20    |
            2      | 2002-01-01 | 3025315 | 100   | kg
            2      | 2003-01-01 | 3036277 | 180   | cm
            2      | 2004-01-01 | 3025315 | 220   | lb
            2      | 2005-01-01 | 3025315 | 60    |
            2      | 2006-01-01 | 40762636| 15    |
        """,
        observation="""
            person | date       | concept  | answer   | value
            1      | 2002-01-01 | 43054909 | 45881517 |
            1      | 2003-01-01 | 43054909 | 45883458 |
            1      | 2004-01-01 | 43054909 | 1        |
            2      | 2002-01-01 | 46235357 |          | 8
        """,
    )
    assert site.tokens() == lines("""
        1 2001-01-01 A00
        1 2002-01-01 bmi_low
        1 2004-01-01 bmi_mid
        1 2006-01-01 bmi_low
        1 2002-01-01 smoking_high
        1 2003-01-01 smoking_low
        2 2002-01-01 alcohol_high
        2 2004-01-01 bmi_high
    """)


def test_children_get_no_bmi_and_their_height_is_not_carried_forward(site):
    site.omop(
        measurement="""
            person | date       | concept | value | unit
            1      | 1956-01-01 | 3036277 | 115   | cm
            1      | 1956-01-01 | 3038553 | 15    |
            1      | 1985-01-01 | 3025315 | 65    | kg
        """
    )
    assert categories(site) == ["A00"]


def test_declared_codes_with_a_dot_are_found_among_observations(site):
    site.set(codes={"source_values": "icd10"})
    site.omop(observation=on_days({"source_value": "G0008"}, {"source_value": "F17.2"}))
    assert categories(site) == ["A00", "F17"]


def test_a_letter_does_not_put_a_category_in_one_sex(site):
    site.set(gates={}).omop(condition="person | date | code \n 2 | 2001-01-01 | ICD10CM/D3A.00")
    assert categories(site) == ["D3A"]


def test_all_occurrences_are_history_but_only_the_first_is_an_outcome(site):
    days = ["2005-01-01", "2005-01-01", "2006-01-01", "2006-01-01", "2012-06-01", "2012-07-01"]
    rows = [(day, "I21.0") for day in days] + [(day, "E11") for day in days[-2:]]
    site.set(
        tokens={"occurrences": "all"},
        cohort={"cutoff": date(2010, 12, 31), "data_end": date(2013, 12, 31), "min_cases": 5},
    ).omop(
        condition=[{"person": 1, "date": day, "code": f"ICD10/{code}"} for day, code in rows],
        period=[{"person": 1, "date": "2000-01-01", "end": "2013-12-31"}],
    )
    histories = [
        token for split in ("train", "validation", "longitudinal") for token in site.tokens(split)
    ]
    assert histories == ["1 2005-01-01 I21", "1 2006-01-01 I21"]
    assert site.tokens("outcomes") == ["1 2012-06-01 E11"]
    assert site.counts("splits", "train_cases", "token", "cases") == {"I21": 1}
