"""The queries behind the commands: a mission's id, its events and its attempts, and whether any work is left."""

import re
from collections.abc import Iterator, Sequence

from sqlmodel import and_, col, exists, select

from mission.domain.events import StoredEvent
from mission.domain.rows import AttemptRow
from mission.domain.values import NAME
from mission.errors import Refused, Unknown
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Attempts, Events, Missions, Tasks

EVENTS_AT_ONCE = 2000
ID_BYTES = 8
MOST_IDS_SHOWN = 5

event = Events.__table__.c
EVENT_COLUMNS = {name: event[name] for name in StoredEvent._fields}


def resolve(session: LedgerSession, prefix: str) -> str:
    """Return the id of the one mission whose id starts with `prefix`."""
    start = prefix.strip().lower()
    # Unlike LIKE, a range can use the key's index under any collation.
    following = select(Missions.id).where(Missions.id >= start).order_by(Missions.id).limit(MOST_IDS_SHOWN)
    candidates = session.exec(following).all() if re.fullmatch("[0-9a-f]+", start) else []
    if not (found := [mission_id for mission_id in candidates if mission_id.startswith(start)]):
        raise Unknown(f"there is no mission `{prefix}`; `mission list` shows them")
    if len(found) > 1:
        raise Refused(f"`{prefix}` starts several ids ({', '.join(found)}); type more of it")
    return found[0]


def event_page(session: LedgerSession, mission_id: str, after: int, most: int = EVENTS_AT_ONCE) -> list[StoredEvent]:
    later = select_many(*EVENT_COLUMNS.values()).where(event.mission_id == mission_id, event.seq > after)
    return [StoredEvent(*row) for row in session.exec(later.order_by(event.seq).limit(most)).all()]


def entries(session: LedgerSession, mission_id: str, after: int = 0) -> Iterator[StoredEvent]:
    while found := event_page(session, mission_id, after):
        yield from found
        after = found[-1].seq


def started_attempts(session: LedgerSession, mission_id: str, task: str) -> Sequence[AttemptRow]:
    """List a task's attempts that did start, oldest first."""
    own = select(Attempts).where(Attempts.mission_id == mission_id, Attempts.task == task)
    started = own.where(col(Attempts.started_at).is_not(None)).order_by(col(Attempts.claimed_at))
    return session.exec(started).all() if NAME.fullmatch(task) else []


def any_active(session: LedgerSession) -> bool:
    """Say whether any mission is running, or is being planned by a model."""
    running = exists().where(col(Missions.status) == "running")
    planning = exists().where(and_(Missions.status == "created", col(Missions.consulting).is_not(None)))
    return session.exec(select(running | planning)).one()


def any_unfinished(session: LedgerSession) -> bool:
    return session.exec(select(exists().where(col(Missions.outcome).is_(None)))).one()


def waits_for_fleet(session: LedgerSession, mission_id: str) -> bool:
    return session.exec(select(exists().where(and_(Tasks.mission_id == mission_id, Tasks.on_fleet)))).one()
