"""What must hold of any extract."""

import copy
import random
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.vocabulary import site_vocabulary
from tests import oracle
from tests.drawn import Site
from tests.oracle import CUTOFF, DATA_END, DAY, as_tables, random_people

SEEDS = st.integers(0, 2**32)
INPUTS = ["measurements", "drugs", "procedures", "vectors"]
VECTORS = {"scan": {"table": "scans", "id": "person", "date": "date", "vector": "e"}}
CUTOFFS = [
    CUTOFF,
    {"age": 60},
    {"after": "entry", "by": "18m"},
    {"after": ["I21", "E10-E14"], "by": "30d"},
]
RULES = st.fixed_dictionaries(
    {
        "gap": st.sampled_from(["1y", "0d", "6m"]),
        "window": st.sampled_from(["1y", "180d"]),
        "washout": st.sampled_from(["1y", "0d", "90d"]),
    }
)


def built(folders, tables, inputs=(), **cohort):
    site = Site(folders.mktemp("site")).set(cohort={"data_end": DATA_END, **cohort})
    return site.set(tokens={"inputs": inputs}, vectors=VECTORS if inputs else {}).omop(**tables)


def with_inputs(tables):
    """A lab, a drug, a procedure and a vector on the day of each diagnosis, each by a rule of its own."""
    rows = [{"person": row["person"], "date": row["date"]} for row in tables["condition"]]
    labs = [
        row | {"code": "LOINC/4548-4", "value": 40 + row["date"].year % 30, "unit": "mmol/mol"}
        for row in rows
    ]
    return tables | {
        "measurement": tables["measurement"] + labs,
        "drug": [row | {"code": f"ATC/A{row['date'].year}"} for row in rows],
        "procedure": [row | {"code": f"CPT4/{row['date'].month}"} for row in rows],
        "scans": [row | {"e": f"{row['date'].year / 7} -1e-{row['date'].day}"} for row in rows],
    }


def as_set(site, name):
    columns = (
        ["person", "from_age", "to_age"]
        if name == "exposure"
        else ["person", "day", "age_days", "token"]
    )
    rows = [
        tuple(row[column] for column in (*columns, "value", "vector") if column in row)
        for row in site.table(name)
    ]
    assert len(single := [row for row in rows if "scan:vector" not in row]) == len(set(single))
    return set(rows)


@pytest.mark.parametrize("cutoff", CUTOFFS, ids=str)
@pytest.mark.parametrize("follow_up", ["periods", "contacts"])
@settings(max_examples=2)
@given(seed=SEEDS, rules=RULES)
def test_tokens_and_splits_equal_the_oracle(tmp_path_factory, cutoff, follow_up, seed, rules):
    people, cohort = random_people(seed), rules | {"cutoff": cutoff, "follow_up": follow_up}
    site = built(tmp_path_factory, as_tables(people), **cohort)
    assert as_set(site, "tokens") == {
        (p.id, d, (d - p.born).days, t) for p in people for d, t in oracle.tokens(p)
    }
    for name, expected in oracle.tables(people, cohort).items():
        assert as_set(site, name) == expected, name


def with_another_future(people, seed):
    """The same past, with other diagnoses, readings, deaths, ends of follow-up and newcomers."""
    rng, changed = random.Random(seed), copy.deepcopy(people)

    def later():
        return CUTOFF + rng.choice([1, rng.randint(1, 1500)]) * DAY

    for p in changed:
        p.diagnoses = [row for row in p.diagnoses if row[0] <= CUTOFF]
        p.diagnoses += [(later(), rng.choice(list(oracle.CODES))) for _ in range(rng.randrange(4))]
        p.bmis = [row for row in p.bmis if row[0] <= CUTOFF] + [(later(), 40)]
        p.periods = [(a, b if b <= CUTOFF else later()) for a, b in p.periods if a <= CUTOFF]
        p.periods += [sorted([later(), later()])]
        if not p.died or p.died > CUTOFF:
            p.died = max(later(), p.born) if rng.random() < 0.3 else None
    newcomer = oracle.Person("new", "F", date(1950, 1, 1), None, [(later(), date(2020, 1, 1))])
    newcomer.diagnoses = [(later(), "ICD10/J45.9")]
    return [*changed, newcomer]


@pytest.mark.parametrize("follow_up", ["periods", "contacts"])
@pytest.mark.parametrize("inputs", [[], INPUTS], ids=["diagnoses", "all inputs"])
@settings(max_examples=2)
@given(seed=SEEDS)
def test_nothing_after_the_cutoff_shapes_a_model_input(tmp_path_factory, follow_up, inputs, seed):
    people = random_people(seed)
    first, second = (
        built(
            tmp_path_factory,
            with_inputs(as_tables(version)),
            inputs,
            cutoff=CUTOFF,
            follow_up=follow_up,
            min_cases=5,
        )
        for version in (people, with_another_future(people, seed))
    )
    for name in ("train", "validation", "longitudinal", "exposure"):
        assert as_set(first, name) == as_set(second, name) != set(), name
    assert site_vocabulary(first.build()) == site_vocabulary(second.build())
    assert len(site_vocabulary(first.build()).kinds) == len(inputs)
    assert as_set(first, "outcomes") != as_set(second, "outcomes")


@settings(max_examples=4)
@given(seed=SEEDS)
def test_shuffling_rows_or_adding_people_moves_nobody(tmp_path_factory, seed):
    people = random_people(seed)
    grown = as_tables(people + random_people(seed + 1, first_id=1000))
    for table in grown.values():
        random.Random(seed).shuffle(table)
    before, after = (
        built(tmp_path_factory, tables, cutoff=CUTOFF) for tables in (as_tables(people), grown)
    )
    known = {p.id for p in people}
    for name in ("train", "validation", "longitudinal"):
        assert (
            as_set(before, name) == {row for row in as_set(after, name) if row[0] in known} != set()
        )
