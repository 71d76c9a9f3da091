"""The scheduler's queries across missions. Each is answered from an index of live work alone."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement
from sqlmodel import and_, case, col, exists, func, literal_column, or_, select, update

from mission.domain.records import Blocker, Demand
from mission.errors import Unreadable
from mission.ledger import hot_path
from mission.ledger.columns import or_none, parse_demand
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Attempts, Missions, Tasks


class FairnessKey(NamedTuple):
    """A mission's place in the line for slots. The least goes next."""

    active: int
    # When it last got a slot, or else was made.
    since: datetime
    served: bool
    batch_size: int


class Candidate(NamedTuple):
    """A task that is ready to be claimed."""

    mission_id: str
    task: str
    demand: Demand
    batchable: bool
    priority: int
    position: int
    fairness: FairnessKey


class InFlightAttempt(NamedTuple):
    """An attempt that is on its way to a worker, with one, or on its way to a verdict."""

    mission_id: str
    token: str
    status: str
    queue: str | None
    demand: Demand | None
    sent_seconds_ago: float
    # Whether it has a live lease, or is deferred.
    leased: bool
    lease_until: datetime | None
    batch: str | None
    verifier_epoch: int
    requires: str | None = None

    @property
    def lapsed(self) -> bool:
        return self.lease_until is not None and not self.leased


def _has_status(table: type[Missions | Tasks | Attempts], *statuses: str) -> ColumnElement[bool]:
    """Compare with literals. A tuned statement is planned before its parameters could match a partial index."""
    return col(table.status).in_([literal_column(f"'{status}'") for status in statuses])


IN_FLIGHT = ("claimed", "running", "reported")
IS_IN_FLIGHT = _has_status(Attempts, *IN_FLIGHT)

# Every tick runs these, so they are built once.
ANY_RUNNING = select(exists().where(_has_status(Missions, "running")))
OVERDUE = select(Missions.id).where(col(Missions.outcome).is_(None), col(Missions.deadline) <= func.now())
UNPLANNED = select(Missions.id, or_none(Missions.blocker)).where(_has_status(Missions, "created"))
IN_FLIGHT_ATTEMPTS = (
    select_many(
        *(Attempts.mission_id, Attempts.token, Attempts.status, Attempts.queue),
        select(or_none(Tasks.demand))
        .where(Attempts.status == "claimed", Tasks.mission_id == Attempts.mission_id, Tasks.id == Attempts.task)
        .scalar_subquery(),
        func.date_part("epoch", func.now() - Attempts.sent_at),
        func.coalesce(func.greatest(Attempts.lease_until, Attempts.not_before) > func.now(), False),
        *(Attempts.lease_until, Attempts.batch, Attempts.verifier_epoch, Attempts.requires),
    )
    .where(IS_IN_FLIGHT)
    .order_by(col(Attempts.sent_at))
)
# The recursion steps from one distinct demand to the next, so its cost doesn't grow with the tasks that wait.
_least_demand = select(func.min(col(Tasks.demand)).label("demand")).where(Tasks.on_fleet)
_found = _least_demand.cte(recursive=True)
_next_demand = _least_demand.where(Tasks.demand > _found.c.demand).scalar_subquery()
_demand = _found.union_all(select(_next_demand).where(_found.c.demand.is_not(None))).c.demand
_blocker = select(col(Tasks.blocker)).where(Tasks.on_fleet, Tasks.demand == _demand).order_by(Tasks.mission_id).limit(1)
BLOCKED_DEMANDS = select(or_none(_demand), or_none(_blocker.scalar_subquery())).where(_demand.is_not(None))


def candidates(session: LedgerSession, most: int, missions: int | None) -> list[Candidate]:
    """Find enough ready tasks for `most` messages, of each demand of each mission.

    Of the missions that set no priority, only the number in `missions` whose turn is next are looked at, and as many
    more as it takes to fill `most` batches.
    """
    rows, found = session.exec_tuned(hot_path.CANDIDATES, {"most": most, "missions": missions}).fetchall(), []
    for owner, text, tasks, *fairness in rows:
        with suppress(Unreadable):
            demand, key = parse_demand(text), FairnessKey(*fairness)
            found += [Candidate(owner, name, demand, alike, rank, place, key) for name, alike, rank, place in tasks]
    return found


def slots_in_use(session: LedgerSession, stuck: Sequence[str] = ()) -> list[tuple[str, str, int]]:
    """Count the slots that claimed and running attempts take up, by pool and queue. A batch takes one.

    Of the `stuck` missions, only the attempts that a worker holds are counted.
    """
    if not stuck:
        return session.exec_tuned(hot_path.SLOTS_IN_USE).fetchall()
    counts = or_(col(Attempts.mission_id).not_in(stuck), col(Attempts.lease_until) > func.now())
    slots = func.count(func.coalesce(Attempts.batch, Attempts.token).distinct())
    in_use = select_many(Attempts.pool, Attempts.queue, slots).where(
        _has_status(Attempts, "claimed", "running"), counts
    )
    return list(session.exec(in_use.group_by(col(Attempts.pool), col(Attempts.queue))))


def any_running(session: LedgerSession) -> bool:
    return session.exec(ANY_RUNNING).one()


def running_by_worker(session: LedgerSession) -> dict[str | None, int]:
    return session.count_by(Attempts.worker, Attempts.status == "running")


def in_flight_attempts(session: LedgerSession) -> list[InFlightAttempt]:
    """List them in the order in which their messages were sent."""
    return [InFlightAttempt(*row) for row in session.exec(IN_FLIGHT_ATTEMPTS)]


def blocked_demands(session: LedgerSession) -> dict[Demand, Blocker]:
    """Return each demand that waits for the fleet, with what it was last seen to lack."""
    return {demand: blocker for demand, blocker in session.exec(BLOCKED_DEMANDS) if demand and blocker}


def blocked_tasks(session: LedgerSession, demand: Demand) -> Sequence[tuple[str, Sequence[str]]]:
    """List the missions that have tasks with this demand waiting for the fleet, each with those tasks."""
    waiting = select(Tasks.mission_id, func.array_agg(col(Tasks.id))).where(Tasks.on_fleet, Tasks.demand == demand)
    return session.exec(waiting.group_by(Tasks.mission_id)).all()


def ready_tasks(session: LedgerSession, mission_id: str, demand: Demand) -> Sequence[str]:
    ready = select(Tasks.id).where(_has_status(Tasks, "ready"))
    return session.exec(ready.filter_by(mission_id=mission_id, demand=demand)).all()


def overdue_missions(session: LedgerSession) -> Sequence[str]:
    return session.exec(OVERDUE).all()


def missions_awaiting_model(session: LedgerSession) -> list[str]:
    return [mission_id for mission_id, blocker in session.exec(UNPLANNED) if blocker and blocker.missing == "adapter"]


def end_verifier_leases(session: LedgerSession, tokens: list[str]) -> None:
    """Put those of these reports back in line whose leases have run out."""
    lapsed = select(Attempts.token).where(col(Attempts.token).in_(tokens), col(Attempts.lease_until) <= func.now())
    free = lapsed.filter_by(status="reported").with_for_update(key_share=True, skip_locked=True)
    session.exec(update(Attempts).where(col(Attempts.token).in_(free)).values(lease_until=None))


def rewind(session: LedgerSession, lease_seconds: float) -> None:
    """After the clock was put back, bring the leases, deliveries and waits of live attempts back from the future."""
    latest = func.now() + timedelta(seconds=lease_seconds)
    is_ahead = or_(col(Attempts.sent_at) > func.now(), col(Attempts.lease_until) > latest)
    ahead = select(Attempts.token).where(IS_IN_FLIGHT, is_ahead).with_for_update(key_share=True, skip_locked=True)
    ends = {name: getattr(Attempts, name) for name in ("lease_until", "not_before")}
    values = {name: case((end > latest, latest), else_=end) for name, end in ends.items()}
    sent_at = func.least(Attempts.sent_at, func.now())
    session.exec(update(Attempts).where(col(Attempts.token).in_(ahead)).values(sent_at=sent_at, **values))


def mark_sent(session: LedgerSession, tokens: list[str], late_seconds: float) -> set[str]:
    """Return those of the late attempts that this caller may send again. Of two schedulers, one gets each."""
    is_late = col(Attempts.sent_at) < func.now() - timedelta(seconds=late_seconds)
    waits = and_(col(Attempts.token).in_(tokens), Attempts.status == "claimed")
    late = select(Attempts.token).where(waits, is_late).with_for_update(key_share=True, skip_locked=True)
    sent = update(Attempts).where(col(Attempts.token).in_(late)).values(sent_at=func.now())
    return set(session.scalars(sent.returning(col(Attempts.token))))
