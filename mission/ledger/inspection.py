"""What an `inspect` task sees of the runtime. It holds none of any mission's text, which may be private."""

from datetime import datetime

from mission.domain.fleet import pools
from mission.ledger import listings, membership, scheduling
from mission.ledger.connection import LedgerSession, value

MOST_MISSIONS = 100
WAITING = "SELECT coalesce(sum(ready), 0), coalesce(sum(waiting), 0) FROM mission.missions WHERE outcome IS NULL"
SHOWN = {"id", "status", "outcome", "revision", "created_at", "ended_at", "ready", "active", "waiting", "failed"}


def snapshot(connection: LedgerSession) -> tuple[datetime, dict[str, object]]:
    now: datetime = value(connection, "SELECT now()")
    members, moving = membership.members(connection), scheduling.in_flight_attempts(connection)
    present = [member for member in members if member.present]
    by_status = connection.execute("SELECT status, count(*) FROM mission.missions GROUP BY status").fetchall()
    ((ready, blocked),) = connection.execute(WAITING).fetchall()
    newest = listings.missions(connection, MOST_MISSIONS)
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
                "running": sum(each.queue == pool.queue and each.status == "running" for each in moving),
            }
            for pool in pools(members)
        ],
        "backlog": {
            "ready": ready,
            "blocked": blocked,
            **{status: sum(each.status == status for each in moving) for status in ("claimed", "running", "reported")},
            "expired_leases": sum(each.status == "running" and not each.leased for each in moving),
        },
        "missions": {
            "counts": dict(by_status),
            "newest": [row.model_dump(mode="json", include=SHOWN) for row in newest],
        },
    }
