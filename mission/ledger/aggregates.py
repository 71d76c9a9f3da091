"""The counts behind the metrics and `inspect` tasks. They come from the ledger, so every process gives the same."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, func, select, true

from mission.domain.fleet import pools
from mission.ledger import membership, queries, scheduling
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Attempts, Missions, Notices, Totals

BOUNDS_SECONDS = [0.01, 0.05, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0, 86400.0]
BUCKETS = [*map(str, BOUNDS_SECONDS), "+Inf"]
MOST_MISSIONS = 100
SHOWN = ("id", "status", "outcome", "revision", "created_at", "ended_at", "ready", "active", "waiting", "failed")

_is_work = col(Attempts.task).is_not(None)
# For each span of time: its mission, its start and its end, and which rows count.
SPANS: dict[str, tuple[Any, Any, Any, Any]] = {
    "queue": (Attempts.mission_id, Attempts.claimed_at, Attempts.started_at, _is_work),
    "attempt": (
        Attempts.mission_id,
        Attempts.claimed_at,
        Attempts.ended_at,
        _is_work & col(Attempts.status).in_(["passed", "failed"]),
    ),
    "duration": (Missions.id, Missions.created_at, Missions.first_ended_at, true()),
}


def task_counts(session: LedgerSession) -> dict[str, int]:
    """Count the unclaimed tasks of unfinished missions."""
    pending = Missions.unfinished - Missions.ready - Missions.waiting - Missions.active - Missions.failed
    sums = select(func.sum(Missions.ready), func.sum(Missions.waiting), func.sum(pending))
    found = session.exec(sums.where(col(Missions.outcome).is_(None))).one()
    return {state: count or 0 for state, count in zip(("ready", "blocked", "pending"), found, strict=True)}


def attempt_counts(session: LedgerSession) -> dict[str, int]:
    """Count the attempts at tasks that are in flight."""
    return session.count_by(Attempts.status, _is_work, scheduling.IS_IN_FLIGHT)


def mission_counts(session: LedgerSession) -> dict[str, int]:
    """Count missions by outcome, or by status until they have one."""
    return session.count_by(func.coalesce(Missions.outcome, Missions.status))


def unsent_notices(session: LedgerSession) -> int:
    return session.exec(select(func.count()).where(Notices.tries > 0)).one()


def counters(session: LedgerSession) -> dict[str, float]:
    """Return every counter, over all the missions that there have ever been. The session has to be a snapshot."""
    pruned = dict(session.exec(select(Totals.name, Totals.value)).all())
    return {name: value + pruned.get(name, 0) for name, value in _count(session, None).items()}


def keep_counters(session: LedgerSession, mission_ids: Sequence[str]) -> None:
    """Add up missions that are about to be deleted. Prometheus takes a counter that falls for one that restarted."""
    if rows := [{"name": name, "value": value} for name, value in _count(session, mission_ids).items() if value]:
        added = insert(Totals).values(rows)
        session.exec(
            added.on_conflict_do_update(index_elements=["name"], set_={"value": Totals.value + added.excluded.value})
        )


def _count(session: LedgerSession, mission_ids: Sequence[str] | None) -> dict[str, float]:
    """Count the attempts that ended in each way. For each span, count those within each bound, and add them up."""

    def chosen(owner: Any) -> Any:
        return true() if mission_ids is None else col(owner).in_(mission_ids)

    ended = session.count_by(Attempts.status, _is_work, chosen(Attempts.mission_id))
    found: dict[str, float] = {status: ended.get(status, 0) for status in ("passed", "failed", "lost")}
    for span, (owner, start, end, counted) in SPANS.items():
        spans = select(func.date_part("epoch", end - start).label("seconds")).where(counted, chosen(owner))
        seconds = spans.subquery().c.seconds
        within = [func.count().filter(seconds <= bound) for bound in BOUNDS_SECONDS]
        values = session.exec(select_many(*within, func.count(seconds), func.sum(seconds))).one()
        found |= {f"{span} {key}": value or 0 for key, value in zip([*BUCKETS, "sum"], values, strict=True)}
    return found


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
