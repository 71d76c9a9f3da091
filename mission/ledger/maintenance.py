"""Pruning old missions, and resetting the fleet."""

from datetime import timedelta

from mission.ledger import locks
from mission.ledger.connection import LedgerSession, column

FORGET_LEASES = """
    UPDATE mission.attempts
    SET lease_until = CASE WHEN lease_until IS NOT NULL AND status <> 'reported' THEN now() END, not_before = NULL,
        sent_at = now() - interval '1 day'
    WHERE status IN ('claimed', 'running', 'reported')
"""
UNHELD = """
    DELETE FROM mission.artifacts a WHERE NOT EXISTS (SELECT FROM mission.holdings WHERE sha256 = a.sha256)
    RETURNING size
"""


def reset_fleet(connection: LedgerSession) -> None:
    """For a stack that has just started, and so knows that every earlier process is dead."""
    connection.execute("DELETE FROM mission.members")
    connection.execute(FORGET_LEASES)


def prune(connection: LedgerSession, age: timedelta, dry_run: bool = False) -> tuple[int, int, int]:
    """Delete missions that ended that long ago, and artifacts that no mission holds. Counts both, and the bytes."""
    locks.acquire(connection, "artifacts")
    missions = connection.execute("DELETE FROM mission.missions WHERE ended_at <= now() - %s", [age]).rowcount
    sizes = column(connection, UNHELD)
    if dry_run:
        connection.execute("ROLLBACK AND CHAIN")
    return missions, len(sizes), sum(sizes)
