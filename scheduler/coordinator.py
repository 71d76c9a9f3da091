"""The coordinator. It keeps nothing of its own, so any number may run and any may die."""

import logging
import time

from mission.broker import Broker
from mission.errors import MissionError, Unavailable
from mission.ledger.connection import Ledger
from mission.model.events import TaskBlocked
from scheduler.dispatch import claim_round
from scheduler.recovery import recover

TICK_SECONDS = 0.5
LONGEST_PATIENCE_SECONDS = 3

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, ledger: Ledger, broker: Broker, lease_seconds: float) -> None:
        self._ledger, self._broker = ledger, broker
        self._patience_seconds = min(lease_seconds, LONGEST_PATIENCE_SECONDS)
        self._reachable_since: float | None = None

    def advance(self) -> None:
        """Claim what can run now. A submission and a verdict call this, so that no hop waits for a tick."""
        while True:
            states = claim_round(self._ledger)
            for state in states:
                self._broker.deliver(state)
            # A task that turned out to need approval has left its slot free for another.
            if not any(entry.type == TaskBlocked.type for state in states for entry in state.entries):
                return

    def tick(self) -> None:
        """Ticks alone are enough to finish any mission."""
        try:
            self._reachable_since = self._reachable_since or time.monotonic()
            # While the ledger was down no one could renew a lease or be heard from, so give them time to.
            settled = time.monotonic() - self._reachable_since > self._patience_seconds
            recover(self._ledger, self._broker, self._patience_seconds, trust_leases=settled)
            self.advance()
        except MissionError as error:
            if isinstance(error, Unavailable):
                self._reachable_since = None
            log.warning("tick given up: %s", error)
