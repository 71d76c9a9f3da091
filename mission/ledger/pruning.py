"""Deletes old missions and the artifacts that nothing holds, in short transactions that queue for no lock."""

import logging
import time
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement
from sqlmodel import and_, col, delete, exists, func, select

from mission.ledger import aggregates, large_artifacts
from mission.ledger.artifact_store import SHARD_LOCKS
from mission.ledger.connection import Ledger
from mission.ledger.object_stores.interface import ObjectStore
from mission.ledger.sql_session import LOCK_SPACE
from mission.ledger.tables import Artifacts, Holdings, Missions, Objects, ScheduleHoldings

MOST_MISSIONS_AT_ONCE = 50
MOST_ARTIFACTS_AT_ONCE = 1000
MOST_BYTES_AT_ONCE = 64 * 2**20
# How long it goes on trying shards that an upload is using.
PATIENCE_SECONDS = 5.0
RETRY_SECONDS = 0.05
# If this process is stopped, Postgres takes its locks away after this.
STALL_SECONDS = 5

# The numbers of missions, of artifacts and of their bytes.
Pruned = tuple[int, int, int]

_UNSCHEDULED = ~exists().where(col(ScheduleHoldings.sha256) == Artifacts.sha256)
_HOLDING = exists().where(col(Holdings.sha256) == Artifacts.sha256)
UNHELD = and_(_UNSCHEDULED, ~_HOLDING)
_UNUSED = ~exists().where(large_artifacts.HAS_OBJECT)

log = logging.getLogger(__name__)


def preview(ledger: Ledger, age: timedelta) -> Pruned:
    """Count what `prune` would delete."""
    old = select(Missions.id).where(col(Missions.ended_at) <= func.now() - age)
    still_held = _HOLDING.where(~old.where(Missions.id == Holdings.mission_id).correlate(Holdings).exists())
    with ledger.transaction(snapshot=True) as session:
        missions = session.exec(select(func.count()).select_from(old.subquery())).one()
        freed = select(func.count(), func.coalesce(func.sum(Artifacts.size), 0)).where(_UNSCHEDULED, ~still_held)
        artifacts, size = session.exec(freed).one()
    return missions, artifacts, int(size)


def prune(ledger: Ledger, age: timedelta) -> Pruned:
    """Delete the missions that ended `age` ago, and the artifacts that nothing holds."""
    with ledger.transaction() as session:
        cutoff: datetime = session.exec(select(func.now() - age)).one()
    missions = artifacts = size = 0
    while deleted := _delete_missions(ledger, cutoff):
        missions += deleted
    shards, deadline = list(SHARD_LOCKS), time.monotonic() + PATIENCE_SECONDS
    while shards and time.monotonic() < deadline:
        for shard in list(shards):
            while sizes := _delete_artifacts(ledger, shard):
                artifacts, size = artifacts + len(sizes), size + sum(sizes)
                deadline = time.monotonic() + PATIENCE_SECONDS
            if sizes is not None and all(_delete_objects(ledger, store, shard) for store in ledger.stores.values()):
                shards.remove(shard)
        time.sleep(RETRY_SECONDS if shards else 0)
    if shards:
        log.warning("an upload is under way, so some artifacts are left for the next `mission prune`")
    _warn_of_other_stores(ledger)
    return missions, artifacts, size


def shrink(ledger: Ledger, free_bytes: int) -> None:
    """As the database's owner, hand the room of deleted artifacts back to the disk. Uploads wait meanwhile."""
    with ledger.transaction() as session:
        in_postgres = col(Artifacts.object).is_(None)
        kept_bytes = session.exec(select(func.coalesce(func.sum(Artifacts.size), 0)).where(in_postgres)).one()
    # FULL copies what is kept, to the table and to the log. Without it, only the table's empty end goes.
    vacuum = f"VACUUM (SKIP_LOCKED, FULL {4 * kept_bytes < free_bytes}) mission.chunks"
    ledger.maintain(vacuum, "CHECKPOINT")


def _delete_missions(ledger: Ledger, cutoff: datetime) -> int:
    old = select(Missions.id).where(col(Missions.ended_at) <= cutoff).limit(MOST_MISSIONS_AT_ONCE)
    with ledger.transaction() as session:
        session.limit_stalls(STALL_SECONDS)
        ids = session.exec(old.with_for_update(skip_locked=True)).all()
        aggregates.keep_counters(session, ids)
        return session.exec(delete(Missions).where(col(Missions.id).in_(ids))).rowcount


def _delete_artifacts(ledger: Ledger, shard: str) -> list[int] | None:
    """Delete some of a shard's unheld artifacts and return their sizes, or None if the shard is in use."""
    in_shard: ColumnElement[bool] = func.starts_with(Artifacts.sha256, shard)
    with ledger.transaction() as session:
        unheld = select(Artifacts.sha256, Artifacts.size).where(in_shard, UNHELD)
        chosen: list[str] = []
        room = MOST_BYTES_AT_ONCE
        for sha256, size in session.exec(unheld.limit(MOST_ARTIFACTS_AT_ONCE)).all():
            chosen.append(sha256)
            if (room := room - size) <= 0:
                break
        if not chosen:
            return []
        session.limit_stalls(STALL_SECONDS)
        if not session.exec(select(func.pg_try_advisory_xact_lock(LOCK_SPACE, SHARD_LOCKS[shard]))).one():
            return None
        # Asked again, as something may have come to hold one before the lock was won.
        gone = delete(Artifacts).where(col(Artifacts.sha256).in_(chosen), UNHELD).returning(col(Artifacts.size))
        return list(session.scalars(gone))


def _delete_objects(ledger: Ledger, store: ObjectStore, shard: str) -> bool:
    """Delete a shard's objects that no artifact uses. Return False if the shard is in use."""
    unused = select(Objects.name).where(func.starts_with(Objects.name, shard), Objects.store == store.address, _UNUSED)
    while True:
        with ledger.transaction() as session:
            if session.exec(unused.limit(1)).first() is None:
                return True
            session.limit_stalls(STALL_SECONDS)
            if not session.exec(select(func.pg_try_advisory_xact_lock(LOCK_SPACE, SHARD_LOCKS[shard]))).one():
                return False
            # No upload is under way, and a later one takes a new name. So these stay unused once the lock is gone.
            names = session.exec(unused.limit(MOST_ARTIFACTS_AT_ONCE)).all()
        store.delete([name for name in names if large_artifacts.NAME.fullmatch(name)])
        with ledger.transaction() as session:
            session.exec(delete(Objects).where(col(Objects.name).in_(names)))


def _warn_of_other_stores(ledger: Ledger) -> None:
    others = select(Objects.store).where(col(Objects.store).not_in(list(ledger.stores)), _UNUSED).distinct()
    with ledger.transaction() as session:
        for store in session.exec(others):
            log.warning("unused objects are left in %r; run `mission prune` with that as MISSION_ARTIFACTS", store)
