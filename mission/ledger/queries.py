"""The queries behind the commands and the dashboard. No task or attempt is read that a page has no room for."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import ColumnElement, Subquery
from sqlmodel import Text, and_, bindparam, case, cast, col, desc, exists, func, or_, select, tuple_

from mission.domain.events import Evaluated, PlanCommitted, StoredEvent, TaskClaimed, TaskKept
from mission.domain.records import Blob
from mission.domain.rows import AttemptRow, MissionRow
from mission.domain.values import NAME
from mission.errors import Refused, Unknown, Unreadable
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Artifacts, Attempts, Events, Holdings, Missions, Tasks
from mission.ledger.text_search import has_words

EVENTS_AT_ONCE = 2000
log = logging.getLogger(__name__)

ID_BYTES = 8
MOST_IDS_SHOWN = 5
LARGEST_EVENT_READ_BYTES = 2**21
# A search for this and a name finds the missions of that schedule.
OF_SCHEDULE = "schedule:"

Condition = ColumnElement[bool]

event = Events.__table__.c
EVENT_COLUMNS = {name: event[name] for name in StoredEvent._fields}
# Every poll of a wait runs this, so it is built once.
_later = and_(event.mission_id == bindparam("mission_id"), event.seq > bindparam("after"))
EVENT_PAGE = select_many(*EVENT_COLUMNS.values()).where(_later).order_by(event.seq).limit(bindparam("most"))


def resolve(session: LedgerSession, prefix: str) -> str:
    """Return the id of the one mission whose id starts with `prefix`, or for `last` that of the newest."""
    start = prefix.strip().lower()
    if start == "last" and (newest := missions(session, 1)):
        return newest[0].id
    # Unlike LIKE, a range can use the key's index under any collation.
    following = select(Missions.id).where(Missions.id >= start).order_by(Missions.id).limit(MOST_IDS_SHOWN)
    candidates = session.exec(following).all() if re.fullmatch("[0-9a-f]+", start) else []
    if not (found := [mission_id for mission_id in candidates if mission_id.startswith(start)]):
        raise Unknown(f"there is no mission `{prefix}`; `mission list` shows them")
    if len(found) > 1:
        raise Refused(f"`{prefix}` starts several ids ({', '.join(found)}); type more of it")
    return found[0]


def event_page(session: LedgerSession, mission_id: str, after: int, most: int = EVENTS_AT_ONCE) -> list[StoredEvent]:
    found = session.exec(EVENT_PAGE, params={"mission_id": mission_id, "after": after, "most": most})
    return [StoredEvent(*row) for row in found.all()]


def entries(session: LedgerSession, mission_id: str, after: int = 0) -> Iterator[StoredEvent]:
    while found := event_page(session, mission_id, after):
        yield from found
        if len(found) < EVENTS_AT_ONCE:
            return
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


def missions(
    session: LedgerSession, most: int, text: str = "", status: str = "", before: str = ""
) -> Sequence[MissionRow]:
    """List missions, newest first. A page starts after the mission `before`, so it stays put while others arrive."""
    query = select(Missions).order_by(desc(Missions.created_at), desc(Missions.id)).limit(most)
    if text.startswith(OF_SCHEDULE) and NAME.fullmatch(name := text.removeprefix(OF_SCHEDULE)):
        query = query.where(Missions.schedule == name)
    elif text:
        by_id = func.starts_with(Missions.id, text.strip().lower())
        query = query.where(or_(by_id, has_words(Missions.objective, text)))
    if status:
        query = query.where(Missions.status == status)
    if created_at := before and session.exec(select(Missions.created_at).where(Missions.id == before)).first():
        query = query.where(tuple_(Missions.created_at, Missions.id) < (created_at, before))
    with suppress(Unreadable):
        return session.exec(query).all()
    readable: list[MissionRow] = []
    for mission_id in session.scalars(query.with_only_columns(col(Missions.id))).all():
        try:
            readable += session.exec(select(Missions).where(Missions.id == mission_id)).all()
        except Unreadable as error:
            log.warning("mission %s is left out: %s", mission_id, error)
    return readable


def waiting_missions(session: LedgerSession) -> Sequence[str]:
    """List the unfinished missions that have a blocker or a proposed plan, oldest first."""
    # The document is searched as text, since Postgres won't look inside one that holds a NUL.
    has_proposal = func.strpos(cast(Missions.planning, Text), '"proposal"') > 0
    waits = or_(Missions.waiting > 0, col(Missions.blocker).is_not(None), has_proposal)
    query = select(Missions.id).where(col(Missions.outcome).is_(None), waits)
    return session.exec(query.order_by(col(Missions.created_at), Missions.id)).all()


def blocked_task_ids(session: LedgerSession, mission: MissionRow, most: int, skip: int = 0) -> Sequence[str]:
    """List the tasks that have a blocker. Those that wait for a person come first."""
    query = select(Tasks.id).where(Tasks.mission_id == mission.id, col(Tasks.blocker).is_not(None))
    query = query.order_by(col(Tasks.on_fleet), col(Tasks.position))
    return session.exec(query.offset(skip).limit(most)).all() if mission.waiting else []


def _failed(mission: MissionRow) -> ColumnElement[bool]:
    return and_(Tasks.mission_id == mission.id, Tasks.revision == mission.revision, Tasks.status == "failed")


def failed_task_ids(session: LedgerSession, mission: MissionRow, most: int, skip: int) -> Sequence[str]:
    """List the tasks that have failed. The members of groups, which may be tolerated, come last."""
    order = col(Tasks.member_of).is_not(None), col(Tasks.position)
    return session.exec(select(Tasks.id).where(_failed(mission)).order_by(*order).offset(skip).limit(most)).all()


def refused_attempts(mission: MissionRow) -> ColumnElement[bool]:
    """Match the attempts at tasks that did not pass, but for the last of each task that has failed."""
    is_last = exists().where(
        _failed(mission), col(Tasks.id) == Attempts.task, col(Tasks.failed_token) == Attempts.token
    )
    return and_(Attempts.mission_id == mission.id, Attempts.kind == "work", Attempts.status == "failed", ~is_last)


def attempts_with_usage(mission: MissionRow) -> ColumnElement[bool]:
    """Match the attempts in which an agent or a model did the work, or a host was refused."""
    # The document is searched as text, since Postgres won't look inside one that holds a NUL. It has no defaults.
    report = cast(Attempts.report, Text)
    usage, hosts, reused = (func.strpos(report, f'"{key}":') > 0 for key in ("usage", "refused_hosts", "reused"))
    has_any = or_(col(Attempts.usage).is_not(None), and_(or_(usage, hosts), ~reused))
    return and_(Attempts.mission_id == mission.id, Attempts.kind == "work", has_any)


def count_attempts(session: LedgerSession, matching: ColumnElement[bool]) -> int:
    return session.exec(select(func.count()).select_from(Attempts).where(matching)).one()


def attempt_page(session: LedgerSession, matching: ColumnElement[bool], most: int, skip: int) -> Sequence[AttemptRow]:
    """List attempts, newest first."""
    query = select(Attempts).where(matching).order_by(desc(Attempts.claimed_at), col(Attempts.token))
    return session.exec(query.offset(skip).limit(most)).all()


def reuse_counts(session: LedgerSession, mission: MissionRow) -> Sequence[tuple[str, int]]:
    """Count the tasks that are done with each other mission's outputs, the most first. A group isn't one of them."""
    query = select_many(Tasks.reused_from, func.count()).where(col(Tasks.reused_from).is_not(None))
    query = query.where(Tasks.mission_id == mission.id, Tasks.revision == mission.revision, Tasks.status == "done")
    query = query.where(col(Tasks.id).not_in(mission.groups)).group_by(Tasks.reused_from)
    return session.exec(query.order_by(desc(func.count()), col(Tasks.reused_from))).all()


def stored_missions(session: LedgerSession, mission_ids: Iterable[str | None]) -> set[str]:
    """Select those of the missions that have not been pruned."""
    wanted = sorted({each for each in mission_ids if each})
    return set(session.exec(select(Missions.id).where(col(Missions.id).in_(wanted)))) if wanted else set()


def planned_task_ids(session: LedgerSession, mission: MissionRow) -> Sequence[str]:
    """List the current plan's own tasks, which leaves out the members of its groups."""
    query = select(Tasks.id).where(Tasks.mission_id == mission.id, Tasks.revision == mission.revision)
    return session.exec(query.where(col(Tasks.member_of).is_(None)).order_by(col(Tasks.position))).all()


def _planned_tasks(mission: MissionRow) -> Subquery:
    """Select the current plan's tasks, each with the status to show. A claimed task shows its attempt's."""
    live = select(Attempts.status).where(Tasks.status == "claimed", Attempts.token == Tasks.token).scalar_subquery()
    expanded = [name for name, tally in mission.groups.items() if tally.size is not None]
    of_groups = case(
        (and_(Tasks.status == "pending", col(Tasks.id).in_(expanded)), "running"),
        (and_(col(Tasks.member_of).is_not(None), col(Tasks.cause).is_not(None)), "skipped"),
    )
    query = select(Tasks, func.coalesce(live, of_groups, Tasks.status).label("shown"))
    return query.where(Tasks.mission_id == mission.id, Tasks.revision == mission.revision).subquery()


def task_counts_by_group(session: LedgerSession, mission: MissionRow) -> dict[str, dict[str, int]]:
    """Count the tasks in each status, by their groups or else their names up to the first digit."""
    task = _planned_tasks(mission).c
    group = func.coalesce(task.member_of + ".*", func.regexp_replace(task.id, "[_.-]*[0-9].*", "*"))
    query = select(group, task.shown, func.count()).group_by(group, task.shown).order_by(func.min(task.position))
    counts: dict[str, dict[str, int]] = {}
    for name, status, count in session.exec(query):
        counts.setdefault(name, {})[status] = count
    return counts


def tasks(session: LedgerSession, mission: MissionRow, text: str, status: str, skip: int, most: int) -> Sequence[Any]:
    """List the tasks that match. Those that have failed, wait or are under way come first."""
    task = _planned_tasks(mission).c
    reused = case((task.shown == "done", task.reused_from)).label("reused_from")
    plain = task.id, task.attempts, task.pool, task.cause, task.seconds, task.member_of
    query = select_many(*plain, task.shown.label("status"), reused)
    query = query.where(has_words(task.id, text))
    if status:
        query = query.where(task.shown == status)
    order = [task.status != "failed", task.blocker.is_(None), task.status != "claimed", task.status == "done"]
    return session.exec(query.order_by(*order, task.position).offset(skip).limit(most)).all()


def members(
    session: LedgerSession, mission: MissionRow, group: str, text: str, status: str, most: int, skip: int
) -> Sequence[str]:
    """List the members that match, in the order of their items."""
    task = _planned_tasks(mission).c
    query = select(task.id).where(_is_member(task, group, text, status)).order_by(task.position)
    return session.exec(query.offset(skip).limit(most)).all()


def count_members(session: LedgerSession, mission: MissionRow, group: str, text: str, status: str) -> int:
    task = _planned_tasks(mission).c
    return session.exec(select(func.count(task.id)).where(_is_member(task, group, text, status))).one()


def _is_member(task: Any, group: str, text: str, status: str) -> ColumnElement[bool]:
    return and_(task.member_of == group, has_words(task.id, text), *([task.shown == status] if status else []))


def latest_attempts(session: LedgerSession, mission_id: str, most: int) -> Sequence[AttemptRow]:
    # No index orders a mission's attempts by time, but its events are in order.
    claims = select(event.task).where(event.mission_id == mission_id, event.type == TaskClaimed.type)
    names = session.exec(claims.order_by(desc(event.seq)).limit(most)).all()
    own = select(Attempts).where(Attempts.mission_id == mission_id, col(Attempts.task).in_(names))
    return session.exec(own.where(Attempts.status != "released").order_by(desc(Attempts.claimed_at)).limit(most)).all()


def revision_events(session: LedgerSession, mission_id: str) -> list[StoredEvent]:
    """List the events that begin, carry work into and end each revision. A very large one comes without its body."""
    body = case((func.octet_length(event.body) < LARGEST_EVENT_READ_BYTES, event.body), else_="")
    query = select_many(*(EVENT_COLUMNS | {"body": body}).values()).where(event.mission_id == mission_id)
    query = query.where(event.type.in_([PlanCommitted.type, TaskKept.type, Evaluated.type]))
    return [StoredEvent(*row) for row in session.exec(query.order_by(event.seq))]


def find_artifact(session: LedgerSession, mission_id: str, sha256: str) -> Blob | None:
    """Describe an artifact, if this mission holds it."""
    held = select(Artifacts.size).join(Holdings).where(Holdings.mission_id == mission_id, Holdings.sha256 == sha256)
    size = session.exec(held).first()
    return None if size is None else Blob(sha256=sha256, size=size)
