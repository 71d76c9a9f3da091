"""Finds an earlier attempt whose outputs a task may take, and keeps those from being pruned."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy.dialects.postgresql import ARRAY
from sqlalchemy.orm import aliased
from sqlmodel import Text, bindparam, col, desc, exists, func, select, true

from mission.domain.jobs import Job
from mission.domain.records import Report
from mission.ledger.artifact_store import ADD_HOLDINGS, keep_from_pruning
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Attempts, Holdings, Tasks
from mission.rules import reuse

# How many of a mission's slowest tasks are looked up, to say what reuse would have saved.
MOST_COMPARED = 1000

_owners, _keys, _hashes = (bindparam(name, type_=ARRAY(Text)) for name in ("owners", "keys", "hashes"))
_wanted = select(func.unnest(_owners).label("owner"), func.unnest(_keys).label("key")).subquery()
_same = select(Attempts).where(Attempts.reuse_key == _wanted.c.key, Attempts.mission_id != _wanted.c.owner)
# A pool's workers could report any key, so they supply no other pool's tasks.
_in_pool = _same.where(Attempts.pool == bindparam("pool"))
# Attempts that were judged together end at the same time.
_newest = _in_pool.order_by(desc(Attempts.ended_at), desc(Attempts.token)).limit(1).lateral()
NEWEST = select(_wanted.c.owner, aliased(Attempts, _newest)).join_from(_wanted, _newest, true())
_of_task = select(Attempts).filter_by(mission_id=bindparam("mission_id"), task=bindparam("task"))
OF_TASK = _of_task.order_by(desc(Attempts.claimed_at))
_pairs = select(func.unnest(_owners).label("owner"), func.unnest(_hashes).label("sha256")).subquery()
# As a subquery of its own, each pair is looked up by its key. A join could read all that a mission holds.
_holding = select(true()).where(Holdings.mission_id == _pairs.c.owner, Holdings.sha256 == _pairs.c.sha256)
HELD = select(_pairs.c.owner, _pairs.c.sha256).where(_holding.scalar_subquery())


def take(session: LedgerSession, wanted: Sequence[tuple[Job, str]], pool: str) -> dict[str, Report]:
    """Find an attempt that had each job's key, and make the job's mission hold its bytes. Return reports by token."""
    session.tune()
    offers = [
        (job, source.mission_id, reuse.taken(source.mission_id, source, named))
        for job, source, named in _candidates(session, wanted, pool)
    ]
    if not offers:
        return {}
    needed = {(owner, sha256) for _, owner, report in offers for sha256 in _hashes_of(report)}
    keep_from_pruning(session, (sha256 for _, sha256 in needed))
    held = {(owner, sha256) for owner, sha256 in session.exec(HELD, params=_as_arrays(needed, "hashes"))}
    taken: dict[str, Report] = {}
    added: set[tuple[str, str]] = set()
    for job, owner, report in offers:
        if job.token not in taken and all((owner, sha256) in held for sha256 in _hashes_of(report)):
            taken[job.token] = report
            added.update((job.mission.id, sha256) for sha256 in _hashes_of(report))
    session.exec(ADD_HOLDINGS, params=_as_arrays(added, "hashes"))
    return taken


def _candidates(
    session: LedgerSession, wanted: Sequence[tuple[Job, str]], pool: str
) -> Iterator[tuple[Job, Attempts, bool]]:
    """Yield each job's candidates, the best first, each with whether it is of the mission that the operator named."""
    asked = {(job.mission.id, key) for job, key in wanted if job.reuse and job.reuse.any_mission}
    rows = session.exec(NEWEST, params=_as_arrays(asked, "keys") | {"pool": pool})
    newest = {(owner, each.reuse_key): each for owner, each in rows}
    for job, key in wanted:
        assert job.reuse
        if job.reuse.mission:
            tried = session.exec(OF_TASK, params={"mission_id": job.reuse.mission, "task": job.name}).all()
            same = [each for each in tried if each.report and each.report.key == key and reuse.has_clean_receipt(each)]
            yield from ((job, each, True) for each in sorted(same, key=lambda each: each.status != "passed"))
        if job.reuse.any_mission and (found := newest.get((job.mission.id, key))):
            yield job, found, False


def _hashes_of(report: Report) -> set[str]:
    return {blob.sha256 for blob in (*report.outputs.values(), report.log) if blob}


def _as_arrays(pairs: set[tuple[str, str]], second: str) -> dict[str, Any]:
    """Give pairs as two parameters. They are sorted, so that two writers of the same rows queue and don't deadlock."""
    ordered = sorted(pairs)
    return {"owners": [each[0] for each in ordered], second: [each[1] for each in ordered]}


def repeated_seconds(session: LedgerSession, mission_id: str) -> list[float]:
    """List how long each task ran whose outputs an earlier mission already had."""
    done = select(Tasks.passed_token, Tasks.seconds).filter_by(mission_id=mission_id, status="done", must_run=False)
    ran = done.where(col(Tasks.reused_from).is_(None), col(Tasks.seconds).is_not(None))
    slowest, earlier = ran.order_by(desc(Tasks.seconds)).limit(MOST_COMPARED).subquery(), aliased(Attempts)
    had = exists().where(col(earlier.reuse_key) == Attempts.reuse_key, col(earlier.pool) == Attempts.pool)
    had = had.where(col(earlier.mission_id) != mission_id, col(earlier.ended_at) < Attempts.started_at)
    return list(session.exec(select(slowest.c.seconds).where(Attempts.token == slowest.c.passed_token, had)))
