"""The coordinator. It keeps nothing of its own, so any number may run and any may die."""

import logging
import time
from collections.abc import Callable, Collection

from mission.broker import Broker
from mission.domain.events import TaskBlocked
from mission.errors import MissionError, Unavailable
from mission.ledger import locks, membership
from mission.ledger.connection import Ledger
from mission.ledger.unit_of_work import UnitOfWork
from mission.rules.state import State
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

    def advance(self, thorough: bool = False) -> None:
        """Claim what can run now. A submission and a verdict call this, so that no hop waits for a tick."""
        while True:
            with self._ledger.transaction() as connection:
                # One round at a time over the whole fleet, or two schedulers would fill the same slots.
                locks.acquire(connection, "dispatch")
                claim_round(unit := UnitOfWork(connection), thorough)
                unit.flush()
            if self._delivered(unit.states.values()):
                return

    def judge(self, rule: Callable[[UnitOfWork], None]) -> None:
        """Commit a verifier's changes, in one transaction with the claims that they allow."""
        with self._ledger.transaction() as connection:
            rule(unit := UnitOfWork(connection))
            judged = [state for state in unit.states.values() if state.entries]
            # Only tried, since whoever has this lock may be waiting for a mission's.
            dispatched = not judged or (locks.try_acquire(connection, "dispatch") and claim_round(unit))
            unit.flush()
            membership.add_scores(
                connection, [state.mission.id for state in judged if state.mission.outcome == "verified"]
            )
        if not (self._delivered(unit.states.values()) and dispatched):
            self.advance_if_able()

    def advance_if_able(self) -> None:
        try:
            self.advance()
        except MissionError as error:
            log.warning("dispatch left to the next tick: %s", error)

    def _delivered(self, states: Collection[State]) -> bool:
        """False if a task turned out to need approval, and so has left its slot free for another."""
        self._broker.deliver(*states)
        return not any(entry.type == TaskBlocked.type for state in states for entry in state.entries)

    def tick(self) -> None:
        """Ticks alone are enough to finish any mission."""
        try:
            self._reachable_since = self._reachable_since or time.monotonic()
            # While the ledger was down no one could renew a lease or be heard from, so give them time to.
            settled = time.monotonic() - self._reachable_since > self._patience_seconds
            if recover(self._ledger, self._broker, self._patience_seconds, trust_leases=settled):
                self.advance(thorough=True)
        except MissionError as error:
            if isinstance(error, Unavailable):
                self._reachable_since = None
            log.warning("tick given up: %s", error)
