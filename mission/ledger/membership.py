"""The registry of workers, verifiers and schedulers, and what has been learnt of their pools."""

import json
from datetime import timedelta
from functools import lru_cache

from mission.domain.fleet import Member
from mission.domain.values import canonical
from mission.ledger.connection import LedgerSession

HALF_LIFE = timedelta(days=30)

FACTS = 'role, slots, "limit", contract, policy, model'
MEMBERS = """
    SELECT id, role, slots, "limit", contract::text, policy::text, model::text, seen_at, present_until > now()
    FROM mission.members ORDER BY id
"""
ANNOUNCE = f"""
    INSERT INTO mission.members (id, {FACTS}, seen_at, present_until)
    VALUES (%s, %s, %s, %s, %s, %s, %s, now(), now() + %s)
    ON CONFLICT (id) DO UPDATE SET (slots, seen_at, present_until) = (excluded.slots, now(), excluded.present_until)
"""
# Capped, because Postgres raises an error where a float would underflow.
DECAYED = f"s.score * power(0.5, least(extract(epoch FROM now() - s.at) / {HALF_LIFE.total_seconds()}, 100))"
SCORES = f"SELECT pool, adapter, {DECAYED} FROM mission.scores s"
REWARD = f"""
    INSERT INTO mission.scores AS s (pool, adapter, score, at)
    SELECT a.pool, a.adapter, count(DISTINCT t.mission_id), now()
    FROM mission.tasks t, LATERAL (SELECT pool, adapter FROM mission.attempts WHERE token = t.passed_token LIMIT 1) a
    WHERE t.mission_id = ANY(%s::text[])
      AND t.revision = (SELECT revision FROM mission.missions WHERE id = t.mission_id)
    GROUP BY a.pool, a.adapter ORDER BY a.pool, a.adapter
    ON CONFLICT (pool, adapter) DO UPDATE SET score = {DECAYED} + excluded.score, at = now()
"""


def heartbeat(connection: LedgerSession, member: Member, present_seconds: float) -> None:
    documents = (each and canonical(each) for each in (member.contract, member.policy, member.model))
    facts = [member.id, member.role, member.slots, member.limit, *documents]
    connection.execute(ANNOUNCE, [*facts, timedelta(seconds=present_seconds)])


def members(connection: LedgerSession) -> list[Member]:
    return [
        _member(*facts).model_copy(update={"seen_at": seen_at, "present": present})
        for *facts, seen_at, present in connection.again(MEMBERS).fetchall()
    ]


@lru_cache(4096)
def _member(name: str, role: str, slots: int, limit: int | None, *documents: str | None) -> Member:
    """Every dispatch reads the fleet, which seldom changes."""
    contract, policy, model = (text and json.loads(text) for text in documents)
    facts = {"id": name, "role": role, "slots": slots, "limit": limit}
    return Member.model_validate(facts | {"contract": contract, "policy": policy, "model": model}, extra="ignore")


def delete_stale(connection: LedgerSession) -> None:
    connection.execute("DELETE FROM mission.members WHERE present_until < now() - interval '1 day'")


def scores(connection: LedgerSession) -> dict[tuple[str, str], float]:
    return {(pool, adapter): score for pool, adapter, score in connection.execute(SCORES)}


def add_scores(connection: LedgerSession, mission_ids: list[str]) -> None:
    """A point to each pool, for each kind of task that it did in a mission that ended verified."""
    if mission_ids:
        connection.execute(REWARD, [mission_ids])
