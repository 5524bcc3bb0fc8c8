"""A delivery against the last good one: growth passes, and each kind of damage is named."""

import pytest

from benchmarks.deliveries import Hospital
from pipelines.refresh.drift import drift_verdict
from pipelines.refresh.ledger import Ledger
from tests.drawn import Site

DIAGNOSES, DAY = "condition_occurrence", "condition_start_date"
WITH_IDS = (
    "person", "death", "observation_period", DIAGNOSES, "visit_occurrence", "measurement", "observation",
)  # fmt: skip


def concept(vocabulary, code):
    return f"""(SELECT concept_id FROM concept
        WHERE vocabulary_id = '{vocabulary}' AND concept_code = '{code}')"""


def recoded(rows, to):
    column = "condition_source_concept_id"
    return {DIAGNOSES: f"SELECT * REPLACE (IF({rows}, {to}, {column}) AS {column}) FROM sound"}


def everywhere(query):
    return dict.fromkeys(WITH_IDS, query)


IN_ICD9 = """(SELECT max(concept_id) FROM concept WHERE vocabulary_id = 'ICD9CM'
    AND concept_id BETWEEN condition_source_concept_id AND condition_source_concept_id + 2)"""
SPOILED = {
    "people vanish": ("vanished_people", everywhere("FROM sound WHERE person_id % 20 > 0")),
    "new ids": (
        "rekeyed_people",
        everywhere("SELECT * REPLACE (person_id + 1000000 AS person_id) FROM sound"),
    ),
    "swapped ids": (
        "rekeyed_people",
        everywhere("SELECT * REPLACE (xor(person_id, 1) AS person_id) FROM sound"),
    ),
    "a table cut short": ("shrunk_tables", {"measurement": "FROM sound WHERE measurement_id % 20 > 0"}),
    "periods cut short": ("shrunk_follow_up", {"observation_period": "FROM sound WHERE person_id % 20 > 0"}),
    "a year vanishes": ("vanished_years", {DIAGNOSES: f"FROM sound WHERE year({DAY}) <> 2005"}),
    "a table stands still": (
        "stalled_tables",
        {"observation": "FROM sound WHERE observation_date <= DATE '2022-12-31'"},
    ),
    "the past is recoded": ("recoded_past", recoded(f"year({DAY}) > 2015", IN_ICD9)),
    "the new month is recoded": ("recoded_new", recoded(f"year({DAY}) = 2023", IN_ICD9)),
    "a disease is remapped": (
        "revised_incidence",
        recoded("condition_source_value = 'J45'", concept("ICD10", "J44")),
    ),
    "a disease jumps": (
        "jumped_incidence",
        recoded(f"year({DAY}) = 2023 AND person_id % 10 = 0", concept("ICD10", "I21")),
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return Hospital(tmp_path_factory.mktemp("hospital") / "world", 5000, seed=5)


@pytest.fixture(scope="module")
def first(hospital, tmp_path_factory):
    """A site that has taken the first month."""
    site = Site(tmp_path_factory.mktemp("site"))
    hospital.deliver(0, site.extract)
    take(site)
    return site


def take(site):
    build = site.build("tokens")
    Ledger(build.workspace, "test").note("taken", "", **build.delivery)


def drifted(site):
    build = site.build("tokens")
    verdict = drift_verdict(build, Ledger(build.workspace, "test"))
    return {
        finding.check: verdict.explain(finding)
        for finding in verdict.findings
        if not finding.passed
    }


@pytest.mark.parametrize("damage", SPOILED)
def test_damage_is_named(hospital, first, damage):
    check, spoil = SPOILED[damage]
    hospital.deliver(1, first.extract, spoil)
    found = drifted(first)
    assert check in found
    if damage == "a disease jumps":
        assert list(found) == [check]
        assert "(more of I21)" in found[check]
    if damage == "a table cut short":
        assert list(found) == [check]
        assert "(measurement)" in found[check]


def test_a_changed_setting_is_no_drift_and_a_raised_limit_lets_a_change_in(hospital, first):
    gates = first.settings["gates"]
    hospital.deliver(1, first.extract)
    assert not drifted(first.set(tokens={"diseases": ["I00-I99"]}))
    hospital.deliver(1, first.extract, SPOILED["a table cut short"][1])
    assert not drifted(first.set(tokens={}, gates=gates | {"max_shrinkage": 0.1}))
    assert drifted(first.set(gates=gates))


def test_growth_passes_be_it_of_months_of_a_year_or_of_people(hospital, site):
    hospital.deliver(0, site.extract, everywhere("FROM sound WHERE person_id % 3 > 0"))
    take(site)
    for month in (0, 1, 2, 3, 15, 16):
        hospital.deliver(month, site.extract)
        assert drifted(site) == {}
        take(site)


def test_a_years_growth_does_not_hide_lost_rows(hospital, first):
    hospital.deliver(12, first.extract, {DIAGNOSES: f"FROM sound WHERE {DIAGNOSES}_id % 20 > 0"})
    assert "shrunk_tables" in drifted(first)
