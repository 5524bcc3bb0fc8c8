"""The workspace: the one folder where person-level data, spill files and run history are kept."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from etl.engines import Engine, open_engine
from etl.engines.base import NOT_IN_DELTA_PATHS
from etl.extract import Extract, open_extract
from pipelines.errors import InputError
from pipelines.site import Site

FORMAT = 1
MARKER = "castalia-workspace.json"
PRIVATE = 0o700
# Dagster puts the path into a url.
NOT_IN_PATH = re.compile(f"[{re.escape(NOT_IN_DELTA_PATHS)}?]|%[0-9A-Fa-f]{{2}}")


class Workspace:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = Path(
            root or os.environ.get("CASTALIA_WORKSPACE") or "castalia-workspace"
        ).resolve()
        if odd := NOT_IN_PATH.search(str(self.root)):
            raise InputError(f"The workspace cannot be {self.root}: its path has {odd[0]} in it.")
        self.root.mkdir(PRIVATE, parents=True, exist_ok=True)
        if not (marker := self.root / MARKER).exists():
            if not any(
                self.root.iterdir()
            ):  # a folder that holds other things is not ours to close
                self.root.chmod(PRIVATE)
            write_json(marker, {"format": FORMAT})
        if (found := read_json(marker)["format"]) != FORMAT:
            raise InputError(
                f"{self.root} is a workspace of format {found}, and this version of Castalia reads"
                f" format {FORMAT}. Upgrade Castalia."
            )

    def folder(self, *names: str) -> Path:
        path = self.root
        for name in names:
            path /= name
            path.mkdir(PRIVATE, exist_ok=True)
        return path

    def register(self, site: Site, file: Path) -> None:
        """So that runs launched from Dagster, which know only the name, find the file."""
        write_json(self.folder("sites", site.name) / "site.json", {"file": str(file.resolve())})

    def site_file(self, name: str) -> Path:
        if not (entry := self.root / "sites" / name / "site.json").exists():
            raise InputError(
                f"No site is named {name!r} here. Add it with `castalia ui SITE.toml`."
            )
        return Path(read_json(entry)["file"])

    def extract(self, site: Site) -> Extract:
        return open_extract(site, self.folder("spark"))

    @contextmanager
    def engine(self, site: Site) -> Iterator[tuple[Engine, Path]]:
        """An engine and an empty folder, for one process at a time for each site."""
        with FileLock(self.folder("sites", site.name) / "lock"):
            shutil.rmtree(self.folder("sites", site.name, "scratch"))  # a killed run's leavings
            scratch = self.folder("sites", site.name, "scratch")
            try:
                with closing(open_engine(scratch, site.engine, self.folder("spark"))) as engine:
                    # Spark remembers a Delta table by its path, so none is used twice.
                    yield engine, Path(tempfile.mkdtemp(dir=scratch))
            finally:
                shutil.rmtree(scratch)


def read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def write_json(file: Path, content: Any) -> None:
    write_text(file, json.dumps(content, indent=2, default=str) + "\n")


def write_text(file: Path, text: str) -> None:
    """Readers see the old file or the new one."""
    unfinished = file.with_name(f".{file.name}.{os.getpid()}")
    unfinished.write_text(text, encoding="utf-8")
    unfinished.replace(file)
