"""Runs recovery and dispatch. A coordinator keeps nothing that it can't lose, so any number may run and any may die."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from mission.broker import Broker
from mission.domain.events import Consulted, Event, TaskBlocked
from mission.errors import MissionError, Unavailable
from mission.ledger import membership
from mission.ledger.connection import Ledger
from mission.ledger.unit_of_work import UnitOfWork, committed
from scheduler.dispatch import carry_out, plan_round
from scheduler.lease_clock import LeaseClock
from scheduler.recovery import recover
from scheduler.set_aside import LOCK_WAIT_SECONDS, SetAside, is_one_missions

LONGEST_GRACE_SECONDS = 3

log = logging.getLogger(__name__)


class Coordinator:
    def __init__(self, ledger: Ledger, broker: Broker, lease_seconds: float, name: str = "") -> None:
        """`name` is the id of this process's heartbeats."""
        self._ledger, self._broker = ledger, broker
        self._grace_seconds = min(lease_seconds, LONGEST_GRACE_SECONDS)
        self._clock, self._aside = LeaseClock(lease_seconds, name), SetAside()

    def tick(self) -> bool:
        """Recover what is overdue, dispatch, and return whether that worked. Ticks alone finish any mission."""
        try:
            if recover(self._ledger, self._broker, self._grace_seconds, self._clock, self._aside):
                self._dispatch(all_missions=True)
        except MissionError as error:
            if isinstance(error, Unavailable):
                self._clock.note_outage()
            log.warning("tick given up: %s", error)
            return False
        return True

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
            dispatched = carry_out(unit, plan_round(unit, self._aside)) if possible else not changed
            unit.flush()
            membership.add_scores(session, [mission.id for mission in changed if mission.outcome == "verified"])
        self._broker.deliver(*unit.states.values())
        if _recorded(unit, TaskBlocked) or not dispatched:
            self.try_dispatch()

    def _dispatch(self, all_missions: bool, only: str | None = None) -> None:
        while True:
            involved: set[str] = set()
            try:
                with committed(self._ledger, then=self._broker.deliver) as unit:
                    # One round at a time over the whole fleet, or two schedulers would fill the same slots.
                    unit.session.lock("dispatch")
                    planned = plan_round(unit, self._aside, all_missions, only)
                    if involved := planned.missions:
                        unit.session.limit_lock_waits(LOCK_WAIT_SECONDS)
                        carry_out(unit, planned)
            except Exception as error:
                if not (involved and is_one_missions(error)):
                    raise
                if only:
                    self._aside.add(only, error)
                    return
                # One at a time shows which of them it was.
                for mission_id in sorted(involved):
                    self._dispatch(all_missions=True, only=mission_id)
                return
            # A task that turns out to need approval leaves its slot free for another round.
            if not _recorded(unit, TaskBlocked):
                return


def _recorded(unit: UnitOfWork, kind: type[Event]) -> bool:
    return any(entry.type == kind.type for state in unit.states.values() for entry in state.entries)
