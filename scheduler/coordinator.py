"""Runs recovery and dispatch. A coordinator keeps no state of its own, so any number may run and any may die."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mission.broker import Broker
from mission.domain.events import Consulted, Event, TaskBlocked
from mission.errors import MissionError, Unavailable
from mission.ledger import membership
from mission.ledger.connection import Ledger
from mission.ledger.unit_of_work import UnitOfWork, committed
from scheduler.dispatch import claim_round
from scheduler.recovery import recover

TICK_SECONDS = 0.5
LONGEST_GRACE_SECONDS = 3

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, ledger: Ledger, broker: Broker, lease_seconds: float) -> None:
        self._ledger, self._broker = ledger, broker
        self._grace_seconds = min(lease_seconds, LONGEST_GRACE_SECONDS)
        self._reachable_since: float | None = None

    def tick(self) -> None:
        """Recover what is overdue, and dispatch. Ticks alone are enough to finish any mission."""
        try:
            self._reachable_since = self._reachable_since or time.monotonic()
            # While the ledger was down no one could renew a lease or send a heartbeat, so give them time to.
            settled = time.monotonic() - self._reachable_since > self._grace_seconds
            if recover(self._ledger, self._broker, self._grace_seconds, trust_leases=settled):
                self._dispatch(all_missions=True)
        except MissionError as error:
            if isinstance(error, Unavailable):
                self._reachable_since = None
            log.warning("tick given up: %s", error)

    def try_dispatch(self) -> None:
        """Claim what can run now. A submission and a verdict call this, so that no step waits for a tick."""
        try:
            self._dispatch(all_missions=False)
        except MissionError as error:
            log.warning("dispatch left to the next tick: %s", error)

    @contextmanager
    def commit_and_dispatch(self) -> Iterator[UnitOfWork]:
        """Open a unit of work for a verifier, and commit its changes together with the claims that they allow."""
        with self._ledger.transaction() as session:
            yield (unit := UnitOfWork(session))
            changed = [state.mission for state in unit.states.values() if state.entries]
            # Until it is written, a mission that was consulting a model shows no candidates. The lock is only tried,
            # since whoever has it may be waiting for a mission's.
            possible = changed and not _recorded(unit, Consulted) and session.try_lock("dispatch")
            dispatched = claim_round(unit) if possible else not changed
            unit.flush()
            membership.add_scores(session, [mission.id for mission in changed if mission.outcome == "verified"])
        self._broker.deliver(*unit.states.values())
        if _recorded(unit, TaskBlocked) or not dispatched:
            self.try_dispatch()

    def _dispatch(self, all_missions: bool) -> None:
        while True:
            with committed(self._ledger, then=self._broker.deliver) as unit:
                # One round at a time over the whole fleet, or two schedulers would fill the same slots.
                unit.session.lock("dispatch")
                claim_round(unit, all_missions)
            # A task that turns out to need approval leaves its slot free for another round.
            if not _recorded(unit, TaskBlocked):
                return


def _recorded(unit: UnitOfWork, kind: type[Event]) -> bool:
    return any(entry.type == kind.type for state in unit.states.values() for entry in state.entries)
