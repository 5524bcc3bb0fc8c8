"""What every asset needs: the workspace, and the site behind its partition."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import dagster as dg
from pydantic import PrivateAttr

from model.bundle import Bundle
from pipelines.build import Build
from pipelines.errors import InputError
from pipelines.refresh.drift import demand_sound_delivery
from pipelines.runs import alive
from pipelines.workspace import Workspace, read_json

SITES = dg.DynamicPartitionsDefinition(name="site")
LAST_BUNDLE = "last-bundle.json"


class Castalia(dg.ConfigurableResource):
    workspace: str | None = None
    site_file: str | None = None  # else the file registered under the partition's name
    bundle: str | None = None  # a frozen bundle to use; the site is then tokenised by its rules
    engine: str | None = None  # else the site file's

    _builds: dict[str, Build] = PrivateAttr(default_factory=dict)

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Self]:
        with alive(Workspace(self.workspace), context.run.run_id if context.run else "none"):
            yield self

    def build(self, name: str) -> Build:
        """The same one all through a run, so that every asset sees the same state of the extract."""
        if name not in self._builds:
            workspace, bundle = Workspace(self.workspace), self.bundle and Path(self.bundle)
            self.use(Build.open(workspace, self.file_of(name), bundle or None, self.engine), name)
        return self._builds[name]

    def file_of(self, name: str) -> Path:
        return Path(self.site_file or Workspace(self.workspace).site_file(name))

    def use(self, build: Build, name: str) -> None:
        self._builds[name] = build

    def frozen(self, build: Build) -> Bundle:
        """The bundle that the run names, else the one that the site trained last."""
        if not (self.bundle or (build.folder / LAST_BUNDLE).exists()):
            raise InputError("Train on this site first, or name a `bundle` in the run's config.")
        demand_sound_delivery(build)
        return Bundle.load(Path(self.bundle or read_json(build.folder / LAST_BUNDLE)["folder"]))
