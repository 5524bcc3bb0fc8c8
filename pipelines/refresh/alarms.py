"""Telling someone that a refresh failed."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pipelines.errors import CastaliaError, as_input_errors
from pipelines.refresh.ledger import Entry, Ledger
from pipelines.site import load_site
from pipelines.workspace import Workspace

STANDING = "alarm-stands"  # until a round ends well, so that the failure is not told again
SECONDS_ALLOWED = 60
RETRY_AFTER = timedelta(hours=6)  # for a command that failed


@contextmanager
def alarming(workspace: Workspace, file: Path) -> Iterator[None]:
    try:
        with as_input_errors():
            yield
    except Exception as error:
        # Only our own messages are known to hold no patient's value.
        is_ours = isinstance(error, CastaliaError)
        sound_alarm(workspace, file, str(error) if is_ours else unexpected(type(error).__name__))
        raise


def unheard(file: Path) -> list[str]:
    """A warning if the alarm could not sound, while there is still time to mend that."""
    return [
        f"No alarm can sound: there is no program {program}, which on_failure names."
        for program in load_site(file).refresh.on_failure[:1]
        if not shutil.which(file.parent / program if "/" in program else program)
    ]


def is_untold_refusal(ledger: Ledger, decision: Entry) -> bool:
    """Its round was killed before the alarm, or the command failed."""
    told = [alarm.reason for alarm in ledger.entries("alarm") if alarm.details["delivered"]]
    return decision.action == "refused" and not any(str(decision) in reason for reason in told)


def unexpected(kind: str) -> str:
    return f"The refresh ended with an unexpected {kind}."


def sound_alarm(workspace: Workspace, file: Path, message: str) -> None:
    """Calls the site's command and makes a note, unless that was done for this very message."""
    try:
        site = load_site(file)
        known = {site.name: [*site.refresh.on_failure]}
    except CastaliaError:  # the last command that it gave still holds
        entries = workspace.registered().items()
        known = {name: e.get("on_failure", []) for name, e in entries if e["file"] == str(file)}
    gist = message.partition("\nData report: ")[0]
    for name, command in known.items():
        last = None
        with suppress(OSError, CastaliaError):  # a full disk is the likeliest reason to be here
            if ((ledger := Ledger(workspace, name)).folder / STANDING).exists():
                last = next(reversed(ledger.entries()), None)
        if last and (last.action, last.reason) == ("alarm", gist):
            since = datetime.now(UTC) - datetime.fromisoformat(last.at)
            if last.details["delivered"] or since < RETRY_AFTER:
                continue
        delivered = not command or _call(command, file.parent, name, message)
        with suppress(OSError, CastaliaError):
            (ledger := Ledger(workspace, name)).note("alarm", gist, delivered=delivered)
            (ledger.folder / STANDING).touch()


def _call(command: list[str], folder: Path, site: str, message: str) -> bool:
    """No shell reads the message: it goes to standard input, and into the environment."""
    try:
        subprocess.run(
            command,
            cwd=folder,
            input=f"{message}\n",
            text=True,
            env=os.environ | {"CASTALIA_SITE": site, "CASTALIA_MESSAGE": message},
            timeout=SECONDS_ALLOWED,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        print(f"The command under on_failure failed too: {error}", file=sys.stderr)
        return False
    return True
