"""The demo's bundle, and what can be done with it."""

import csv
import json
import re
import shutil
from datetime import date

import pyarrow.parquet as pq
import pytest

import castalia
from castalia import InputError
from model.bundle import Bundle
from tests import oracle
from tests.drawn import Site

COHORT = {"data_end": date(2022, 12, 31), "cutoff": date(2020, 12, 31)}
FOLLOWED = [{"person": n, "date": "2000-01-01", "end": "2022-12-31"} for n in range(1, 5)]


def metrics(folder):
    with (folder / "metrics.csv").open() as file:
        return {row["token"]: row for row in csv.DictReader(file)}


def predict(bundle, site, at="2020-12-31", **options):
    result = castalia.predict(
        bundle, site.file, site.folder / "r.parquet", at=at, workspace=site.workspace, **options
    )
    return {
        (row["source_id"], row["token"]): row["risk"]
        for row in pq.read_table(result.file).to_pylist()
    }


def test_the_demo_beats_age_and_sex_on_another_system(demo):
    reports = sorted(demo.glob("validation-*"))
    assert reports
    for folder in reports:
        summary = json.loads((folder / "summary.json").read_text())
        assert summary["kind"] == "external"
        assert summary["mean_lead"]["low"] > 0
        assert 0.8 < summary["predicted_over_observed"]["value"] < 1.25
        assert str(folder / "report.html") in (demo.parent / "output.txt").read_text()
        assert not re.search(
            r"""(src|href)=["']?(https?:)?//""", (folder / "report.html").read_text()
        )


@pytest.mark.parametrize(
    "settings",
    [{"name": "simulated-north"}, {"name": "renamed", "cohort": {"salt": "another"}}],
    ids=["home", "disguised"],
)
def test_at_home_only_people_held_out_from_the_bundle_are_scored(demo, site, settings):
    shutil.copytree(demo / "sites/north", site.extract)
    before = {file: file.read_bytes() for file in (demo / "bundle").iterdir()}
    summary = castalia.validate(
        demo / "bundle", site.set(**settings).file, site.folder / "v", workspace=site.workspace
    ).summary
    held_out = [
        row for row in site.table("landmarks")
        if not row["unscored"] and oracle.split(oracle.Person(row["person"], "", None)) == "longitudinal"
    ]  # fmt: skip
    assert summary["kind"] == "internal"
    assert summary["people_scored"] == pytest.approx(len(held_out), abs=10)  # rounded; ages
    assert before == {file: file.read_bytes() for file in (demo / "bundle").iterdir()}


def test_predictions_use_only_the_past_and_skip_what_is_already_had(demo, site):
    people = "person | sex | born \n 1 | F | 1950 \n 2 | M | 1950 \n 3 | M | 1950 \n 4 | F | 1890"
    past = [{"person": 1, "date": "2020-12-31", "code": "ICD10/E14"}]
    future = [{"person": 2, "date": "2021-01-01", "code": "ICD10/I21"}]
    deaths = [{"person": 3, "date": "2020-12-31"}]
    site.set(cohort=COHORT).omop(person=people, condition=past, period=FOLLOWED, death=deaths)
    risks = predict(demo / "bundle", site)
    site.omop(
        person=people,
        condition=past + future,
        period=FOLLOWED,
        death=[*deaths, {"person": 2, "date": "2021-02-02"}],
    )
    assert predict(demo / "bundle", site) == risks
    assert {person for person, _ in risks} == {"1", "2"}
    assert ("1", "E11") not in risks  # E14 reads as E11
    assert risks["1", "C61"] == 0 < risks["2", "C61"] < 1
    longer = predict(demo / "bundle", site, horizon="5y")
    assert all(longer[key] >= risk for key, risk in risks.items())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"horizon": "11y"}, "1 to 3,653 days"), ({"horizon": "soon"}, "not a duration"),
     ({"at": "2023-01-01"}, "end on 2022-12-31"), ({"at": "1990-01-01"}, "Nobody"),
     ({"at": "1/2/20"}, "not a date")],
)  # fmt: skip
def test_what_cannot_be_predicted_is_refused(demo, site, options, message):
    with pytest.raises(InputError, match=message):
        predict(demo / "bundle", site.set(cohort=COHORT).omop(period=FOLLOWED), **options)


def test_another_site_is_tokenised_by_the_bundles_rules(demo, site):
    bmi = "person | date | concept | value \n 1 | 2015-01-01 | 3038553 | 35"
    site.set(cohort=COHORT).omop(period=FOLLOWED, measurement=bmi)
    usual = predict(demo / "bundle", site)
    assert predict(demo / "bundle", site.set(tokens={"bmi_cuts": [40, 50]})) == usual


def test_a_small_site_gets_no_figure_and_no_small_count(demo, site):
    people = [{"person": n, "sex": "F", "born": 1950} for n in range(1, 41)]
    site.set(cohort=COHORT).omop(
        person=people,
        period=[FOLLOWED[0] | {"person": n} for n in range(1, 39)],
        condition=[
            {"person": n, "date": "2022-06-01", "code": f"ICD10/{c}"}
            for n in (1, 2, 3)
            for c in ("I21", "A00")
        ],
    )
    result = castalia.validate(
        demo / "bundle", site.file, site.folder / "v", workspace=site.workspace
    )
    assert "too few cases" in result.summary["verdict"]
    assert (result.summary["people_scored"], result.summary["known_token_share"]) == (40, 0.5)
    rows = metrics(site.folder / "v")
    assert [rows["I21"][column] for column in ("status", "cases", "observed", "auc")] == [
        "too few cases",
        "",
        "",
        "",
    ]
    assert rows["E11"]["status"] == "not recorded"


def test_a_site_with_nobody_to_score_says_so(demo, site):
    site.set(cohort=COHORT).omop()
    summary = castalia.validate(
        demo / "bundle", site.file, site.folder / "v", workspace=site.workspace
    ).summary
    assert (summary["people_scored"], summary["mean_auc"]) == (0, None)


def test_incomplete_deaths_get_no_calibration_verdict(demo, tmp_path):
    site = Site(tmp_path).set(
        path=demo / "sites/north", cohort={"deaths_complete": False, "min_cases": 5}
    )
    castalia.validate(demo / "bundle", site.file, tmp_path / "v", workspace=site.workspace)
    death = metrics(tmp_path / "v")["death"]
    assert (bool(death["auc"]), death["calibration"], death["predicted_over_observed"]) == (
        True,
        "",
        "",
    )


def test_a_bundle_is_safetensors_json_and_its_card(demo):
    assert {file.suffix for file in (demo / "bundle").iterdir()} == {".safetensors", ".json", ".md"}
    assert min(o.cases for o in Bundle.load(demo / "bundle").vocabulary.outcomes) >= 25


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [("weights.safetensors", "", "damaged"), ("vocabulary.json", "{}", "damaged"),
     ("bundle.json", "{", "damaged"),
     ("bundle.json", '{"format": 99}', "format 99")],
)  # fmt: skip
def test_a_damaged_or_newer_bundle_is_refused(demo, site, file, content, message):
    bundle = shutil.copytree(demo / "bundle", site.folder / "bundle")
    (bundle / file).write_text(content)
    with pytest.raises(InputError, match=message):
        predict(bundle, site.omop())
