"""What every role has: its name, the ledger, the broker, and a heartbeat that tells the ledger that it is alive."""

import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from mission.broker import Broker
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import FleetMember
from mission.domain.outages import StoreFault
from mission.domain.records import Blob
from mission.errors import MissionError, Refused, Unavailable
from mission.ledger import aggregates, large_artifacts, membership, schema_version
from mission.ledger.connection import Ledger
from mission.local.home import of_ledger
from mission.system.threads import start_vital
from scheduler.coordinator import Coordinator
from scheduler.lease_clock import heartbeat_seconds
from tasks.self_check import SelfCheck, Test

T = TypeVar("T")

RETRY_SECONDS = 0.5
SHORTEST_STALL_SECONDS = 5
LAST_HEARTBEAT_SECONDS = 5

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, role: str, settings: Settings, local: bool) -> None:
        database_url, broker_url = settings.urls()
        self.settings = settings
        # On the local stack the operator and the user are one person, on one machine.
        self.local = local
        self.config = Config.load(settings.config)
        self.name = f"{role}-{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}"
        self.lease_seconds = settings.lease_seconds
        stall_seconds = max(2 * self.lease_seconds, SHORTEST_STALL_SECONDS)
        self.ledger = Ledger(database_url, stall_seconds, home=of_ledger(settings), store=settings.artifacts)
        self.broker = Broker(broker_url)
        self.coordinator = Coordinator(self.ledger, self.broker, self.lease_seconds, self.name)
        with self.ledger.transaction() as session:
            schema_version.require_current(session)

    def require_same_store(self) -> None:
        """Raise `StoreFault` if this role was not given the store that the ledger uses."""
        try:
            with self.ledger.transaction() as session:
                large_artifacts.require_same_store(session)
        except StoreFault:
            raise
        except Unavailable:
            # An outage of the ledger is no fault of this role's.
            return

    def read(self, blob: Blob) -> Iterator[bytes]:
        """Read stored bytes, waiting out an outage of Postgres at any point on the way."""
        return self.ledger.artifacts.read(blob, retry=retry_while_unavailable)

    def first_pieces(self, hashes: Collection[str]) -> dict[str, bytes]:
        return retry_while_unavailable(lambda: self.ledger.artifacts.first_pieces(hashes))

    def snapshot(self) -> tuple[datetime, dict[str, object]]:
        with self.ledger.transaction(snapshot=True) as session:
            return aggregates.snapshot(session)


def retry_while_unavailable(step: Callable[[], T]) -> T:
    """Repeat a step until the ledger is back. Finished work is worth more than a slot that could do nothing anyway."""
    warned = False
    while True:
        try:
            return step()
        except Unavailable as error:
            if not warned:
                log.warning("waiting for the ledger: %s", error)
            warned = True
            time.sleep(RETRY_SECONDS)


class Heartbeat:
    def __init__(self, runtime: Runtime, member: FleetMember, *tests: Test) -> None:
        self._runtime, self._member = runtime, member
        self._check = SelfCheck([*tests, runtime.broker.check])
        self._wake = threading.Event()
        self._ended = False
        self._refusal: Refused | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Send heartbeats during the block. They have a thread, as Celery's timer stops while the broker is away."""
        self._announce()
        thread = start_vital("heartbeat", self._repeat)
        start_vital("self-check", lambda: self._check.repeat(heartbeat_seconds(self._runtime.lease_seconds)))
        try:
            yield
        finally:
            self._ended = True
            self.drain()
            thread.join(LAST_HEARTBEAT_SECONDS)
        if self._refusal:
            raise self._refusal

    def drain(self) -> None:
        """Offer no more slots. The pool stays present for two leases, so a restart blocks nothing."""
        self._member = self._member.model_copy(update={"slots": 0})
        self._wake.set()

    def _repeat(self) -> None:
        usual = wait = heartbeat_seconds(self._runtime.lease_seconds)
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
            except Exception as error:
                log.warning("can't be heard: %s", error, exc_info=not isinstance(error, MissionError))
                wait = min(usual, RETRY_SECONDS)

    def _announce(self) -> None:
        gone = self._ended and self._member.role != "worker"
        state = {"fault": self._check.fault, "slots": 0 if self._check.is_unfit else self._member.slots}
        member = self._member.model_copy(update=state)
        with self._runtime.ledger.transaction(durable=False) as session:
            schema_version.require_current(session)
            membership.heartbeat(session, member, 0 if gone else 2 * self._runtime.lease_seconds)
