"""The fleet's workers, verifiers and schedulers, and the scores of their pools."""

import json
from datetime import datetime, timedelta
from functools import lru_cache

from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlmodel import Text, and_, any_, bindparam, case, col, delete, distinct, func, select, true, update

from mission.domain.fleet import FleetMember
from mission.errors import Unreadable
from mission.ledger import hot_path, scheduling
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Attempts, Members, Missions, Scores, Tasks

STALE_AFTER = timedelta(days=1)
SCORE_HALF_LIFE = timedelta(days=30)

_half_lives = func.date_part("epoch", func.now() - Scores.at) / SCORE_HALF_LIFE.total_seconds()
# Capped, because Postgres raises an error where a float would underflow.
_score_now = Scores.score * func.power(0.5, func.least(_half_lives, 100))
SCORES = select(Scores.pool, Scores.adapter, _score_now)

_passed = select(Attempts.pool, Attempts.adapter).where(Attempts.token == Tasks.passed_token).limit(1).lateral()
_points = insert(Scores.__table__).from_select(
    ["pool", "adapter", "score", "at"],
    select(_passed.c.pool, _passed.c.adapter, func.count(distinct(Tasks.mission_id)), func.now())
    .join_from(Tasks, _passed, true())
    .where(Tasks.mission_id == any_(bindparam("mission_ids", type_=ARRAY(Text))))
    .where(Tasks.revision == select(Missions.revision).where(Missions.id == Tasks.mission_id).scalar_subquery())
    # A group's own attempt ran in no pool.
    .where(_passed.c.pool.is_not(None))
    .group_by(*_passed.c)
    .order_by(*_passed.c),
)
ADD_SCORES = _points.on_conflict_do_update(
    Scores.__table__.primary_key, set_={"score": _score_now + _points.excluded.score, "at": func.now()}
)


def heartbeat(session: LedgerSession, member: FleetMember, present_seconds: float) -> None:
    """Have a member count as present for `present_seconds`. A scheduler also forgets those that are long gone."""
    fixed = {name: value for name, value in member if name in Members.model_fields}
    present_until = func.now() + timedelta(seconds=present_seconds)
    renewed = {"slots": member.slots, "fault": member.fault, "seen_at": func.now(), "present_until": present_until}
    row = fixed | renewed
    session.exec(insert(Members).values(row).on_conflict_do_update(index_elements=["id"], set_=row))
    if member.role == "scheduler":
        session.exec(delete(Members).where(col(Members.present_until) < func.now() - STALE_AFTER))


def members(session: LedgerSession) -> list[FleetMember]:
    found = []
    for *declared, seen_at, present, fault in session.exec_tuned(hot_path.MEMBERS).fetchall():
        try:
            member = _parse_member(*declared)
        except ValueError as error:
            # Any other can be done without. A scheduler's policy may be the strictest.
            if declared[1] == "scheduler" and present:
                raise Unreadable("a scheduler's policy", error) from None
            continue
        found.append(member.model_copy(update={"seen_at": seen_at, "present": present, "fault": fault}))
    return found


def forget_heard_after(session: LedgerSession, time: datetime) -> None:
    """Forget members that would stay present until a clock that was put back has caught up. Live ones return."""
    session.exec(delete(Members).where(col(Members.seen_at) > time))


@lru_cache(4096)
def _parse_member(name: str, role: str, slots: int, limit: int | None, *documents: str | None) -> FleetMember:
    contract, policy, model, capabilities = (text and json.loads(text) for text in documents)
    declared = {"id": name, "role": role, "slots": slots, "limit": limit, "capabilities": capabilities}
    # During an upgrade, a newer member may declare more than this release knows of.
    return FleetMember.model_validate(
        declared | {"contract": contract, "policy": policy, "model": model}, extra="ignore"
    )


def reset_fleet(session: LedgerSession) -> None:
    """Forget all members, end all leases and make all messages late. This is for a stack that has just started."""
    session.exec(delete(Members))
    with_worker = and_(col(Attempts.lease_until).is_not(None), Attempts.status != "reported")
    in_flight = update(Attempts).where(scheduling.IS_IN_FLIGHT).values(not_before=None)
    session.exec(in_flight.values(lease_until=case((with_worker, func.now())), sent_at=func.now() - timedelta(days=1)))


def scores(session: LedgerSession) -> dict[tuple[str, str], float]:
    """Return the present score of each pool and adapter."""
    return {(pool, adapter): score for pool, adapter, score in session.exec(SCORES)}


def add_scores(session: LedgerSession, mission_ids: list[str]) -> None:
    """Give each pool a point for each adapter that it ran in each of these verified missions."""
    if mission_ids:
        session.exec(ADD_SCORES, params={"mission_ids": mission_ids})
