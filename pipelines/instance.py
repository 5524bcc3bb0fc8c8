"""The workspace's Dagster instance, and the web interface onto it."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import dagster as dg
from filelock import FileLock

from pipelines.resources import SITES
from pipelines.site import load_site
from pipelines.workspace import Workspace, write_text

SETTINGS = Path(__file__).parents[1] / "dagster_home" / "dagster.yaml"


def open_instance(workspace: Workspace, site_files: Iterable[Path]) -> dg.DagsterInstance:
    """With each of these sites as a partition."""
    home = workspace.folder("dagster")
    with FileLock(home / "lock"):  # two first runs would both create its tables
        if not (home / SETTINGS.name).exists():
            write_text(home / SETTINGS.name, SETTINGS.read_text())
        instance = dg.DagsterInstance.from_config(str(home))
        for file in site_files:
            workspace.register(site := load_site(file), file)
            instance.add_dynamic_partitions(str(SITES.name), [site.name])
    return instance


def serve(workspace: Workspace, site_files: Iterable[Path], port: int) -> int:
    """Runs Dagster's web server and daemon until interrupted; returns their exit status."""
    open_instance(workspace, site_files).dispose()
    home = workspace.folder("dagster")
    command = ["dev", "--module-name", "pipelines.definitions", "--host", "127.0.0.1"]
    # Dagster imports from its working folder first, so that must hold nobody's model.py.
    with subprocess.Popen(
        [sys.executable, "-m", "dagster", *command, "--port", str(port)],
        cwd=home,
        env=os.environ | {"DAGSTER_HOME": str(home), "CASTALIA_WORKSPACE": str(workspace.root)},
    ) as server:
        try:
            return server.wait()
        finally:
            server.terminate()
