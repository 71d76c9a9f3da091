"""What an `inspect` task sees of the runtime. It holds none of any mission's text, which may be private."""

from datetime import datetime

from pydantic_core import to_jsonable_python
from sqlmodel import col, func, select

from mission.domain.fleet import pools
from mission.ledger import aggregates, membership, queries, scheduling
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Missions

MOST_MISSIONS = 100
SHOWN = ("id", "status", "outcome", "revision", "created_at", "ended_at", "ready", "active", "waiting", "failed")


def snapshot(session: LedgerSession) -> tuple[datetime, dict[str, object]]:
    now = session.exec(select(func.now())).one()
    members, attempts = membership.members(session), scheduling.in_flight_attempts(session)
    present = [member for member in members if member.present]
    by_status = session.exec(select(col(Missions.status), func.count()).group_by(Missions.status)).all()
    tasks, newest = aggregates.task_counts(session), queries.missions(session, MOST_MISSIONS)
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
            "counts": dict(sorted(by_status)),
            "newest": to_jsonable_python([{name: getattr(row, name) for name in SHOWN} for row in newest]),
        },
    }
