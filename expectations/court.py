"""Great Expectations in a process of its own, so that its slow import runs beside a build."""

import atexit
import json
import subprocess
import sys
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from expectations.suites import Tolerances
from expectations.verdict import Verdict

_one_at_a_time = threading.Lock()


@cache
def summon() -> subprocess.Popen[str]:
    """Starts the judge, without waiting for it."""
    process = subprocess.Popen(
        # -P keeps the user's folder, which may have an `expectations` of its own, off the path.
        [sys.executable, "-P", "-m", "expectations.judge"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # Ctrl-C is not for it; it ends with its input
    )
    atexit.register(process.kill)
    return process


def judge(gate: str, measures: Sequence[dict[str, Any]], tolerances: Tolerances) -> Verdict:
    with _one_at_a_time:
        if summon().poll() is not None:  # it may have waited long, in a notebook or a server
            summon.cache_clear()
        process, answer = summon(), ""
        assert process.stdin and process.stdout
        try:
            question = json.dumps([gate, measures, tolerances.model_dump()])
            print(question, file=process.stdin, flush=True)
            answer = process.stdout.readline()
        finally:
            if not answer:  # a late one must not be taken for that to the next question
                process.kill()
                process.wait()
    if not answer:
        raise ChildProcessError("The process that judges the gates ended. Is there enough memory?")
    return Verdict.model_validate_json(answer)
