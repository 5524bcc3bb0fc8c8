"""Materialising assets in this process, with no daemon."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from expectations.court import summon
from pipelines.build import FAILED_REPORT, GATES, Build
from pipelines.errors import CastaliaError
from pipelines.jobs import SELECTIONS
from pipelines.workspace import Workspace


@dataclass(frozen=True)
class Runner:
    """One site, and perhaps a frozen bundle."""

    site_file: Path
    workspace: Path | None
    bundle: Path | None
    engine: str | None

    @cached_property
    def build(self) -> Build:
        return Build.open(Workspace(self.workspace), self.site_file, self.bundle, self.engine)

    def run(self, job: str, until: str | None = None, **config: Any) -> dict[str, Any]:
        """Runs a job, or its assets up to one. `config` is the last asset's; returns its metadata."""
        assets = SELECTIONS[job][: SELECTIONS[job].index(until) + 1 if until else None]
        last_gate = [name for name in assets if name in GATES][-1]
        if not self.build.is_judged(last_gate):
            summon()  # it gets ready while Dagster is imported
        import dagster as dg
        from dagster._core.errors import DagsterAssetCheckFailedError

        from pipelines.definitions import definitions
        from pipelines.instance import open_instance
        from pipelines.resources import Castalia

        settings = {
            name: str(value) for name, value in vars(self).items() if value and name != "build"
        }
        given = {name: value for name, value in config.items() if value is not None}
        run_config = {
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            "resources": {"castalia": {"config": settings}},
            "ops": {assets[-1]: {"config": given}} if given else {},
        }
        # Not one made anew from the config, which would look at the extract a second time.
        (resource := Castalia(**settings)).use(self.build, self.build.site.name)
        same = dg.ResourceDefinition(lambda _: resource, Castalia.to_config_schema().as_field())
        with open_instance(self.build.workspace, [self.site_file]) as instance:
            try:
                resolved = definitions(same, {job: assets}).resolve_job_def(job)
                result = resolved.execute_in_process(run_config, instance, self.build.site.name)
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
            except DagsterAssetCheckFailedError:
                self._raise_for_gate(last_gate)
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
