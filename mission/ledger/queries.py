"""What people ask of the ledger."""

import re
from collections.abc import Iterator
from datetime import timedelta

from mission.domain.events import StoredEvent
from mission.domain.rows import AttemptRow
from mission.domain.values import NAME
from mission.errors import Refused, Unknown
from mission.ledger import locks
from mission.ledger.connection import Connection, column, records, value

EVENTS_AT_ONCE = 2000
ID_BYTES = 8

COLUMNS = ", ".join(StoredEvent._fields)
PAGE = f"SELECT {COLUMNS} FROM mission.events WHERE mission_id = %s AND seq > %s ORDER BY seq LIMIT %s"
BUSY = """
    SELECT EXISTS (SELECT FROM mission.missions WHERE status = 'running')
        OR EXISTS (SELECT FROM mission.missions WHERE status = 'created' AND consulting IS NOT NULL)
"""
FORGET_LEASES = """
    UPDATE mission.attempts
    SET lease_until = CASE WHEN lease_until IS NOT NULL AND status <> 'reported' THEN now() END,
        sent_at = now() - interval '1 day'
    WHERE status IN ('claimed', 'running', 'reported')
"""
UNHELD = """
    DELETE FROM mission.artifacts a WHERE NOT EXISTS (SELECT FROM mission.holdings WHERE sha256 = a.sha256)
    RETURNING size
"""


def resolve(connection: Connection, prefix: str) -> str:
    start = prefix.strip().lower()
    query = "SELECT id FROM mission.missions WHERE id >= %s ORDER BY id LIMIT 6"
    after: list[str] = column(connection, query, [start]) if re.fullmatch("[0-9a-f]+", start) else []
    if not (found := [mission_id for mission_id in after if mission_id.startswith(start)]):
        raise Unknown(f"there is no mission `{prefix}`; `mission list` shows them")
    if len(found) > 1:
        raise Refused(f"`{prefix}` starts several ids ({', '.join(found[:5])}); type more of it")
    return found[0]


def page(connection: Connection, mission_id: str, after: int, most: int = EVENTS_AT_ONCE) -> list[StoredEvent]:
    return [StoredEvent(*row) for row in connection.execute(PAGE, [mission_id, after, most]).fetchall()]


def entries(connection: Connection, mission_id: str, after: int = 0) -> Iterator[StoredEvent]:
    while found := page(connection, mission_id, after):
        yield from found
        after = found[-1].seq


def attempts_of(connection: Connection, mission_id: str, task: str) -> list[AttemptRow]:
    """Those that did start, oldest first."""
    query = "SELECT * FROM mission.attempts WHERE mission_id = %s AND task = %s AND started_at IS NOT NULL"
    found = records(connection, f"{query} ORDER BY claimed_at", [mission_id, task]) if NAME.fullmatch(task) else []
    return list(map(AttemptRow.model_validate, found))


def busy(connection: Connection) -> bool:
    return bool(value(connection, BUSY))


def unfinished(connection: Connection) -> bool:
    return bool(value(connection, "SELECT EXISTS (SELECT FROM mission.missions WHERE outcome IS NULL)"))


def waits_for_fleet(connection: Connection, mission_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM mission.tasks WHERE mission_id = %s AND on_fleet)"
    return bool(value(connection, query, [mission_id]))


def forget_fleet(connection: Connection) -> None:
    """For a stack that has just started, and so knows that every earlier process is dead."""
    connection.execute("DELETE FROM mission.members")
    connection.execute(FORGET_LEASES)


def prune(connection: Connection, age: timedelta) -> tuple[int, int, int]:
    """Delete missions that ended that long ago, and artifacts that no mission holds. Counts both, and the bytes."""
    locks.hold(connection, "artifacts")
    missions = connection.execute("DELETE FROM mission.missions WHERE ended_at <= now() - %s", [age]).rowcount
    sizes = column(connection, UNHELD)
    return missions, len(sizes), sum(sizes)
