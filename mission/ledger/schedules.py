"""The schedules, the files that they hold, and their firings."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic import JsonValue
from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlmodel import Text, and_, bindparam, col, delete, desc, exists, func, literal, or_, select, update

from mission.domain.plans import PlannedTask, Request
from mission.domain.schedules import Firing
from mission.domain.text import one_line, suggestion
from mission.domain.values import NAME
from mission.errors import Unknown
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Firings, Holdings, Missions, ScheduleHoldings, Schedules

FIRINGS_KEPT = 20


class Schedule(NamedTuple):
    """A schedule without its request and plan, which may be large."""

    name: str
    cron: str
    timezone: str
    file: str
    objective: str
    params: dict[str, JsonValue]
    added_by: str
    added_at: datetime
    next_at: datetime | None
    tries: int


SCHEDULES = select_many(*(Schedules.__table__.c[name] for name in Schedule._fields))
_not_leased = or_(col(Schedules.lease_until).is_(None), col(Schedules.lease_until) <= func.now())
IS_DUE = and_(col(Schedules.next_at) <= func.now(), _not_leased)
# Every tick runs this, so it is built once.
ANY_DUE = select(exists().where(IS_DUE))


def now(session: LedgerSession) -> datetime:
    return session.exec(select(func.now())).one()


def any_due(session: LedgerSession) -> bool:
    return session.exec(ANY_DUE).one()


def any_active(session: LedgerSession) -> bool:
    return session.exec(select(exists().where(col(Schedules.next_at).is_not(None)))).one()


def listed(session: LedgerSession) -> list[Schedule]:
    return [Schedule(*row) for row in session.exec(SCHEDULES.order_by(Schedules.name))]


def is_stored(session: LedgerSession, name: str) -> bool:
    return session.exec(select(exists().where(col(Schedules.name) == name))).one()


def lock(session: LedgerSession, name: str) -> Schedule | None:
    row = NAME.fullmatch(name) and session.exec(SCHEDULES.where(col(Schedules.name) == name).with_for_update()).first()
    return Schedule(*row) if row else None


def lock_known(session: LedgerSession, name: str) -> Schedule:
    if found := lock(session, name):
        return found
    remedy = suggestion(name, session.exec(select(Schedules.name)).all(), "`mission schedule list` shows them")
    raise Unknown(f"there is no schedule `{one_line(name)}`; {remedy}")


def save(
    session: LedgerSession, schedule: Schedule, request: Request, plan: dict[str, PlannedTask] | None, replace: bool
) -> bool:
    """Store a schedule. Return False if its name is taken and it may not `replace` that one."""
    tasks = None if plan is None else list(plan.items())
    values: dict[str, Any] = schedule._asdict() | {"request": request, "plan": tasks, "lease_until": None}
    new = insert(Schedules.__table__).values(values)
    changes = {name: new.excluded[name] for name in values}
    new = new.on_conflict_do_update(index_elements=["name"], set_=changes) if replace else new.on_conflict_do_nothing()
    return session.exec(new.returning(col(Schedules.name))).first() is not None


def hold(session: LedgerSession, name: str, hashes: Collection[str]) -> None:
    """Keep these artifacts from being pruned, in place of those that the schedule held."""
    session.exec(delete(ScheduleHoldings).where(col(ScheduleHoldings.schedule) == name))
    held = select(literal(name), func.unnest(bindparam("hashes", sorted(hashes), type_=ARRAY(Text))))
    session.exec(insert(ScheduleHoldings.__table__).from_select(["schedule", "sha256"], held))


def remove(session: LedgerSession, name: str) -> None:
    session.exec(delete(Schedules).where(col(Schedules.name) == name))


def set_next(session: LedgerSession, name: str, at: datetime | None) -> None:
    """Say when it fires next, or with None pause it."""
    session.exec(update(Schedules).where(col(Schedules.name) == name).values(next_at=at, lease_until=None, tries=0))


def lease_next(session: LedgerSession, lease_seconds: float) -> Schedule | None:
    """Take the schedule that is due first. It comes due again after `lease_seconds`, in case its taker dies."""
    due = select(Schedules.name).where(IS_DUE).order_by(col(Schedules.next_at))
    first = due.limit(1).with_for_update(skip_locked=True).correlate(None).scalar_subquery()
    until = func.now() + timedelta(seconds=lease_seconds)
    leased = update(Schedules).where(col(Schedules.name) == first).values(tries=Schedules.tries + 1, lease_until=until)
    row = session.exec(leased.returning(*SCHEDULES.selected_columns)).first()
    return Schedule(*row) if row else None


def submission(session: LedgerSession, name: str) -> tuple[Request, dict[str, PlannedTask] | None]:
    request, plan = session.exec(select_many(Schedules.request, Schedules.plan).where(Schedules.name == name)).one()
    return request, None if plan is None else dict(plan)


def share_files(session: LedgerSession, name: str, mission_id: str) -> None:
    """Have a mission hold the schedule's files too."""
    held = select(literal(mission_id), col(ScheduleHoldings.sha256)).where(ScheduleHoldings.schedule == name)
    session.exec(insert(Holdings.__table__).from_select(["mission_id", "sha256"], held))


def unfinished_mission(session: LedgerSession, name: str) -> tuple[str, str] | None:
    """Return the id and the status of a mission that the schedule started and that has not ended."""
    own = select(Missions.id, col(Missions.status)).where(col(Missions.outcome).is_(None), Missions.schedule == name)
    return session.exec(own.limit(1)).first()


def last_fired_at(session: LedgerSession, name: str) -> datetime | None:
    return session.exec(select(func.max(col(Firings.at))).where(Firings.schedule == name)).one()


def record(session: LedgerSession, name: str, firings: Sequence[Firing]) -> None:
    """Add firings, and forget the oldest."""
    session.exec(insert(Firings.__table__), params=[dict(each) | {"schedule": name} for each in firings])
    kept = select(Firings.at).where(Firings.schedule == name).order_by(desc(Firings.at)).limit(FIRINGS_KEPT)
    session.exec(delete(Firings).where(col(Firings.schedule) == name, col(Firings.at).not_in(kept.correlate(None))))


def firings(session: LedgerSession) -> Sequence[tuple[str, Firing, str | None, str | None]]:
    """List every firing, newest first, with its schedule, and its mission's status and outcome."""
    query = select_many(Firings.schedule, Firings, Missions.status, Missions.outcome)
    return session.exec(query.outerjoin(Missions, col(Missions.id) == Firings.mission).order_by(desc(Firings.at))).all()
