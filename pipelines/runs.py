"""Dagster's runs: which are still alive, and why one failed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock

from pipelines.drafts import is_abandoned
from pipelines.refresh.alarms import unexpected
from pipelines.refresh.arrival import StillArriving
from pipelines.workspace import Workspace

STATUS = dg.DagsterRunStatus
SECONDS_TO_START = 600
KILLED = "The run was killed, or its machine stopped."
OWN_ERRORS = (
    "InputError",
    "GateFailed",
    "ExtractError",
    "ModelError",
    "OSError",
    "PermissionError",
    "FileNotFoundError",
)


@contextmanager
def alive(workspace: Workspace, run_id: str) -> Iterator[None]:
    """The system frees this lock however the process ends."""
    with FileLock(lock := _lock(workspace, run_id)):
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)


def fail_dead_runs(workspace: Workspace, instance: dg.DagsterInstance) -> None:
    """Dagster would count them as running for ever, and start no other."""
    running = dg.RunsFilter(statuses=[STATUS.STARTING, STATUS.STARTED, STATUS.CANCELING])
    for run in instance.get_runs(running):
        lock = _lock(workspace, run.run_id)
        last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
        is_silent = not last or last[0].timestamp < time.time() - SECONDS_TO_START
        if is_abandoned(lock) if lock.exists() else is_silent:
            instance.report_run_failed(run, KILLED)
            lock.unlink(missing_ok=True)


def failed_check(instance: dg.DagsterInstance, run_id: str) -> str | None:
    """What the gate said that stopped a run."""
    for entry in instance.all_logs(run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION):
        if not (check := entry.get_dagster_event().asset_check_evaluation_data).passed:
            return f"{check.partition}: {check.description}"
    return None


def why_failed(instance: dg.DagsterInstance, run_id: str) -> str | None:
    """None if it only found that its delivery is still arriving."""
    if said := failed_check(instance, run_id):
        return said
    for entry in instance.all_logs(run_id, dg.DagsterEventType.STEP_FAILURE):
        if error := entry.get_dagster_event().step_failure_data.error:
            kind, _, message = (error.cause or error).message.strip().partition(": ")
            kind = kind.rpartition(".")[2]
            if kind == StillArriving.__name__:
                return None
            return message if kind in OWN_ERRORS else unexpected(kind)
    return KILLED


def _lock(workspace: Workspace, run_id: str) -> Path:
    return workspace.folder("dagster", "running") / run_id
