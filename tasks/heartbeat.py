"""Tells the ledger, every few seconds, that a role is alive."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mission.domain.fleet import Member
from mission.errors import MissionError, Refused
from mission.ledger import membership, schema_version
from tasks.runtime import RETRY_SECONDS, Runtime

LONGEST_INTERVAL_SECONDS = 5

log = logging.getLogger(__name__)


class Heartbeat:
    def __init__(self, runtime: Runtime, member: Member) -> None:
        self._runtime, self._member = runtime, member
        self._wake = threading.Event()
        self._ended = False
        self._refusal: Refused | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Send heartbeats during the block. They have a thread, as Celery's timer stops while the broker is away."""
        self._announce()
        thread = threading.Thread(target=self._repeat, name="heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._ended = True
            self.drain()
            thread.join(LONGEST_INTERVAL_SECONDS)
        if self._refusal:
            raise self._refusal

    def drain(self) -> None:
        """Offer no more slots. The pool stays present for two leases, so a restart blocks nothing."""
        self._member = self._member.model_copy(update={"slots": 0})
        self._wake.set()

    def _repeat(self) -> None:
        usual = wait = min(self._runtime.lease_seconds / 3, LONGEST_INTERVAL_SECONDS)
        last = False
        while not last:
            self._wake.wait(wait)
            self._wake.clear()
            last, wait = self._ended, usual
            try:
                self._announce()
            except Refused as refusal:
                # The schema has moved on under this process, which must not write to what it doesn't know.
                if not last:
                    self._refusal = refusal
                    os.kill(os.getpid(), signal.SIGTERM)
                return
            except MissionError as error:
                log.warning("can't be heard: %s", error)
                wait = min(usual, RETRY_SECONDS)

    def _announce(self) -> None:
        gone = self._ended and self._member.role != "worker"
        with self._runtime.ledger.transaction() as session:
            schema_version.require_current(session)
            membership.heartbeat(session, self._member, 0 if gone else 2 * self._runtime.lease_seconds)
            if self._member.role == "scheduler":
                membership.delete_stale(session)
