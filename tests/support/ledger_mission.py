"""Changes one mission on the real tables."""

from contextlib import contextmanager

from mission.ledger import unit_of_work


@contextmanager
def change_mission(ledger, mission_id):
    """Yield a mission's State under its lock, and commit what the block did to it."""
    with ledger.transaction() as session, unit_of_work.lock_state(session, mission_id) as state:
        yield state
