"""The `scheduler` role: Celery beat, ticking the coordinator."""

import logging
import signal
import time
from functools import partial
from typing import Any

from celery import beat

from mission.domain.fleet import FleetMember
from mission.errors import Unavailable
from mission.system.threads import start_vital
from scheduler import webhook
from scheduler.lease_clock import TICK_SECONDS
from tasks.runtime import Heartbeat, Runtime

SHORTEST_STALL_SECONDS = 10

log = logging.getLogger(__name__)


def run_scheduler(runtime: Runtime) -> None:
    sender = None
    if hook := runtime.config.webhook:
        sender = webhook.Sender(runtime.ledger, hook.url, runtime.config.read([hook.secret])[hook.secret])
    # It has a thread of its own, so that a slow receiver holds up no tick.
    start_vital("webhook", partial(webhook.send_forever, runtime.ledger, sender))

    ticked_at = time.monotonic()

    def require_ticks() -> None:
        if time.monotonic() > ticked_at + max(runtime.lease_seconds, SHORTEST_STALL_SECONDS):
            raise Unavailable("its ticks fail or hang; see its log")

    class InProcessScheduler(beat.Scheduler):
        """Keeps no schedule file, and runs each tick itself: ticks can't pile up in a queue, nor wait on a broker."""

        producer: Any = None

        def adjust(self, n: float, drift: float = 0) -> float:
            """Leave the wait as it is. Beat would wake 10 ms early, and spin until the tick is due."""
            return n

        def apply_entry(self, entry: Any, producer: Any = None) -> None:
            nonlocal ticked_at
            try:
                if runtime.coordinator.tick():
                    ticked_at = time.monotonic()
            except Exception:
                # Every other mission depends on the next tick.
                log.exception("tick failed")

    app = runtime.broker.app
    app.conf.beat_schedule = {"advance": {"task": "mission.advance", "schedule": TICK_SECONDS}}
    service = beat.Service(app, max_interval=1, scheduler_cls=InProcessScheduler)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: service.stop())
    member = FleetMember(id=runtime.name, role="scheduler", policy=runtime.config.policy)
    with Heartbeat(runtime, member, require_ticks).running():
        service.start()
