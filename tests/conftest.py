import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, Phase, settings

from tests.drawn import Site

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run two at a time
gc.set_threshold(200_000)  # as the command line does

ROOT = Path(__file__).parents[1]
CASTALIA = Path(sys.executable).with_name("castalia")
SHARED = ROOT.parent / "shared"
SLOWEST = [
    "test_spark",
    "test_analyses",
    "test_guides",
    "test_asking",
    "test_service",
    "test_public_omop",
    "test_kills",
    "test_refresh",
]
THOROUGH = bool(os.environ.get("CASTALIA_TESTS_THOROUGH"))
takes_minutes = pytest.mark.skipif(not THOROUGH, reason="it needs CASTALIA_TESTS_THOROUGH=1")

# An example is a whole build, so shrinking would take minutes; a failure prints its seed.
settings.register_profile(
    "builds",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("builds")


def pytest_collection_modifyitems(items):
    """The files that take longest go first, so that neither worker is left with one at the end."""
    items.sort(
        key=lambda item: SLOWEST.index(n) if (n := item.path.stem) in SLOWEST else len(SLOWEST)
    )


def missing(reason):
    (pytest.fail if os.environ.get("CASTALIA_TESTS_MAY_NOT_SKIP") else pytest.skip)(reason)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path / "site")


@pytest.fixture(scope="session")
def shared():
    """Public extracts and tools, in a folder beside the checkout."""
    if not (SHARED / "data").is_dir():
        missing(f"the public extracts are not in {SHARED}")
    return SHARED


def command(*arguments, cwd=None, env=None, program=CASTALIA):
    return subprocess.run(
        [program, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
    )


def install(package, environment):
    """Into an empty environment, without extras. Returns its command."""
    for words in [
        ["venv", "--clear", "--python", sys.executable, environment],
        ["pip", "install", "--python", environment, package],
    ]:
        subprocess.run(["uv", "--quiet", "--no-config", *words], check=True)
    return environment / "bin/castalia"


@pytest.fixture(scope="session")
def for_all_workers(tmp_path_factory, worker_id):
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def installed(for_all_workers):
    """The command, as a wheel of this checkout installs it."""
    if not shutil.which("uv"):
        missing("installing needs uv")
    folder = for_all_workers / "installed"
    with FileLock(folder.with_suffix(".lock")):
        if not (program := folder / "env/bin/castalia").exists():
            subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", folder, ROOT], check=True)
            install(next(folder.glob("*.whl")), folder / "env")
    return program


@pytest.fixture(scope="session")
def demo(for_all_workers, installed):
    """The folder of one `castalia demo`, from the wheel, run beside a model.py of its own."""
    folder = for_all_workers / "demo"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "output.txt").exists():
            folder.mkdir(exist_ok=True)
            (folder / "model.py").write_text("raise SystemExit('the wrong model was imported')")
            run = command("demo", "--people", 15_000, cwd=folder, program=installed)
            assert (run.returncode, "Warning" in run.stderr) == (0, False), run.stderr
            (folder / "output.txt").write_text(run.stdout)
    return folder / "castalia-demo"
