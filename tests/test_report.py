"""The validation folder: what it holds, what it hides, and its page in a browser."""

import csv
import json
import shutil
from collections import Counter
from contextlib import contextmanager
from datetime import date

import numpy as np
import polars as pl
import pytest
from meds_evaluation.evaluate import evaluate_binary_classification
from playwright.sync_api import sync_playwright

import castalia
from castalia import InputError
from etl.comorbidity import comorbidity
from etl.events import open_events
from etl.scoring import for_validation, record_sources
from model.bundle import Bundle
from tests.conftest import missing
from tests.drawn import Site, write_csv

PEOPLE, COHORT = (
    1600,
    {"data_end": date(2022, 12, 31), "cutoff": date(2020, 12, 31), "min_cases": 10},
)
ETHNICITY = "=1+1<b>"


def table(file):
    with file.open() as stream:
        return list(csv.DictReader(stream))


def drawn_site(folder, rare_cases):
    """Nobody is lost. Two in three of those with I25 get I21, and so do a few others."""
    everyone = range(1, PEOPLE + 1)
    rows = [(n, "2015-01-01", "I25") for n in everyone if n % 10 == 0]
    rows += [(n, "2022-06-01", "I21") for n in everyone if n % 30 in (0, 10) or n % 47 == 0]
    rows += [(n, "2022-03-01", "I63") for n in everyone if n % 19 == 0]
    rows += [(n, "2022-06-01", "I48") for n in range(1, rare_cases + 1)]
    columns = [
        {"ID": n, "Ethnicity": ETHNICITY if n % 2 else "Jane Doe" if n == 2 else "b",
         "oracle": int(n % 47 == 0 or n % 19 == 0) if n < 500 else ""}
        for n in everyone
    ]  # fmt: skip
    write_csv(folder / "columns.csv", columns)
    asked = {
        "people": "columns.csv",
        "id": "id",
        "subgroups": ["ethnicity"],
        "groups": {"mixed": ["I21", "I48"]},
        "scores": {"oracle": "cardiovascular"},
    }
    return (
        Site(folder)
        .set(cohort=COHORT, validation=asked)
        .omop(
            person=[
                {"person": n, "sex": "F" if n > 3 else "M", "born": 1950 + n % 9} for n in everyone
            ],
            period=[{"person": n, "date": "2000-01-01", "end": "2022-12-31"} for n in everyone],
            condition=[
                {"person": n, "date": day, "code": f"ICD10/{code}"} for n, day, code in rows
            ],
        )
    )


@pytest.fixture(scope="module")
def drawn(demo, tmp_path_factory):
    site = drawn_site(tmp_path_factory.mktemp("drawn"), rare_cases=1)
    return site, castalia.validate(
        demo / "bundle", site.file, site.folder / "v", workspace=site.workspace
    )


def test_meds_evaluation_reads_the_export_and_agrees(demo, drawn):
    site, result = drawn
    out = castalia.export(
        site.file,
        "predictions",
        site.folder / "p",
        bundle=demo / "bundle",
        workspace=site.workspace,
    )
    theirs = evaluate_binary_classification(pl.read_parquet(out / "I21.parquet"))[
        "samples_equally_weighted"
    ]
    [ours] = [row for row in table(result.report.with_name("metrics.csv")) if row["token"] == "I21"]
    assert [
        float(ours[name]) for name in ("pooled_auc", "average_precision", "brier")
    ] == pytest.approx(
        [theirs[name] for name in ("roc_auc_score", "average_precision_score", "brier_score")],
        rel=0.01,
    )


def test_a_sites_own_columns_give_subgroups_and_scores(drawn):
    _, result = drawn
    levels = result.summary["subgroups"]["ethnicity"]["levels"]
    assert {row["level"]: row["people"] for row in levels} == {
        ETHNICITY: 800,
        "b": 800,
        "all others": None,
    }
    assert f"'{ETHNICITY}" in {
        row["level"] for row in table(result.report.with_name("subgroups.csv"))
    }
    page = result.report.read_text()
    assert ("&lt;b&gt;" in page, "Jane" in page) == (True, False)
    rivals = {row["against"]: row for row in result.summary["groups"]["cardiovascular"]["rivals"]}
    assert (rivals["oracle"]["people"], rivals["oracle"]["baseline_auc"]["value"]) == (500, 1)
    assert (
        rivals["gradient boosting"]["baseline_auc"]["high"] < 0.7
    )  # nothing in a history foretells it


def test_no_figure_tells_one_hidden_case_from_three(demo, drawn, tmp_path):
    site, first = drawn_site(tmp_path, rare_cases=3), drawn[1]
    second = castalia.validate(demo / "bundle", site.file, tmp_path / "v", workspace=site.workspace)

    for summary in (first.summary, second.summary):
        for name in ("extract_fingerprint", "data_versions", "delta_versions"):  # hashes of files
            del summary[name]
        for row in summary["groups"].pop("mixed")["rivals"]:  # its AUCs move with who the cases are
            assert (row["cases"], row["predicted_over_observed"]) == (None, None)
    assert first.summary == second.summary
    assert str(tmp_path) not in json.dumps(second.summary)
    for name in ("metrics.csv", "subgroups.csv"):
        assert table(first.report.with_name(name)) == table(second.report.with_name(name))


def test_every_count_but_a_diseases_own_is_rounded(demo):
    def counts(part):
        for name, value in part.items() if isinstance(part, dict) else enumerate(part):
            if name in ("people", "cases"):
                yield value or 0
            elif isinstance(value, dict | list) and name != "death":
                yield from counts(value)

    folder = demo / "validation-east"
    found = [*counts(json.loads((folder / "summary.json").read_text()))]
    found += [int(row["cases"]) for row in table(folder / "subgroups.csv")]
    assert len(found) > 50
    assert {count % 10 for count in found} == {0}
    assert not {row["cases"] for row in table(folder / "metrics.csv")} & {"1", "2", "3", "4"}


def test_history_adds_less_across_a_longer_gap(demo):
    summary = json.loads((demo / "validation-east/summary.json").read_text())
    leads = {row["time"]: row["lead"]["value"] for row in summary["by_gap"]}
    assert leads["0d"] > leads["10y"] + 0.02
    cases = [row["cases"] for row in summary["by_horizon"]]
    assert cases == sorted(cases)
    rivals = {
        row["against"]: row["baseline_auc"]["value"] for row in summary["groups"]["death"]["rivals"]
    }
    assert (
        min(rivals[name] for name in ("Charlson index", "Elixhauser index", "gradient boosting"))
        > rivals["age and sex"]
    )


def test_comorbidity_and_sources_use_only_what_was_known_at_the_cutoff(site):
    site.set(cohort=COHORT).omop(
        period=[{"person": n, "date": "2000-01-01", "end": "2022-12-31"} for n in (1, 2)],
        condition="""
            person | date       | code      | type
            1      | 2010-01-01 | ICD10/C34 | 32817
            1      | 2011-01-01 | ICD10/C78 | 32817
            1      | 2012-01-01 | ICD10/I50 | 32817
            1      | 2012-01-01 | ICD10/E66 | 32817
            1      | 2013-01-01 | ICD10/K76 | 32817
            2      | 2021-01-01 | ICD10/I50 | 32840""",
    )
    with (build := site.build()).reading("outcomes") as engine:
        for_validation(engine, (0, 100), [])
        open_events(engine, build["events"].data)
        assert comorbidity(engine, "Charlson index").to_pylist() == [6 + 1 + 1, 0]
        assert comorbidity(engine, "Elixhauser index").to_pylist() == [12 + 7 - 4 + 11, 0]
        assert record_sources(engine).to_pylist() == [
            {"source": "condition_occurrence 32817", "people": [1]}
        ]


def test_recalibration_is_a_new_bundle_that_knows_whom_it_has_seen(demo, drawn, tmp_path):
    site, frozen = drawn
    with pytest.raises(InputError, match="the bundle's own site"):
        castalia.validate(
            demo / "bundle",
            site.file,
            tmp_path / "v",
            home=frozen.report.parent,
            workspace=site.workspace,
        )
    home = shutil.copytree(frozen.report.parent, tmp_path / "home")
    (home / "summary.json").write_text(
        json.dumps(frozen.summary | {"kind": "internal", "extract_fingerprint": "0"})
    )
    write_csv(home / "metrics.csv", [{"token": "I21", "auc": 0.99, "auc_low": 0.98, "auc_high": 1}])
    result = castalia.validate(
        demo / "bundle",
        site.file,
        tmp_path / "v",
        home=home,
        recalibrate=tmp_path / "b",
        workspace=site.workspace,
    )
    assert result.summary["mean_auc"] == frozen.summary["mean_auc"]
    [moved] = [row for row in table(tmp_path / "v/metrics.csv") if row["home_auc"]]
    assert result.summary["transfer"]["change_in_auc"]["value"] == pytest.approx(
        float(moved["auc"]) - 0.99
    )
    before, after = (
        row["predicted_over_observed"]["value"]
        for row in result.summary["recalibration"]["held_out"]
    )
    factors = Bundle.load(tmp_path / "b").network.recalibration.exp().tolist()
    rows = zip(table(tmp_path / "v/metrics.csv"), factors, strict=True)
    predicted, observed, refitted = np.sum(
        [
            (float(r["predicted"]), float(r["observed"]), float(r["predicted"]) * f)
            for r, f in rows
            if r["auc"]
        ],
        0,
    )
    assert (predicted < observed / 2, refitted) == (True, pytest.approx(observed, rel=0.15))
    assert after / before == pytest.approx(refitted / predicted, rel=0.15)
    again = castalia.validate(
        tmp_path / "b", site.file, tmp_path / "w", workspace=site.workspace
    ).summary
    assert (again["kind"], again["people_scored"] < PEOPLE / 5) == ("internal", True)


def test_sites_pool_into_one_estimate(demo, tmp_path):
    folders = sorted(demo.glob("validation-*"))
    castalia.pool(*folders, out=tmp_path)
    *sites, both = (
        float(row["value"]) for row in table(tmp_path / "sites.csv") if row["figure"] == "mean_auc"
    )
    assert sites == [
        json.loads((f / "summary.json").read_text())["mean_auc"]["value"] for f in folders
    ]
    assert min(sites) < both < max(sites)
    with pytest.raises(InputError, match="another extract"):
        castalia.pool(folders[0], folders[0], out=tmp_path)


def test_pooling_counts_nobody_twice_and_leaves_out_the_home_site(demo, tmp_path):
    east, south = sorted(demo.glob("validation-*"))
    summary = json.loads(
        (shutil.copytree(east, copy := tmp_path / "copy") / "summary.json").read_text()
    )
    summary |= {"site": "other", "extract_fingerprint": "other", "kind": "internal"}
    (copy / "summary.json").write_text(json.dumps(summary))
    with pytest.raises(InputError, match="the same mean_auc"):
        castalia.pool(east, copy, out=tmp_path / "p")
    castalia.pool(copy, south, out=tmp_path / "p")
    found = {row["site"]: row["value"] for row in table(tmp_path / "p/sites.csv")[:3]}
    assert found["Pooled"] == found["simulated-south"] != found["other (home)"]


def test_person_level_output_never_lands_in_a_report(demo, drawn):
    site, result = drawn
    inside = result.report.parent / "more"
    for write in [
        lambda: castalia.predict(
            demo / "bundle",
            site.file,
            inside / "r.parquet",
            at="2020-01-01",
            workspace=site.workspace,
        ),
        lambda: castalia.sample(demo / "bundle", out=inside),
        lambda: castalia.explain(demo / "bundle", out=inside, history="male", age=50),
    ]:
        with pytest.raises(InputError, match="may leave the site"):
            write()
    assert not inside.exists()


@contextmanager
def offline_page():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(offline=True)


def test_the_data_reports_bars_reach_their_counts_on_the_scale(site):
    counts = {2001: 104, 2002: 3, 2003: 38}
    rows = [
        {"person": 1, "date": f"{y}-05-05", "code": "ICD10/A00"} for y in Counter(counts).elements()
    ]
    report = castalia.build(site.omop(condition=rows).file, workspace=site.workspace).report
    with offline_page() as page:
        page.goto(report.as_uri())
        ticks = {t.inner_text(): t.bounding_box()["y"] for t in page.locator(".ticks span").all()}
        bars = {b.get_attribute("title"): b.bounding_box() for b in page.locator(".stack i").all()}
    assert list(ticks) == ["0", "20", "40", "60", "80", "100"]
    assert list(bars) == ["2001, diagnosis: 100", "2003, diagnosis: 40"]
    heights = [100 * (ticks["0"] - bar["y"]) / (ticks["0"] - ticks["100"]) for bar in bars.values()]
    assert heights == pytest.approx([100, 40], abs=1)


def test_the_page_works_in_a_browser_with_no_network(demo):
    with offline_page() as page:
        faults, asked = [], []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url := (demo / "validation-east/report.html").as_uri())

        def column(number):
            return page.locator(
                f"#diseases tbody tr:visible td:nth-child({number})"
            ).all_inner_texts()

        assert page.locator("h1").bounding_box()["y"] < 200
        page.click("#diseases th:nth-child(5) button")
        aucs = [float(cell.split()[0]) for cell in column(5) if cell]
        assert (len(aucs) > 10, aucs, column(5)[-1]) == (True, sorted(aucs, reverse=True), "")
        page.click("#diseases th:nth-child(5) button")
        assert float(column(5)[0].split()[0]) == min(aucs)
        page.fill("#search", "MYOCARDIAL")
        assert column(1) == ["I21"]
    assert (faults, asked) == ([], [url])
