"""The `scheduler` role: Celery beat, ticking the coordinator."""

import logging
import signal
import threading
from typing import Any

from celery import beat

from mission.domain.fleet import Member
from scheduler import webhook
from scheduler.coordinator import TICK_SECONDS
from tasks.runtime import Heartbeat, Runtime

log = logging.getLogger(__name__)


def run_scheduler(runtime: Runtime) -> None:
    sender = None
    if hook := runtime.config.webhook:
        sender = webhook.Sender(runtime.ledger, hook.url, runtime.config.read([hook.secret])[hook.secret])
    # It has a thread of its own, so that a slow receiver holds up no tick.
    threading.Thread(target=webhook.send_forever, args=(runtime.ledger, sender), name="webhook", daemon=True).start()

    class InProcessScheduler(beat.Scheduler):
        """Keeps no schedule file, and runs each tick itself: ticks can't pile up in a queue, nor wait on a broker."""

        producer: Any = None

        def adjust(self, n: float, drift: float = 0) -> float:
            """Leave the wait as it is. Beat would wake 10 ms early, and spin until the tick is due."""
            return n

        def apply_entry(self, entry: Any, producer: Any = None) -> None:
            try:
                runtime.coordinator.tick()
            except Exception:
                # Every other mission depends on the next tick.
                log.exception("tick failed")

    app = runtime.broker.app
    app.conf.beat_schedule = {"advance": {"task": "mission.advance", "schedule": TICK_SECONDS}}
    service = beat.Service(app, max_interval=1, scheduler_cls=InProcessScheduler)
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: service.stop())
    with Heartbeat(runtime, Member(id=runtime.name, role="scheduler", policy=runtime.config.policy)).running():
        service.start()
