"""What the daemon does unasked: it finds sites, starts their refreshes and sounds the alarm."""

import time
from datetime import datetime
from pathlib import Path

import dagster as dg
from cronsim import CronSim

from etl.settings import named_files
from pipelines.erased import erased_at
from pipelines.errors import CastaliaError, as_input_errors
from pipelines.refresh.alarms import sound_alarm
from pipelines.refresh.arrival import arriving, changes_in
from pipelines.resources import SITES
from pipelines.runs import STATUS, fail_dead_runs, failed_check, why_failed
from pipelines.site import Site, load_site
from pipelines.stage import key
from pipelines.workspace import Workspace, read_json

FOLDERS = "site-folders.json"
OCCASION, FROM_COMMAND = "castalia/occasion", "castalia/command"
SECONDS_BETWEEN_LOOKS = 10
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 60, 86_400
ON = dg.DefaultSensorStatus.RUNNING


@dg.sensor(job_name="refresh", minimum_interval_seconds=SECONDS_BETWEEN_LOOKS, default_status=ON)
def deliveries(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Refreshes each site whose schedule is due or whose files are new, once they have all arrived."""
    workspace, instance = Workspace(), context.instance
    fail_dead_runs(workspace, instance)
    notes, requests = register_new_sites(workspace), []
    for name, entry in workspace.registered().items():
        if not (file := Path(entry["file"])).exists():
            continue
        try:
            with as_input_errors():
                site = load_site(file)
                if site.name != name:
                    continue
                workspace.register(site, file)
                occasion = _occasion(workspace, site)
                if not (occasion and _is_due(instance, occasion)):
                    continue
                if wait := arriving(site):
                    notes.append(f"{name} waits: {wait.reason}.")
                # A delivery that ended during this look has another occasion, for the next one.
                elif occasion == _occasion(workspace, load_site(file)):
                    requests.append(dg.RunRequest(partition_key=name, tags={OCCASION: occasion}))
        except CastaliaError as error:
            notes.append(f"{name}: {error}")
            sound_alarm(workspace, file, str(error))
    new = workspace.registered().keys() - set(instance.get_dynamic_partitions(str(SITES.name)))
    return dg.SensorResult(
        requests,
        skip_reason=None if requests else "\n".join(notes) or "Nothing is new.",
        dynamic_partitions_requests=[SITES.build_add_request(sorted(new))] * bool(new),
    )


@dg.run_failure_sensor(
    minimum_interval_seconds=SECONDS_BETWEEN_LOOKS,
    default_status=ON,
    monitor_all_code_locations=True,
)
def alarms(context: dg.RunFailureSensorContext) -> None:
    """Calls the site's command when a refresh fails. The command line does that for its own."""
    run, workspace = context.dagster_run, Workspace()
    is_ours = run.job_name == "refresh" and FROM_COMMAND not in run.tags
    if is_ours and context.partition_key and (why := why_failed(context.instance, run.run_id)):
        sound_alarm(workspace, workspace.site_file(context.partition_key), why)


def register_new_sites(workspace: Workspace) -> list[str]:
    """From the folders of site files that `castalia ui` was given. Returns what could not be."""
    listing, notes = workspace.root / FOLDERS, []
    for folder in read_json(listing) if listing.exists() else []:
        for file in sorted(Path(folder).glob("[!.]*.toml")):
            try:
                site = load_site(file)
            except CastaliaError as error:
                notes.append(str(error))
                continue
            first = Path(workspace.registered().get(site.name, {"file": file})["file"])
            if first.exists() and not first.samefile(file):
                notes.append(f"{file} is passed over: {first} has the name {site.name}.")
            else:
                workspace.register(site, file)
    return notes


def _occasion(workspace: Workspace, site: Site) -> str | None:
    """It changes whenever a refresh is called for."""
    plan, causes = site.refresh, list[object]()
    if plan.schedule:
        causes.append(next(CronSim(plan.schedule, datetime.now(), reverse=True)))
    if plan.watch:
        changes = sorted(pair for top in named_files(site) for pair in changes_in(top).items())
        causes += [changes, site.model_dump(), erased_at(workspace, site).hashes]
    return key(site.name, causes) if causes else None


def _is_due(instance: dg.DagsterInstance, occasion: str) -> bool:
    """A gate's word is final. Any other failure is tried again, after longer and longer."""
    tried = instance.get_run_records(dg.RunsFilter(tags={OCCASION: occasion}))
    if not tried:
        return True
    last = tried[0]
    if last.dagster_run.status != STATUS.FAILURE or failed_check(instance, last.dagster_run.run_id):
        return False
    pause = min(FIRST_RETRY_SECONDS * 4 ** (len(tried) - 1), LAST_RETRY_SECONDS)
    return time.time() > last.update_timestamp.timestamp() + pause


SENSORS = [deliveries, alarms]
