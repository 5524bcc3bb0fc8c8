"""The workspace's Dagster instance, and the web interface onto it."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from pipelines.errors import InputError
from pipelines.resources import SITES
from pipelines.sensors import FOLDERS, register_new_sites
from pipelines.site import load_site
from pipelines.workspace import Workspace, write_json, write_text

SETTINGS = Path(__file__).parents[1] / "dagster_home" / "dagster.yaml"


@contextmanager
def open_instance(workspace: Workspace, site_files: Iterable[Path]) -> Iterator[dg.DagsterInstance]:
    """With each of these sites as a partition."""
    try:
        with _open(workspace.folder("dagster")) as instance:
            for file in site_files:
                workspace.register(site := load_site(file), file)
                with FileLock(workspace.folder("dagster") / "lock"):
                    instance.add_dynamic_partitions(str(SITES.name), [site.name])
            yield instance
    except OperationalError as error:
        raise InputError(f"Dagster's storage cannot be used: {error.orig}.") from None


def _open(home: Path) -> dg.DagsterInstance:
    with FileLock(home / "lock"):  # two first runs would both create its tables
        if not (home / SETTINGS.name).exists():
            write_text(home / SETTINGS.name, SETTINGS.read_text())
        try:
            return dg.DagsterInstance.from_config(str(home))
        except OperationalError:
            raise
        except Exception as error:  # each kind of storage has errors of its own
            raise InputError(
                f"Dagster cannot start as {home / SETTINGS.name} sets it: {error.__cause__ or error}\n"
                'For PostgreSQL, run pip install "castalia[service]", and write postgresql+psycopg2://.'
            ) from None


def serve(workspace: Workspace, sites: list[Path], port: int) -> int:
    """Runs Dagster's web server and daemon until interrupted; returns their exit status.

    `sites` are site files, and folders in which the daemon looks for them.
    """
    folders = [path for path in sites if path.is_dir()]
    write_json(workspace.root / FOLDERS, folders)
    with open_instance(workspace, (path for path in sites if path not in folders)):
        register_new_sites(workspace)
    home = workspace.folder("dagster")
    command = ["dev", "--module-name", "pipelines.definitions", "--host", "127.0.0.1"]
    # Dagster imports from its working folder first, so that must hold nobody's model.py.
    with subprocess.Popen(
        [sys.executable, "-W", "ignore", "-m", "dagster", *command, "--port", str(port)],
        cwd=home,
        env=os.environ | {"DAGSTER_HOME": str(home), "CASTALIA_WORKSPACE": str(workspace.root)},
    ) as server:
        try:
            return server.wait()
        finally:
            server.terminate()
