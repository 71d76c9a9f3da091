"""The scheduler's questions across missions. Each is answered from an index of live work alone."""

from datetime import datetime
from typing import NamedTuple

from mission.domain.records import Blocker, Demand, demand_of
from mission.domain.values import canonical
from mission.ledger.connection import LedgerSession, column, value
from mission.rules.batching import LARGEST_BATCH


class FairnessKey(NamedTuple):
    """How a mission stands. The least goes next."""

    active: int
    # When it last got a slot, or else was made.
    since: datetime
    served: bool
    batch_size: int


class Candidate(NamedTuple):
    mission_id: str
    task: str
    demand: Demand
    batchable: bool
    priority: int
    position: int
    turn: FairnessKey


class InFlightAttempt(NamedTuple):
    """An attempt that is on its way to a worker, with one, or on its way to a verdict."""

    mission_id: str
    token: str
    status: str
    queue: str | None
    demand: Demand | None
    sent_seconds_ago: float
    leased: bool
    lease_until: datetime | None
    batch: str | None
    verifier_epoch: int

    @property
    def lapsed(self) -> bool:
        return self.lease_until is not None and not self.leased


# The recursion steps from one distinct demand to the next, so a mission's cost doesn't grow with its backlog.
CANDIDATES = f"""
    WITH RECURSIVE able AS (
        SELECT id, active, coalesce(served_at, created_at) AS since, served_at IS NOT NULL AS served, batch_size,
               ranked, least(ready, {LARGEST_BATCH}) AS fills
        FROM mission.missions
        WHERE status = 'running' AND ready > 0 AND consulting IS NULL
          AND (max_attempts IS NULL OR attempts < max_attempts)
    ), lined_up AS (
        SELECT *, count(*) OVER ahead AS place, sum(fills) OVER ahead AS filled FROM able
        WINDOW ahead AS (PARTITION BY ranked ORDER BY active, since ROWS UNBOUNDED PRECEDING)
    ), kinds AS (
        SELECT id, active, since, served, batch_size,
               (SELECT min(demand) FROM mission.tasks WHERE mission_id = m.id AND status = 'ready') AS demand
        FROM lined_up m
        WHERE ranked OR (place > %(missions)s::int AND filled > %(most)s::int * {LARGEST_BATCH}) IS NOT TRUE
      UNION ALL
        SELECT k.id, k.active, k.since, k.served, k.batch_size,
               (SELECT min(demand) FROM mission.tasks
                WHERE mission_id = k.id AND status = 'ready' AND demand > k.demand)
        FROM kinds k WHERE k.demand IS NOT NULL
    )
    SELECT k.id, k.demand, (
        SELECT coalesce(json_agg(json_build_array(id, batchable, priority, position)), '[]') FROM (
            SELECT id, batchable, priority, position FROM mission.tasks
            WHERE mission_id = k.id AND demand = k.demand AND status = 'ready'
              AND (not_before IS NULL OR not_before <= clock_timestamp())
            ORDER BY priority DESC, position LIMIT %(most)s::int * greatest(k.batch_size, 1)
        ) t
    ), k.active, k.since, k.served, k.batch_size
    FROM kinds k WHERE k.demand IS NOT NULL
"""
LOAD = """
    SELECT pool, queue, count(DISTINCT coalesce(batch, token)) FROM mission.attempts
    WHERE status IN ('claimed', 'running') GROUP BY pool, queue
"""
RUNNING = "SELECT worker, count(*) FROM mission.attempts WHERE status = 'running' GROUP BY worker"
MOVING = """
    SELECT a.mission_id, a.token, a.status, a.queue,
           (SELECT demand FROM mission.tasks t
            WHERE a.status = 'claimed' AND t.mission_id = a.mission_id AND t.id = a.task),
           CAST(extract(epoch FROM now() - a.sent_at) AS float),
           coalesce(greatest(a.lease_until, a.not_before) > now(), false),
           a.lease_until, a.batch, a.verifier_epoch
    FROM mission.attempts a WHERE a.status IN ('claimed', 'running', 'reported') ORDER BY a.sent_at
"""
BLOCKED_DEMANDS = """
    WITH RECURSIVE kinds AS (
        SELECT min(demand) AS demand FROM mission.tasks WHERE on_fleet
      UNION ALL
        SELECT (SELECT min(demand) FROM mission.tasks WHERE on_fleet AND demand > k.demand)
        FROM kinds k WHERE k.demand IS NOT NULL
    )
    SELECT k.demand, (SELECT blocker FROM mission.tasks WHERE on_fleet AND demand = k.demand LIMIT 1)
    FROM kinds k WHERE k.demand IS NOT NULL
"""
BLOCKED = "SELECT mission_id, array_agg(id) FROM mission.tasks WHERE on_fleet AND demand = %(demand)s GROUP BY 1"
READY = "SELECT id FROM mission.tasks WHERE mission_id = %(mission)s AND demand = %(demand)s AND status = 'ready'"
MARK_SENT = """
    UPDATE mission.attempts SET sent_at = now() WHERE token IN (
        SELECT token FROM mission.attempts
        WHERE token = ANY(%(tokens)s::text[]) AND status IN ('claimed', 'reported')
          AND sent_at < now() - make_interval(secs => %(late)s)
        FOR NO KEY UPDATE SKIP LOCKED
    ) RETURNING token
"""
# No query looks inside a document: Postgres raises an error at a NUL in any part of one.
UNPLANNED = "SELECT id, blocker FROM mission.missions WHERE status = 'created' AND blocker IS NOT NULL"
OVERDUE = "SELECT id FROM mission.missions WHERE outcome IS NULL AND deadline <= now()"


def candidates(connection: LedgerSession, most: int, missions: int | None) -> list[Candidate]:
    """Enough ready tasks for `most` messages, of each demand of each mission.

    Of the missions that set no priority, only the number in `missions` whose turn is next are looked at, and as many
    more as it takes to fill `most` batches.
    """
    found = connection.again(CANDIDATES, {"most": most, "missions": missions}).fetchall()
    return [
        Candidate(owner, name, demand_of(demand), batchable, priority, position, turn)
        for owner, demand, tasks, *standing in found
        for turn in [FairnessKey(*standing)]
        for name, batchable, priority, position in tasks
    ]


def any_running(connection: LedgerSession) -> bool:
    return bool(value(connection, "SELECT EXISTS (SELECT FROM mission.missions WHERE status = 'running')"))


def slots_in_use(connection: LedgerSession) -> list[tuple[str, str, int]]:
    """How many slots the claimed and running attempts take up in each pool's queue. A batch takes one."""
    return [(pool, queue, count) for pool, queue, count in connection.again(LOAD).fetchall()]


def running_by_worker(connection: LedgerSession) -> dict[str, int]:
    return dict(connection.execute(RUNNING).fetchall())


def in_flight_attempts(connection: LedgerSession) -> list[InFlightAttempt]:
    return [
        InFlightAttempt(*row)._replace(demand=row[4] and demand_of(row[4]))
        for row in connection.again(MOVING).fetchall()
    ]


def blocked_demands(connection: LedgerSession) -> dict[Demand, Blocker]:
    """Each demand that waits for the fleet, with what it was last seen to lack."""
    return {demand_of(demand): Blocker.model_validate(found) for demand, found in connection.execute(BLOCKED_DEMANDS)}


def blocked_tasks(connection: LedgerSession, demand: Demand) -> list[tuple[str, list[str]]]:
    return [(mission_id, names) for mission_id, names in connection.execute(BLOCKED, {"demand": canonical(demand)})]


def ready_tasks(connection: LedgerSession, mission_id: str, demand: Demand) -> list[str]:
    return column(connection, READY, {"mission": mission_id, "demand": canonical(demand)})


def overdue_missions(connection: LedgerSession) -> list[str]:
    return column(connection, OVERDUE)


def missions_awaiting_model(connection: LedgerSession) -> list[str]:
    """Missions that wait for a model to plan them."""
    return [mission_id for mission_id, found in connection.execute(UNPLANNED) if found["missing"] == "adapter"]


def mark_sent(connection: LedgerSession, tokens: list[str], late_seconds: float) -> set[str]:
    """Those that this caller may send again. Of two schedulers, one gets each."""
    return set(column(connection, MARK_SENT, {"tokens": tokens, "late": late_seconds}))
