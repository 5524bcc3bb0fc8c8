"""The code location that Dagster loads."""

import warnings

import dagster as dg

# Checks that are partitioned like their assets are a preview feature of the pinned version.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)

from pipelines.assets import ASSETS  # noqa: E402
from pipelines.checks import CHECKS  # noqa: E402
from pipelines.jobs import SELECTIONS  # noqa: E402
from pipelines.resources import Castalia  # noqa: E402
from pipelines.sensors import SENSORS  # noqa: E402


def definitions(resource: object, selections: dict[str, list[str]]) -> dg.Definitions:
    jobs = [
        dg.define_asset_job(name, assets, executor_def=dg.in_process_executor)
        for name, assets in selections.items()
    ]
    return dg.Definitions(
        assets=ASSETS, asset_checks=CHECKS, jobs=jobs, resources={"castalia": resource}
    )


defs = dg.Definitions.merge(
    definitions(Castalia.configure_at_launch(), SELECTIONS), dg.Definitions(sensors=SENSORS)
)
