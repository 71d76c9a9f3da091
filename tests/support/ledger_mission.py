"""One mission on the real tables, driven as a MemoryMission is."""

from contextlib import contextmanager
from datetime import timedelta

from mission.ledger import leases, scheduling, unit_of_work
from mission.ledger.connection import Ledger
from mission.proof.ledger_audit import audit_ledger
from tests.support.memory_mission import TICK

ROLES = ("operator", "scheduler", "worker", "verifier")


@contextmanager
def connect_as_each_role(fleet):
    """Yield a Ledger for each database role, by its name."""
    ledgers = {role: Ledger(fleet.url(f"mission_{role}")) for role in ROLES}
    try:
        yield ledgers
    finally:
        for ledger in ledgers.values():
            ledger.close()


@contextmanager
def change_mission(ledger, mission_id):
    """Yield a mission's State under its lock, and commit what the block did to it."""
    with ledger.transaction() as session, unit_of_work.lock_state(session, mission_id) as state:
        yield state


class LedgerMission:
    """`now` has to be in the past, so that every wait that the rules set is over by the database's own clock."""

    def __init__(self, ledgers, mission_id, now, files=None):
        """`files` maps each blob that the history will name to a file with its bytes."""
        self._ledgers, self.id, self.now, self.history = ledgers, mission_id, now, []
        with ledgers["operator"].transaction() as session:
            unit_of_work.reserve_mission(session, mission_id, None)
            ledgers["operator"].artifacts.put(session, {mission_id: files or {}})

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)

    @contextmanager
    def change(self, role="operator"):
        self.now += TICK
        with (
            self._ledgers[role].transaction(durable=False) as session,
            unit_of_work.lock_state(session, self.id) as state,
        ):
            state.now = self.now
            yield state
        self.history += state.entries

    def take_report(self, token):
        with self._ledgers["verifier"].transaction(durable=False) as session:
            # The lease is over at once, so any number of verifiers may be at work on it.
            scheduling.end_verifier_leases(session, [token])
            # The others are held meanwhile, as they would be by other verifiers.
            others = "UPDATE mission.attempts SET lease_until = %s WHERE status = 'reported' AND token <> %s"
            session.driver.execute(others, [self.now, token])
            taken = leases.take_reports(session, 0).attempts
        return taken[0][1].verifier_epoch if taken else None

    def audit(self):
        _, stored = audit_ledger(self._ledgers["operator"], self.id)
        assert stored == self.history
