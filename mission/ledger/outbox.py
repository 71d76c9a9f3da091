"""The webhook's outbox. A notice commits with the change that it tells of, and stays until it has been received."""

from typing import Any

from mission.ledger.connection import LedgerSession, records

FIRST_WAIT_SECONDS = 2
LONGEST_WAIT_SECONDS = 600

NEXT = """
    UPDATE mission.notices n SET tries = tries + 1, due = now() + make_interval(secs => %s)
    WHERE (mission_id, seq) = (
        SELECT mission_id, seq FROM mission.notices WHERE due <= now() ORDER BY due LIMIT 1 FOR UPDATE SKIP LOCKED
    ) RETURNING n.*
"""
THIS = "mission_id = %(mission_id)s AND seq = %(seq)s"
BACKOFF = f"least({FIRST_WAIT_SECONDS} * 2 ^ least(tries - 1, 20), {LONGEST_WAIT_SECONDS})"

Notice = dict[str, Any]


def lease_next(connection: LedgerSession, lease_seconds: float) -> Notice | None:
    """It comes due again after `lease_seconds`, in case its sender dies."""
    return next(iter(records(connection, NEXT, [lease_seconds])), None)


def delete(connection: LedgerSession, notice: Notice) -> None:
    connection.execute(f"DELETE FROM mission.notices WHERE {THIS}", notice)


def retry_later(connection: LedgerSession, notice: Notice) -> None:
    connection.execute(f"UPDATE mission.notices SET due = now() + {BACKOFF} * interval '1 s' WHERE {THIS}", notice)


def delete_untried(connection: LedgerSession) -> None:
    """Those that no scheduler has tried in a minute, which shows that none has a webhook."""
    connection.execute("DELETE FROM mission.notices WHERE tries = 0 AND due < now() - interval '1 minute'")
