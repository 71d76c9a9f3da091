"""The counts behind the metrics and `inspect` tasks. They come from the ledger, so every process gives the same."""

from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlmodel import col, func, select, true

from mission.domain.fleet import pools
from mission.ledger import membership, queries, scheduling
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Attempts, Missions, Notices

BOUNDS_SECONDS = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 86400.0]
MOST_MISSIONS = 100
SHOWN = ("id", "status", "outcome", "revision", "created_at", "ended_at", "ready", "active", "waiting", "failed")

_is_work = col(Attempts.task).is_not(None)
# The start and the end of each span of time, and which rows count.
SPANS: dict[str, tuple[Any, Any, Any]] = {
    "queue": (Attempts.claimed_at, Attempts.started_at, _is_work),
    "attempt": (Attempts.claimed_at, Attempts.ended_at, _is_work & col(Attempts.status).in_(["passed", "failed"])),
    "duration": (Missions.created_at, Missions.ended_at, true()),
}


def task_counts(session: LedgerSession) -> dict[str, int]:
    """Count the unclaimed tasks of unfinished missions."""
    pending = Missions.unfinished - Missions.ready - Missions.waiting - Missions.active - Missions.failed
    sums = select(func.sum(Missions.ready), func.sum(Missions.waiting), func.sum(pending))
    found = session.exec(sums.where(col(Missions.outcome).is_(None))).one()
    return {state: count or 0 for state, count in zip(("ready", "blocked", "pending"), found, strict=True)}


def attempt_counts(session: LedgerSession) -> dict[str, int]:
    return session.count_by(Attempts.status, _is_work)


def mission_counts(session: LedgerSession) -> dict[str, int]:
    """Count missions by outcome, or by status until they have one."""
    return session.count_by(func.coalesce(Missions.outcome, Missions.status))


def unsent_notices(session: LedgerSession) -> int:
    return session.exec(select(func.count()).where(Notices.tries > 0)).one()


def histogram(session: LedgerSession, span: str) -> tuple[list[int], float]:
    """Count the spans that took no longer than each of `BOUNDS_SECONDS`, and then all. Add up their seconds too."""
    start, end, counted = SPANS[span]
    seconds = select(func.date_part("epoch", end - start).label("seconds")).where(counted).subquery().c.seconds
    within = [func.count().filter(seconds <= bound) for bound in BOUNDS_SECONDS]
    *buckets, total = session.exec(select_many(*within, func.count(seconds), func.sum(seconds))).one()
    return buckets, total or 0


def snapshot(session: LedgerSession) -> tuple[datetime, dict[str, object]]:
    """Describe the runtime for an `inspect` task, with none of any mission's text, which may be private."""
    now = session.exec(select(func.now())).one()
    members, attempts = membership.members(session), scheduling.in_flight_attempts(session)
    present = [member for member in members if member.present]
    tasks, newest = task_counts(session), queries.missions(session, MOST_MISSIONS)
    return now, {
        "at": now,
        "roles": {role: sum(m.role == role for m in present) for role in ("scheduler", "verifier", "worker")},
        "pools": [
            {
                "name": pool.pool,
                "adapters": sorted(pool.adapters),
                "capabilities": pool.capabilities,
                "authority": pool.authority,
                "slots": sum(member.slots for member in present if member.contract == pool),
                "running": sum(each.queue == pool.queue and each.status == "running" for each in attempts),
            }
            for pool in pools(members)
        ],
        "backlog": {
            "ready": tasks["ready"],
            "blocked": tasks["blocked"],
            **{status: sum(each.status == status for each in attempts) for status in scheduling.IN_FLIGHT},
            "expired_leases": sum(each.status == "running" and not each.leased for each in attempts),
        },
        "missions": {
            "counts": dict(sorted(session.count_by(Missions.status).items())),
            "newest": to_jsonable_python([{name: getattr(row, name) for name in SHOWN} for row in newest]),
        },
    }
