"""Keeping an attempt's lease while its work runs, and stopping the work once the attempt is no longer ours."""

import logging
import threading
import time

from mission.errors import MissionError
from mission.ledger import leases, live_logs
from tasks.runtime import Runtime
from workers.interrupt import StopSignal
from workers.output_log import Log

PULSE_SECONDS = 0.5
# However long the lease, a cancel is noticed within this.
LONGEST_RENEWAL_SECONDS = 2

log = logging.getLogger(__name__)


def keep(runtime: Runtime, token: str, take: int, output: Log | None, stop: StopSignal, over: threading.Event) -> None:
    renewal_seconds = min(runtime.lease_seconds / 4, LONGEST_RENEWAL_SECONDS)
    renewed, sent = time.monotonic(), 0
    while not over.wait(min(PULSE_SECONDS, renewal_seconds)):
        printed = output.since(sent) if output else b""
        if not printed and time.monotonic() - renewed < renewal_seconds:
            continue
        try:
            with runtime.ledger.transaction() as connection:
                if not leases.renew(connection, token, take, runtime.lease_seconds):
                    stop.set()
                    return
                if printed:
                    live_logs.append(connection, token, sent, printed)
        except MissionError as error:
            # The work goes on. If the lease is gone when the ledger is back, the next renewal says so.
            log.warning("can't renew a lease: %s", error)
        else:
            renewed, sent = time.monotonic(), sent + len(printed)
