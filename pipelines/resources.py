"""What every asset needs: the workspace, and the site behind its partition."""

from pathlib import Path

import dagster as dg

from etl.settings import TokenRules
from model.bundle import Bundle, describe
from pipelines.build import Build
from pipelines.site import load_site
from pipelines.workspace import Workspace

SITES = dg.DynamicPartitionsDefinition(name="site")


class Castalia(dg.ConfigurableResource):
    workspace: str | None = None
    site_file: str | None = None  # else the file registered under the partition's name
    bundle: str | None = None  # a frozen bundle to use; the site is then tokenised by its rules

    def build(self, name: str) -> Build:
        workspace = Workspace(self.workspace)
        site = load_site(Path(self.site_file or workspace.site_file(name)))
        if self.bundle:
            rules = describe(Path(self.bundle))["origin"]["token_rules"]
            site = site.model_copy(update={"tokens": TokenRules(**rules)})
        return Build(workspace, site)

    def frozen(self, build: Build) -> Bundle:
        """The bundle that the run names, else the one that the site trained in the workspace."""
        return Bundle.load(Path(self.bundle or build.folder / "bundle"))
