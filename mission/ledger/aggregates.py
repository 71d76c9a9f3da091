"""The counts behind the metrics. They come from the ledger, so any number of dashboards give the same ones."""

from typing import Any, NamedTuple

from sqlmodel import col, func, select, true

from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Attempts, Missions, Notices

BOUNDS_SECONDS = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 86400.0]

_is_work = col(Attempts.task).is_not(None)
# The start and the end of each span of time, and which rows count.
SPANS: dict[str, tuple[Any, Any, Any]] = {
    "queue": (Attempts.claimed_at, Attempts.started_at, _is_work),
    "attempt": (Attempts.claimed_at, Attempts.ended_at, _is_work & col(Attempts.status).in_(["passed", "failed"])),
    "duration": (Missions.created_at, Missions.ended_at, true()),
}


class Histogram(NamedTuple):
    # How many took no longer than each of `BOUNDS_SECONDS`, and then how many there are.
    buckets: list[int]
    total_seconds: float


def task_counts(session: LedgerSession) -> dict[str, int]:
    """Count the unclaimed tasks of unfinished missions."""
    pending = Missions.unfinished - Missions.ready - Missions.waiting - Missions.active - Missions.failed
    sums = select(func.sum(Missions.ready), func.sum(Missions.waiting), func.sum(pending))
    found = session.exec(sums.where(col(Missions.outcome).is_(None))).one()
    return {state: count or 0 for state, count in zip(("ready", "blocked", "pending"), found, strict=True)}


def attempt_counts(session: LedgerSession) -> dict[str, int]:
    return dict(
        session.exec(select(col(Attempts.status), func.count()).where(_is_work).group_by(Attempts.status)).all()
    )


def mission_counts(session: LedgerSession) -> dict[str, int]:
    """Count missions by outcome, or by status until they have one."""
    state = func.coalesce(Missions.outcome, Missions.status)
    return dict(session.exec(select(state, func.count()).group_by(state)).all())


def unsent_notices(session: LedgerSession) -> int:
    return session.exec(select(func.count()).where(Notices.tries > 0)).one()


def histogram(session: LedgerSession, span: str) -> Histogram:
    start, end, counted = SPANS[span]
    seconds = select(func.date_part("epoch", end - start).label("seconds")).where(counted).subquery().c.seconds
    within = [func.count().filter(seconds <= bound) for bound in BOUNDS_SECONDS]
    *buckets, total = session.exec(select_many(*within, func.count(seconds), func.sum(seconds))).one()
    return Histogram(buckets, total or 0)
