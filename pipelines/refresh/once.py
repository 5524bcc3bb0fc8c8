"""One refresh without a daemon, for cron or Slurm."""

from contextlib import suppress
from pathlib import Path

from etl.errors import ExtractError
from pipelines.errors import GateFailed
from pipelines.refresh.alarms import STANDING, is_untold_refusal
from pipelines.refresh.arrival import StillArriving, await_delivery, has_unfinished_files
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
    with suppress(ExtractError, OSError):  # it may be half there; if not, this is raised below
        if (last := Round(runner.build)).is_finished and not has_unfinished_files(site):
            if (decision := last.decision) and is_untold_refusal(ledger, decision):
                raise GateFailed(f"{site.name}: {decision}")
            (ledger.folder / STANDING).unlink(missing_ok=True)
            return "unchanged", ["Nothing is new since the last refresh."], ledger
    try:
        if await_delivery(site):
            runner = Runner(file, workspace.root, None, None)
    except StillArriving as wait:
        return "waiting", [str(wait)], ledger
    (current := Round(runner.build)).demand_judged_gates()
    before = len(ledger.entries())
    runner.run("refresh", minutes=minutes)
    said = [*map(str, ledger.entries()[before:])]
    return current.decision.action if current.decision else "unchanged", said, ledger
