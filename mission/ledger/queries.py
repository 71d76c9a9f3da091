"""What people ask of the ledger."""

import re
from collections.abc import Iterator

from mission.domain.events import StoredEvent
from mission.domain.rows import AttemptRow
from mission.domain.values import NAME
from mission.errors import Refused, Unknown
from mission.ledger.connection import LedgerSession, column, records, value

EVENTS_AT_ONCE = 2000
ID_BYTES = 8

COLUMNS = ", ".join(StoredEvent._fields)
PAGE = f"SELECT {COLUMNS} FROM mission.events WHERE mission_id = %s AND seq > %s ORDER BY seq LIMIT %s"
BUSY = """
    SELECT EXISTS (SELECT FROM mission.missions WHERE status = 'running')
        OR EXISTS (SELECT FROM mission.missions WHERE status = 'created' AND consulting IS NOT NULL)
"""


def resolve(connection: LedgerSession, prefix: str) -> str:
    start = prefix.strip().lower()
    query = "SELECT id FROM mission.missions WHERE id >= %s ORDER BY id LIMIT 6"
    after: list[str] = column(connection, query, [start]) if re.fullmatch("[0-9a-f]+", start) else []
    if not (found := [mission_id for mission_id in after if mission_id.startswith(start)]):
        raise Unknown(f"there is no mission `{prefix}`; `mission list` shows them")
    if len(found) > 1:
        raise Refused(f"`{prefix}` starts several ids ({', '.join(found[:5])}); type more of it")
    return found[0]


def event_page(connection: LedgerSession, mission_id: str, after: int, most: int = EVENTS_AT_ONCE) -> list[StoredEvent]:
    return [StoredEvent(*row) for row in connection.execute(PAGE, [mission_id, after, most]).fetchall()]


def entries(connection: LedgerSession, mission_id: str, after: int = 0) -> Iterator[StoredEvent]:
    while found := event_page(connection, mission_id, after):
        yield from found
        after = found[-1].seq


def started_attempts(connection: LedgerSession, mission_id: str, task: str) -> list[AttemptRow]:
    """Those that did start, oldest first."""
    query = "SELECT * FROM mission.attempts WHERE mission_id = %s AND task = %s AND started_at IS NOT NULL"
    found = records(connection, f"{query} ORDER BY claimed_at", [mission_id, task]) if NAME.fullmatch(task) else []
    return list(map(AttemptRow.model_validate, found))


def any_active(connection: LedgerSession) -> bool:
    return bool(value(connection, BUSY))


def any_unfinished(connection: LedgerSession) -> bool:
    return bool(value(connection, "SELECT EXISTS (SELECT FROM mission.missions WHERE outcome IS NULL)"))


def waits_for_fleet(connection: LedgerSession, mission_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM mission.tasks WHERE mission_id = %s AND on_fleet)"
    return bool(value(connection, query, [mission_id]))
