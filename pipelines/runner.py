"""Materialising assets in this process, with no daemon."""

from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError

from pipelines.build import GATES, Build
from pipelines.definitions import definitions
from pipelines.errors import CastaliaError
from pipelines.instance import open_instance
from pipelines.jobs import SELECTIONS
from pipelines.reports.data import FAILED_REPORT
from pipelines.resources import Castalia


class Runner:
    """One site, and perhaps a frozen bundle. Making it checks both before any work is done."""

    def __init__(
        self, site_file: Path, workspace: Path | None, bundle: Path | None, engine: str | None
    ) -> None:
        self.site_file = site_file
        self.resource = Castalia(
            workspace=str(workspace) if workspace else None,
            site_file=str(site_file),
            bundle=str(bundle) if bundle else None,
            engine=engine,
        )
        self.build: Build = self.resource.build("")

    def run(self, job: str, until: str | None = None, **config: Any) -> dict[str, Any]:
        """Runs a job, or its assets up to one. `config` is the last asset's; returns its metadata."""
        assets = SELECTIONS[job][: SELECTIONS[job].index(until) + 1 if until else None]
        given = {name: value for name, value in config.items() if value is not None}
        run_config = {
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            "resources": {"castalia": {"config": self.resource.model_dump(exclude_none=True)}},
            "ops": {assets[-1]: {"config": given}} if given else {},
        }
        # Not one made anew from the config, which would look at the extract a second time.
        same_resource = dg.ResourceDefinition(
            lambda _: self.resource, Castalia.to_config_schema().as_field()
        )
        with open_instance(self.build.workspace, [self.site_file]) as instance:
            try:
                resolved = definitions(same_resource, {job: assets}).resolve_job_def(job)
                result = resolved.execute_in_process(run_config, instance, self.build.site.name)
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
            except DagsterAssetCheckFailedError:
                self._raise_for_gate([name for name in assets if name in GATES][-1])
                raise
        metadata = result.asset_materializations_for_node(assets[-1])[0].metadata
        return {name: entry.value for name, entry in metadata.items()}

    def _raise_for_gate(self, last: str) -> None:
        try:
            self.build.demand(last)
        except CastaliaError as error:
            raise type(error)(
                f"{error}\nData report: {self.build.folder / FAILED_REPORT}"
            ) from None
