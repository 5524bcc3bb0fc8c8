"""What earlier releases stored opens whole. The workspace was made by two refreshes and an erasure."""

import json
import shutil
from pathlib import Path

import pytest

import castalia
from castalia import GateFailed, InputError
from tests import oracle
from tests.test_properties import with_inputs

STORED, HISTORY = Path(__file__).with_name("stored"), "female E11@55 hba1c=7.5@58"


def deliver(site, people):
    site.set(cohort={"data_end": oracle.DATA_END, "min_cases": 5})
    site.set(refresh={"quiet_seconds": 0, "steps": 10})
    site.set(tokens={"inputs": "measurements"})
    return site.omop(**with_inputs(oracle.as_tables(oracle.random_people(7, people))))


@pytest.fixture
def site(site):
    shutil.copytree(STORED / "workspace-1", site.workspace, symlinks=True)
    return deliver(site, 122)


@pytest.mark.parametrize(
    ("bundle", "history", "risks"),
    [
        ("bundle-1", "female I10@52 E11@55", "bundle-1-risks.json"),
        ("bundle-2", "female I10@52 E11@55", "bundle-2-risks.json"),
        ("workspace-1/sites/test/models/current", HISTORY, "bundle-3-risks.json"),
    ],
)
def test_a_bundle_gives_the_risks_that_it_gave(bundle, history, risks):
    found = castalia.predict_history(STORED / bundle, history, age=60)
    expected = json.loads((STORED / risks).read_text())
    assert {row.token: row.risk for row in found} == pytest.approx(expected, rel=1e-4)


def test_a_workspace_of_format_1_goes_on(site, tmp_path):
    def call(function):
        return function(site.file, workspace=site.workspace)

    models = call(castalia.models)
    assert [(m.status, m.not_rebuildable) for m in models] == [
        ("current", None),
        ("held back", None),
    ]
    castalia.rebuild(models[0].bundle, tmp_path / "again", workspace=site.workspace)
    first, again = (
        [row.risk for row in castalia.predict_history(bundle, HISTORY, age=60)]
        for bundle in (models[0].bundle, tmp_path / "again")
    )
    assert again == pytest.approx(first, rel=0.01)
    assert call(castalia.refresh).outcome == "held back"
    assert site.counts("events", "people", "dropped", "people")["erased"] == 1
    deliver(site, 100)
    with pytest.raises(GateFailed, match="people of the last good extract are missing"):
        call(castalia.refresh)


def test_a_newer_record_is_refused(site):
    (site.workspace / "sites/test/models/record.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        castalia.refresh(site.file, workspace=site.workspace)
