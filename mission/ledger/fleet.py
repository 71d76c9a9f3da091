"""The registry of workers, verifiers and schedulers, and what has been learnt of their pools."""

from datetime import timedelta

from sqlalchemy import Connection, delete, func, select, text
from sqlalchemy.dialects.postgresql import insert

from mission.ledger import tables as t
from mission.model.fleet import Member

HALF_LIFE = timedelta(days=30)
REMEMBERED = timedelta(days=1)

MEMBERS = select(t.members, (t.members.c.present_until > func.now()).label("present")).order_by(t.members.c.id)
# Capped, because Postgres raises an error where a float would underflow.
DECAYED = f"s.score * power(0.5, least(extract(epoch FROM now() - s.at) / {HALF_LIFE.total_seconds()}, 100))"
SCORES = text(f"SELECT pool, adapter, {DECAYED} FROM mission.scores s")
REWARD = text(f"""
    INSERT INTO mission.scores AS s (pool, adapter, score, at)
    SELECT DISTINCT a.pool, a.adapter, 1, now()
    FROM mission.tasks t JOIN mission.attempts a ON a.token = t.passed_token
    WHERE t.mission_id = :mission AND t.revision = :revision
    ORDER BY a.pool, a.adapter
    ON CONFLICT (pool, adapter) DO UPDATE SET score = {DECAYED} + 1, at = now()
""")


def announce(connection: Connection, member: Member, present_seconds: float) -> None:
    row = {name: value for name, value in member if name in t.members.c}
    row |= {"seen_at": func.now(), "present_until": func.now() + timedelta(seconds=present_seconds)}
    connection.execute(insert(t.members).values(row).on_conflict_do_update(index_elements=["id"], set_=row))


def members(connection: Connection) -> list[Member]:
    found = connection.execute(MEMBERS).mappings()
    return [Member.model_validate({name: row[name] for name in Member.model_fields}, extra="ignore") for row in found]


def forget_silent(connection: Connection) -> None:
    connection.execute(delete(t.members).where(t.members.c.present_until < func.now() - REMEMBERED))


def scores(connection: Connection) -> dict[tuple[str, str], float]:
    return {(pool, adapter): score for pool, adapter, score in connection.execute(SCORES)}


def reward(connection: Connection, mission_id: str, revision: int) -> None:
    """A point to each pool, for each kind of task that it did in a mission that ended verified."""
    connection.execute(REWARD, {"mission": mission_id, "revision": revision})
