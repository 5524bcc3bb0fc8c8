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
from pipelines.drafts import flush
from pipelines.errors import InputError
from pipelines.site import Site

FORMAT = 1
MARKER = "castalia-workspace.json"
PRIVATE = 0o700
# Dagster puts the path into a url.
NOT_IN_PATH = re.compile(f"[{re.escape(NOT_IN_DELTA_PATHS)}?]|%[0-9A-Fa-f]{{2}}")


class Workspace:
    def __init__(self, root: str | Path | None = None) -> None:
        given = root or os.environ.get("CASTALIA_WORKSPACE") or "castalia-workspace"
        self.root = Path(given).expanduser().resolve()
        if odd := NOT_IN_PATH.search(str(self.root)):
            raise InputError(f"The workspace cannot be {self.root}: its path has {odd[0]} in it.")
        self.root.mkdir(PRIVATE, parents=True, exist_ok=True)
        if not (marker := self.root / MARKER).exists():
            # A folder that holds other things is not ours to close.
            if not any(self.root.iterdir()):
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
        """So that Dagster, which knows only the name, finds the file, and a broken file its alarm."""
        entry = {"file": str(file.resolve()), "on_failure": [*site.refresh.on_failure]}
        if self.registered().get(site.name) != entry:
            write_json(self.folder("sites", site.name) / "site.json", entry)

    def registered(self) -> dict[str, dict[str, Any]]:
        entries = sorted(self.root.glob("sites/*/site.json"))
        return {entry.parent.name: read_json(entry) for entry in entries}

    def site_names(self) -> list[str]:
        return sorted(folder.name for folder in self.root.glob("sites/*/"))

    def site_file(self, name: str) -> Path:
        if not (entry := self.registered().get(name)):
            raise InputError(
                f"No site is named {name!r} here. Add it with `castalia ui SITE.toml`."
            )
        return Path(entry["file"])

    def extract(self, site: Site) -> Extract:
        return open_extract(site, self.folder("spark"))

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder, for one process at a time for each site."""
        with FileLock(self.folder("sites", name) / "lock"):
            shutil.rmtree(self.folder("sites", name, "scratch"))  # a killed run's leavings
            scratch = self.folder("sites", name, "scratch")
            try:
                yield scratch
            finally:
                shutil.rmtree(scratch)

    @contextmanager
    def engine(self, site: Site) -> Iterator[tuple[Engine, Path]]:
        """An engine and an empty folder, within the site's `scratch`."""
        with (
            self.scratch(site.name) as scratch,
            closing(open_engine(scratch, site.engine, self.folder("spark"))) as engine,
        ):
            # Spark remembers a Delta table by its path, so none is used twice.
            yield engine, Path(tempfile.mkdtemp(dir=scratch))


def read_json(file: Path) -> Any:
    return json.loads(file.read_bytes())


def write_json(file: Path, content: Any) -> None:
    write_text(file, json.dumps(content, indent=2, default=str) + "\n")


def write_text(file: Path, text: str) -> None:
    """Readers see the old file or the new one."""
    unfinished = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        unfinished.write_text(text, encoding="utf-8")
        flush(unfinished)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
