"""The code location that Dagster loads."""

import warnings

import dagster as dg

# Checks that are partitioned like their assets are a preview feature of the pinned version.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)

from pipelines.assets import ASSETS  # noqa: E402
from pipelines.checks import CHECKS  # noqa: E402
from pipelines.jobs import JOBS  # noqa: E402
from pipelines.resources import Castalia  # noqa: E402

defs = dg.Definitions(
    assets=ASSETS,
    asset_checks=CHECKS,
    jobs=JOBS,
    resources={"castalia": Castalia.configure_at_launch()},
)
