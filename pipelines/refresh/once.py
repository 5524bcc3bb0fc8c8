"""One refresh without a daemon, for cron or Slurm."""

import time
from contextlib import suppress
from pathlib import Path

from etl.errors import ExtractError
from pipelines import progress
from pipelines.refresh.arrival import arriving
from pipelines.refresh.erasure import finish_erasure
from pipelines.refresh.ledger import Ledger
from pipelines.refresh.round import Round
from pipelines.runner import Runner
from pipelines.site import load_site
from pipelines.workspace import Workspace


def refresh_once(
    workspace: Workspace, file: Path, minutes: float | None
) -> tuple[str, list[str], Ledger]:
    """Returns the outcome, what to say of it, and the site's ledger."""
    site = load_site(file)
    ledger, runner = Ledger(workspace, site.name), Runner(file, workspace.root, None, None)
    workspace.register(site, file)
    finish_erasure(workspace)
    ledger.point_link()
    with suppress(*[ExtractError, OSError] * isinstance(site.path, Path)):  # it may be half there
        if Round(runner.build).is_finished:
            return "unchanged", ["Nothing is new since the last refresh."], ledger
    while wait := arriving(site):
        if wait.seconds is None:
            return "waiting", [f"The delivery is still arriving: {wait.reason}."], ledger
        with progress.step(f"{site.name}: waiting until no file has changed for a while"):
            time.sleep(wait.seconds)
        runner = Runner(file, workspace.root, None, None)
    (current := Round(runner.build)).demand_judged_gates()
    before = len(ledger.entries())
    runner.run("refresh", minutes=minutes)
    decision = current.decision
    return (
        decision.action if decision else "unchanged",
        [*map(str, ledger.entries()[before:])],
        ledger,
    )
