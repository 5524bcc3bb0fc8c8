"""`castalia ui` left alone: the real daemon, with PostgreSQL as its storage."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import pytest

import castalia
from benchmarks.deliveries import Hospital
from pipelines import runs
from pipelines.instance import SETTINGS, open_instance
from pipelines.sensors import OCCASION, deliveries
from pipelines.workspace import Workspace
from tests import postgres, test_drift
from tests.conftest import ROOT, THOROUGH, missing
from tests.drawn import Site
from tests.test_refresh import TWO_YEARS, alarms, call, plan, risks


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.5)
    return found


@contextmanager
def service(folder, workspace):
    """Yields a function that asks its web server. The storage is set as the docs say."""
    if not postgres.programs():
        missing("PostgreSQL's server programs are not installed")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]

    def ask(query):
        body, kind = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        try:
            request = urllib.request.Request(f"http://127.0.0.1:{port}/graphql", body, kind)
            return json.load(urllib.request.urlopen(request))["data"]
        except OSError:
            assert server.poll() is None

    storage = (ROOT / "docs/service.md").read_text().split("```yaml\n")[1].split("```")[0]
    (Workspace(workspace).folder("dagster") / SETTINGS.name).write_text(
        SETTINGS.read_text() + storage
    )
    program = [Path(sys.executable).with_name("castalia"), "ui", ".", "--port", str(port)]
    with postgres.server() as url:
        url = url.replace("postgresql:", "postgresql+psycopg2:")
        given = {"CASTALIA_WORKSPACE": str(workspace), "DAGSTER_POSTGRES_URL": url}
        env = os.environ | given | {"PGPASSWORD": postgres.PASSWORD}
        deaf = ["sh", "-c", 'trap "" INT; exec "$@"', "-"]  # as a script's `&` leaves it
        with subprocess.Popen([*deaf, *program], cwd=folder, env=env) as server:
            try:
                until(lambda: ask("{ version }"))
                listening = Path("/proc/net/tcp").read_text()
                assert f"0100007F:{port:04X} 00000000:0000 0A" in listening
                yield ask
            finally:
                server.send_signal(signal.SIGTERM)
    assert not list(workspace.rglob("*.db"))


def test_deliveries_play_out_with_nobodys_help(tmp_path):
    """All six months take several minutes, so by default only the first two are played."""
    site, hospital = (
        Site(tmp_path / "sites"),
        Hospital(tmp_path / "world", 12_000 if THOROUGH else 2000, seed=2),
    )
    site.file.unlink()
    (site.folder / "model.py").write_text("raise SystemExit")

    def statuses():
        found = ask("{ runsOrError { ... on Runs { results { status } } } }")
        return [run["status"] for run in found["runsOrError"]["results"]]

    def last_look():
        found = ask(
            """{ sensorOrError(sensorSelector: {sensorName: "deliveries", repositoryName: "__repository__",
                repositoryLocationName: "pipelines.definitions"})
                { ... on Sensor { sensorState { ticks(limit: 1) { skipReason } } } } }"""
        )
        return str(found["sensorOrError"])

    def deliver(month, spoil=None, **settings):
        (ready := site.folder / "READY").unlink(missing_ok=True)
        before = len(statuses())
        hospital.deliver(month, site.extract, spoil)
        plan(site.set(cohort=TWO_YEARS), watch=True, ready="READY", seed=month, **settings)
        if month == 0:
            whole = (file := site.extract / "condition_occurrence.csv").read_bytes()
            file.write_bytes(whole[: len(whole) // 2])
            until(lambda: "test waits" in last_look())
            assert statuses() == []
            file.write_bytes(whole)
        ready.touch()
        until(lambda: len(now := statuses()) > before and now[0] in ("SUCCESS", "FAILURE"))
        return statuses()[0]

    def current():
        return (site.workspace / "sites/test/models/current").resolve().name

    with service(site.folder, site.workspace) as ask:
        assert (deliver(0, steps=1), current()) == ("SUCCESS", "0001")
        first = risks(site)
        nodes = ask("{ assetNodes { partitionKeys } }")["assetNodes"]
        assert {tuple(node["partitionKeys"]) for node in nodes} == {("test",)}
        cut = {"condition_occurrence": "FROM sound LIMIT 10000"}
        assert (deliver(1, cut, steps=1), current()) == ("FAILURE", "0001")
        until(lambda: "rows of the last good extract are missing" in alarms(site))
        if THOROUGH:
            assert (deliver(2, steps=100), current()) == ("SUCCESS", "0002")
            recoded = test_drift.SPOILED["the past is recoded"][1]
            assert (deliver(3, recoded, steps=100), current()) == ("FAILURE", "0002")
            until(lambda: "another code system" in alarms(site))
            assert (deliver(4, steps=2), current()) == ("FAILURE", "0002")
            until(lambda: "Refused model 3" in alarms(site))
            second = risks(site)
            assert (deliver(5, steps=20, start="current"), current()) == ("SUCCESS", "0004")
            call(castalia.rollback, site)
            assert risks(site) == second != first
            assert len(statuses()) == 6


@pytest.fixture
def instance(site, monkeypatch):
    monkeypatch.setenv("CASTALIA_WORKSPACE", str(site.workspace))
    with open_instance(Workspace(), [plan(site.omop(), schedule="0 3 1 1 *").file]) as instance:
        yield instance


def look(instance):
    return deliveries(dg.build_sensor_context(instance=instance)).run_requests


def add_run(instance, status, tags=None):
    return instance.add_run(dg.DagsterRun("refresh", status=status, tags=tags))


def test_a_schedule_fires_once_and_a_failure_is_tried_again_later(site, instance, monkeypatch):
    [request] = look(instance)
    add_run(instance, runs.STATUS.FAILURE, request.tags)
    assert look(instance) == []
    monkeypatch.setattr("pipelines.sensors.FIRST_RETRY_SECONDS", -1)
    assert [again.tags[OCCASION] for again in look(instance)] == [request.tags[OCCASION]]
    add_run(instance, runs.STATUS.SUCCESS, request.tags)
    site.omop()  # new files wait for the schedule
    assert look(instance) == []
    assert len(look(plan(site, schedule="* * * * *") and instance)) == 1
    assert look(plan(site) and instance) == []


def test_a_delivery_that_ends_during_a_look_is_refreshed_once(site, instance, monkeypatch):
    plan(site, watch=True)
    with monkeypatch.context() as patch:
        patch.setattr("pipelines.sensors.arriving", lambda _: site.omop() and None)
        assert look(instance) == []
    assert len(look(instance)) == 1


def test_a_killed_run_does_not_block_the_queue(site, instance):
    dead, living = (add_run(instance, runs.STATUS.STARTED) for _ in range(2))
    (site.workspace / "dagster/running").mkdir()
    (site.workspace / "dagster/running" / dead.run_id).touch()
    with runs.alive(Workspace(), living.run_id):
        look(instance)
    statuses = [instance.get_run_by_id(run.run_id).status for run in (dead, living)]
    assert statuses == [runs.STATUS.FAILURE, runs.STATUS.STARTED]
