"""Materialising assets in this process, with no daemon."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydantic_core import to_jsonable_python

from expectations.court import summon
from pipelines.build import FAILED_REPORT, GATES, Build, gates_up_to
from pipelines.errors import CastaliaError, GateFailed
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

    def ready(self, gate: str) -> Build:
        """The build, once it has passed a gate. If that is known already, Dagster is spared."""
        if not self.build.is_judged(gate):
            self._materialise("build", gates_up_to(gate), {})
        self.build.demand(gate)
        return self.build

    def run(self, job: str, /, **config: Any) -> dict[str, Any]:
        """Returns the last asset's metadata. `config` is that of the last asset that takes any."""
        return self._materialise(job, SELECTIONS[job], config)

    def _materialise(self, job: str, assets: list[str], config: dict[str, Any]) -> dict[str, Any]:
        gates = [name for name in assets if name in GATES]
        if not self.build.is_judged(gates[-1]):
            summon()  # it gets ready while Dagster is imported
        import dagster as dg
        from dagster._core.errors import DagsterAssetCheckFailedError

        from pipelines.definitions import definitions
        from pipelines.instance import open_instance
        from pipelines.resources import Castalia
        from pipelines.runs import failed_check
        from pipelines.sensors import FROM_COMMAND

        settings = {
            name: str(value) for name, value in vars(self).items() if value and name != "build"
        }
        given = to_jsonable_python({n: value for n, value in config.items() if value is not None})
        configured = "candidate" if job == "refresh" else assets[-1]
        run_config = {
            "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            "resources": {"castalia": {"config": settings}},
            "ops": {configured: {"config": given}} if given else {},
        }
        # Not one made anew from the config, which would look at the extract a second time.
        (resource := Castalia(**settings)).use(self.build, name := self.build.site.name)
        schema, run_id = Castalia.to_config_schema().as_field(), str(uuid4())
        same = dg.ResourceDefinition(lambda context: resource.yield_for_execution(context), schema)
        with open_instance(self.build.workspace, [self.site_file]) as instance:
            try:
                result = (
                    definitions(same, {job: assets})
                    .resolve_job_def(job)
                    .execute_in_process(
                        run_config, instance, name, run_id=run_id, tags={FROM_COMMAND: job}
                    )
                )
            except dg.DagsterExecutionInterruptedError:
                raise KeyboardInterrupt from None
            except DagsterAssetCheckFailedError:
                self._raise_for_gates(gates)
                raise GateFailed(failed_check(instance, run_id)) from None
        metadata = result.asset_materializations_for_node(assets[-1])[0].metadata
        return {name: entry.value for name, entry in metadata.items()}

    def _raise_for_gates(self, gates: list[str]) -> None:
        try:
            self.build.demand_judged(gates)
        except CastaliaError as error:
            raise type(error)(
                f"{error}\nData report: {self.build.folder / FAILED_REPORT}"
            ) from None
