"""What people ask of the ledger."""

import re
from collections.abc import Iterator
from datetime import timedelta

from sqlalchemy import Connection, case, delete, exists, func, select, update

from mission.errors import Refused
from mission.ledger import locks
from mission.ledger import tables as t
from mission.model.events import Entry
from mission.model.rows import AttemptRow, MissionRow
from mission.model.values import NAME

EVENTS_AT_ONCE = 2000
ID_BYTES = 8


def resolve(connection: Connection, prefix: str) -> str:
    start = prefix.strip().lower()
    named = t.missions.c.id == start if len(start) == 2 * ID_BYTES else t.missions.c.id.startswith(start)
    query = select(t.missions.c.id).where(named).limit(6)
    found: list[str] = list(connection.execute(query).scalars()) if re.fullmatch("[0-9a-f]+", start) else []
    if not found:
        raise Refused(f"there is no mission `{prefix}`; `mission list` shows them")
    if len(found) > 1:
        raise Refused(f"`{prefix}` starts several ids ({', '.join(found[:5])}); type more of it")
    return found[0]


def newest(connection: Connection, most: int) -> list[MissionRow]:
    query = select(t.missions).order_by(t.missions.c.created_at.desc()).limit(most)
    return [MissionRow.model_validate(dict(row)) for row in connection.execute(query).mappings()]


def page(connection: Connection, mission_id: str, after: int, most: int = EVENTS_AT_ONCE) -> list[Entry]:
    columns = (t.events.c[name] for name in Entry._fields)
    query = select(*columns).where(t.events.c.mission_id == mission_id, t.events.c.seq > after)
    return [Entry(*row) for row in connection.execute(query.order_by(t.events.c.seq).limit(most))]


def entries(connection: Connection, mission_id: str, after: int = 0) -> Iterator[Entry]:
    while found := page(connection, mission_id, after):
        yield from found
        after = found[-1].seq


def attempts_of(connection: Connection, mission_id: str, task: str | None) -> list[AttemptRow]:
    """Those that did start, oldest first."""
    if task and not NAME.fullmatch(task):
        return []
    own = t.attempts.c
    query = select(t.attempts).where(own.mission_id == mission_id, own.task == task, own.started_at.is_not(None))
    found = connection.execute(query.order_by(own.claimed_at)).mappings()
    return [AttemptRow.model_validate(dict(row)) for row in found]


def busy(connection: Connection) -> bool:
    running = exists().where(t.missions.c.status == "running")
    being_planned = exists().where(t.missions.c.status == "created", t.missions.c.consulting.is_not(None))
    return bool(connection.execute(select(running | being_planned)).scalar())


def unfinished(connection: Connection) -> bool:
    return bool(connection.execute(select(exists().where(t.missions.c.outcome.is_(None)))).scalar())


def waits_for_fleet(connection: Connection, mission_id: str) -> bool:
    waiting = exists().where(t.tasks.c.mission_id == mission_id, t.tasks.c.on_fleet)
    return bool(connection.execute(select(waiting)).scalar())


def forget_fleet(connection: Connection) -> None:
    """For a stack that has just started, and so knows that every earlier process is dead."""
    connection.execute(delete(t.members))
    moving = t.attempts.c.status.in_(["claimed", "running", "reported"])
    long_ago = func.now() - timedelta(days=1)
    lease_until = case((t.attempts.c.lease_until.is_not(None) & (t.attempts.c.status != "reported"), func.now()))
    connection.execute(update(t.attempts).where(moving).values(lease_until=lease_until, sent_at=long_ago))


def prune(connection: Connection, age: timedelta) -> tuple[int, int, int]:
    """Delete missions that ended that long ago, and artifacts that no mission holds. Counts both, and the bytes."""
    locks.hold(connection, "artifacts")
    missions = connection.execute(delete(t.missions).where(t.missions.c.ended_at <= func.now() - age)).rowcount
    unheld = ~exists().where(t.holdings.c.sha256 == t.artifacts.c.sha256)
    sizes = connection.execute(delete(t.artifacts).where(unheld).returning(t.artifacts.c.size)).scalars().all()
    return missions, len(sizes), sum(sizes)
