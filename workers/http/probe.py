"""The `http` check: the verifier's own GET, tried until it agrees."""

import time
from collections.abc import Collection

from mission.domain.http_requests import Probe
from workers.finding import Finding
from workers.http import transport
from workers.interrupt import StopSignal, TimedOut

FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 2


def probe(wanted: Probe, allowed: Collection[str], seconds: float, stop: StopSignal) -> Finding:
    """A wrong answer or a refused connection is a failure. Having had neither when the time is up is an error."""
    last: Finding | None = None
    pause_seconds = FIRST_PAUSE_SECONDS
    try:
        with stop.after(seconds):
            while (last := once(wanted, allowed)).result == "failed":
                time.sleep(pause_seconds)
                pause_seconds = min(2 * pause_seconds, LONGEST_PAUSE_SECONDS)
    except TimedOut:
        if last is None:
            raise
    return last


def once(wanted: Probe, allowed: Collection[str]) -> Finding:
    try:
        answer = transport.get(wanted.url, allowed, follow=wanted.status not in transport.REDIRECTS)
    except transport.Unreachable as error:
        return Finding("failed", str(error))
    except transport.Unusable as error:
        return Finding("error", str(error))
    right_status = answer.status == wanted.status if wanted.status else 200 <= answer.status < 300
    if right_status and (wanted.contains or "").encode() in answer.body:
        return Finding("passed", str(answer.observation), observation=answer.observation)
    fault = (
        f"it does not contain {wanted.contains!r}" if right_status else f"its status is not {wanted.status or '2xx'}"
    )
    start = answer.body[:300].decode(errors="backslashreplace")
    return Finding("failed", f"{answer.observation}\n{fault}; it starts: {start}", observation=answer.observation)
