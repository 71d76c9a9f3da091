"""Pruning old missions, and resetting the fleet."""

from datetime import timedelta

from sqlmodel import and_, case, col, delete, exists, func, update

from mission.ledger.scheduling import IS_IN_FLIGHT
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Artifacts, Attempts, Holdings, Members, Missions


def reset_fleet(session: LedgerSession) -> None:
    """Forget all members, end all leases and make all messages late. This is for a stack that has just started."""
    session.exec(delete(Members))
    with_worker = and_(col(Attempts.lease_until).is_not(None), Attempts.status != "reported")
    in_flight = update(Attempts).where(IS_IN_FLIGHT).values(not_before=None)
    session.exec(in_flight.values(lease_until=case((with_worker, func.now())), sent_at=func.now() - timedelta(days=1)))


def prune(session: LedgerSession, age: timedelta, dry_run: bool = False) -> tuple[int, int, int]:
    """Delete missions that ended `age` ago, and artifacts that no mission holds. Count both, and the bytes."""
    session.lock("artifacts")
    with session.begin_nested() as savepoint:
        missions = session.exec(delete(Missions).where(col(Missions.ended_at) <= func.now() - age)).rowcount
        is_held = exists().where(col(Holdings.sha256) == Artifacts.sha256)
        sizes = session.scalars(delete(Artifacts).where(~is_held).returning(col(Artifacts.size))).all()
        if dry_run:
            savepoint.rollback()
    return missions, len(sizes), sum(sizes)
