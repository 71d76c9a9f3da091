"""Finds an earlier attempt whose outputs a task may take, and keeps those from being pruned."""

from collections.abc import Iterator

from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import aliased
from sqlmodel import Text, any_, bindparam, col, desc, exists, func, select

from mission.domain.jobs import Job
from mission.domain.records import Report
from mission.ledger.artifact_store import ADD_HOLDINGS, keep_from_pruning
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Attempts, Holdings, Tasks
from mission.rules import reuse

# How many of a mission's slowest tasks are looked up, to say what reuse would have saved.
MOST_COMPARED = 1000

_others = select(Attempts).where(Attempts.mission_id != bindparam("mission_id"))
# A pool's workers could report any key, so they supply no other pool's tasks.
_same = _others.filter_by(reuse_key=bindparam("key"), pool=bindparam("pool"))
NEWEST = _same.order_by(desc(Attempts.ended_at)).limit(1)
_of_task = select(Attempts).filter_by(mission_id=bindparam("mission_id"), task=bindparam("task"))
OF_TASK = _of_task.order_by(desc(Attempts.claimed_at))
_held = select(func.count()).select_from(Holdings).filter_by(mission_id=bindparam("mission_id"))
COUNT_HELD = _held.where(col(Holdings.sha256) == any_(bindparam("hashes", type_=ARRAY(Text))))


def take(session: LedgerSession, job: Job, key: str, pool: str) -> Report | None:
    """Return the report of an attempt that had this key, and make the job's mission hold its bytes."""
    for source, named in _candidates(session, job, key, pool):
        report = reuse.taken(source.mission_id, source, named)
        hashes = sorted({blob.sha256 for blob in (*report.outputs.values(), report.log) if blob})
        keep_from_pruning(session, hashes)
        if session.exec(COUNT_HELD, params={"mission_id": source.mission_id, "hashes": hashes}).one() == len(hashes):
            session.exec(ADD_HOLDINGS, params={"owners": [job.mission.id] * len(hashes), "hashes": hashes})
            return report
    return None


def _candidates(session: LedgerSession, job: Job, key: str, pool: str) -> Iterator[tuple[Attempts, bool]]:
    """Yield attempts that had the key, each with whether it is of the mission that the operator named."""
    assert job.reuse
    if job.reuse.mission:
        tried = session.exec(OF_TASK, params={"mission_id": job.reuse.mission, "task": job.name}).all()
        same = [each for each in tried if each.report and each.report.key == key and reuse.has_clean_receipt(each)]
        yield from ((each, True) for each in sorted(same, key=lambda each: each.status != "passed"))
    if job.reuse.any_mission:
        found = session.exec(NEWEST, params={"mission_id": job.mission.id, "key": key, "pool": pool}).all()
        yield from ((each, False) for each in found)


def repeated_seconds(session: LedgerSession, mission_id: str) -> list[float]:
    """List how long each task ran whose outputs an earlier mission already had."""
    done = select(Tasks.passed_token, Tasks.seconds).filter_by(mission_id=mission_id, status="done", must_run=False)
    ran = done.where(col(Tasks.reused_from).is_(None), col(Tasks.seconds).is_not(None))
    slowest, earlier = ran.order_by(desc(Tasks.seconds)).limit(MOST_COMPARED).subquery(), aliased(Attempts)
    had = exists().where(col(earlier.reuse_key) == Attempts.reuse_key, col(earlier.pool) == Attempts.pool)
    had = had.where(col(earlier.mission_id) != mission_id, col(earlier.ended_at) < Attempts.started_at)
    return list(session.exec(select(slowest.c.seconds).where(Attempts.token == slowest.c.passed_token, had)))
