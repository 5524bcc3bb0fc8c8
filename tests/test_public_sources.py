"""The other public sets, against the facts that were counted in them with plain SQL."""

from collections import Counter

import pytest

import castalia
from castalia import GateFailed
from tests.drawn import Site

EVERY_CHAPTER = {"diseases": ["A00-Z99"]}


def diagnoses(site):
    return [event for event in site.events() if event["kind"] == "diagnosis"]


def diseases(site):
    return [row for row in site.table("tokens") if len(row["token"]) == 3]


def of(site, person):
    return [token.split(" ", 1)[1] for token in site.tokens() if token.startswith(f"{person} ")]


def test_i2b2(shared, site):
    site.example("i2b2-demo").build()
    assert "2003-01-16 I95" in of(site, 1000000001)
    assert [t for t in site.tokens() if "death" in t] == [
        "1000000071 2010-06-09 death",
        "1000000101 2010-05-10 death",
    ]
    assert Counter(row["sex"] for row in site.table("subjects")) == {"female": 52, "male": 82}
    # The facts were counted by start date; by default a stay's codes are dated at its end.
    site.set(codes=site.settings["codes"] | {"dating": "start"})
    found = [(e["subject_id"], e["code"], e["time"].date()) for e in diagnoses(site)]
    assert (len(found), len(set(found)), len({row[:2] for row in found})) == (13_517, 12_931, 6060)
    assert sum(event["code"].startswith("ICD9Proc/") for event in site.events()) == 462
    lifestyle = site.build()["tokens"].summary.counts["lifestyle"]
    assert [row["rows"] for row in lifestyle if row["item"] == "bmi"] == [3852]


def test_danish(shared, site):
    site.example("danish-osdc").build()
    assert (len(diseases(site)), len({row["person"] for row in diseases(site)})) == (597, 517)
    everything = diseases(site.set(tokens=EVERY_CHAPTER))
    assert (len(everything), sum(row["age_days"] for row in everything)) == (795, 14_162_811)
    assert of(site, "089178536752") == ["1978-02-17 A17", "1978-02-17 L25"]
    assert of(site, "427712515307") == ["1986-04-14 D38", "1986-04-14 D67"]
    assert of(site, "036487394127") == of(site, "489714666740") == []
    assert (
        site.counts("tokens", "diagnoses", "route")["ICD-8 code with no target on its date"]
        == 457 + 20
    )


def test_mimic_as_tables_and_as_meds(shared, site, tmp_path):
    tables, meds = site.example("mimic-iv-tables"), Site(tmp_path / "meds").example("mimic-iv-meds")
    tables.build(), meds.build()
    assert Counter(event["code"].split("/")[0] for event in diagnoses(tables)) == {
        "ICD9CM": 2193,
        "ICD10": 2313,
    }
    assert (
        len(
            {
                (e["subject_id"], e["code"][:9])
                for e in diagnoses(tables)
                if e["code"].startswith("ICD10")
            }
        )
        == 1252
    )
    assert sum("death" in token for token in tables.tokens()) == 31
    assert len(diagnoses(meds)) == 541
    found = [
        {(r["person"], r["day"], r["age_days"], r["token"]) for r in s.table("tokens")}
        for s in (meds, tables)
    ]
    shared_people = {row[0] for row in found[0]}
    assert len(shared_people) == 20
    assert found[0] == {row for row in found[1] if row[0] in shared_people}
    assert [t for t in of(meds, 10026354) if "bmi" not in t] == [
        f"2119-11-06 {c}" for c in ("D64", "D69", "F10")
    ]


def test_medicare(shared, site):
    site.example("medicare-claims").build().demand("vocabulary")
    subjects, found = site.table("subjects"), diagnoses(site)
    assert (len(subjects), sum(s["sex"] == "female" for s in subjects)) == (40_000, 22_147)
    assert sum(bool(s["death_date"]) for s in subjects) == 1803
    assert (len(found), len({(e["subject_id"], e["code"]) for e in found})) == (184_859, 176_953)
    assert site.counts("events", "rows", "dropped")["skipped by bene_hi_cvrage_tot_mons"] == 6556
    # The claim starts on 2010-01-14; its codes are known when it ends.
    assert any(
        t.endswith("A41") and "2010-01-14" < t < "2010-03" for t in of(site, "012C063F786472CB")
    )


def test_delphi(shared, site):
    site.example("delphi-synthetic").build()
    tokens = Counter(row["token"] for row in site.table("tokens"))
    # One life is cut across the two files, and one other lacks its sex.
    assert [tokens[f"sex_{sex}"] for sex in ("female", "male", "unknown")] == [
        3639 + 3661,
        3503 + 3482,
        1,
    ]
    assert (tokens["death"], tokens["O01"], tokens.total()) == (1903 + 1859, 5, 2 * 181_293 + 1)


@pytest.mark.parametrize(
    ("folder", "gate"),
    [("omop/mimic_iv_demo", None), ("omop/synpuf50", None), ("omop/gibleed", "`vocabulary`"),
     ("i2b2/demo", None), ("danish/osdc", "max_implausible"), ("mimic_iv_demo/meds", None),
     ("mimic_iv_demo/hosp", None), ("delphi_synthetic", None)],
)  # fmt: skip
def test_init_alone_gives_a_build_or_a_true_reason(shared, tmp_path, folder, gate):
    proposed = castalia.init(
        tmp_path / "site.toml", shared / "data" / folder, workspace=tmp_path / "w"
    )
    if gate:
        assert gate in proposed.problems[0]
        with pytest.raises(GateFailed, match=gate):
            castalia.build(proposed.site, workspace=tmp_path / "w")
    else:
        assert not proposed.problems
        assert castalia.build(proposed.site, workspace=tmp_path / "w").tokens > 100
