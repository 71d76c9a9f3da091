"""The store that keeps artifacts in Postgres: named by their hash, cut into chunks, streamed, and at last pruned."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path

from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlmodel import BigInteger, Text, any_, bindparam, col, delete, exists, func, literal, select, true

from mission.artifacts import CorruptArtifact, checked
from mission.domain.records import Blob
from mission.errors import Refused
from mission.ledger import hot_path
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import Artifacts, Chunks, Holdings, Missions, ScheduleHoldings

CHUNK_BYTES = 2**20
CHUNKS_AT_ONCE = 4

Retry = Callable[[Callable[[], Sequence[bytes]]], Sequence[bytes]]

# Every task that has an output runs these, so they are built once. Each takes its rows as two arrays.
_hashes = func.unnest(bindparam("hashes", type_=ARRAY(Text)))
_sized = select(_hashes, func.unnest(bindparam("sizes", type_=ARRAY(BigInteger))))
_new = insert(Artifacts.__table__).from_select(["sha256", "size"], _sized).on_conflict_do_nothing()
ADD_ARTIFACTS = _new.returning(Artifacts.__table__)
_held = select(func.unnest(bindparam("owners", type_=ARRAY(Text))).label("owner"), _hashes).subquery()
# A mission may have been pruned while its attempt ran.
_kept = select_many(_held).where(select(true()).where(Missions.id == _held.c.owner).scalar_subquery())
ADD_HOLDINGS = insert(Holdings.__table__).from_select(["mission_id", "sha256"], _kept).on_conflict_do_nothing()


class PostgresStore:
    """The `Store` that `Ledger.artifacts` gives."""

    def __init__(self, transaction: Callable[[], AbstractContextManager[LedgerSession]]) -> None:
        self._transaction = transaction

    def put(self, session: LedgerSession, files: Mapping[str, Mapping[Blob, Path]]) -> None:
        """Store each mission's files, and have it hold them."""
        self.add(session, {blob: path for own in files.values() for blob, path in own.items()})
        if held := sorted({(mission_id, blob.sha256) for mission_id, own in files.items() for blob in own}):
            owners, hashes = [each[0] for each in held], [each[1] for each in held]
            session.exec(ADD_HOLDINGS, params={"owners": owners, "hashes": hashes})

    def add(self, session: LedgerSession, files: Mapping[Blob, Path]) -> None:
        """Store files for the caller to hold. A new one is hashed again on the way, so one that changed is refused."""
        sources = {blob.sha256: (blob.size, path) for blob, path in files.items()}
        if not sources:
            return
        session.tune()
        session.lock("artifacts", shared=True)
        # Sorted, so that two writers of the same new artifacts queue and don't deadlock.
        hashes = sorted(sources)
        added = session.exec(ADD_ARTIFACTS, params={"hashes": hashes, "sizes": [sources[name][0] for name in hashes]})
        chunks, pending_bytes = [], 0
        for sha256, size in added.all():
            for position, data in enumerate(_read_file(sha256, size, sources[sha256][1])):
                chunks.append({"sha256": sha256, "position": position, "data": data})
                pending_bytes += len(data)
                if pending_bytes >= CHUNKS_AT_ONCE * CHUNK_BYTES:
                    session.exec(insert(Chunks.__table__), params=chunks)
                    chunks, pending_bytes = [], 0
        if chunks:
            session.exec(insert(Chunks.__table__), params=chunks)

    def read(self, blob: Blob, retry: Retry = operator.call) -> Iterator[bytes]:
        """Stream a blob's bytes. Each query goes through `retry`, which may run it again."""
        return checked(blob.sha256, blob.size, self._stream(blob.sha256, retry))

    def _stream(self, sha256: str, retry: Retry) -> Iterator[bytes]:
        for first in count(0, CHUNKS_AT_ONCE):
            chunks = retry(partial(self._read_chunks, sha256, first))
            yield from chunks
            if len(chunks) < CHUNKS_AT_ONCE:
                return

    def _read_chunks(self, sha256: str, first: int) -> Sequence[bytes]:
        # A short transaction for each few, since the reader may be slow and an artifact never changes.
        with self._transaction() as session:
            session.tune()
            found = session.driver.execute(hot_path.READ_CHUNKS, [sha256, first, CHUNKS_AT_ONCE], binary=True)
            return [data for (data,) in found]


def share(session: LedgerSession, owner: str, other: str, blobs: Iterable[Blob]) -> None:
    """Have a mission hold those of these artifacts that their owner holds."""
    wanted = bindparam("hashes", sorted({blob.sha256 for blob in blobs}), type_=ARRAY(Text))
    held = select(literal(other), col(Holdings.sha256)).filter_by(mission_id=owner, sha256=any_(wanted))
    session.exec(insert(Holdings.__table__).from_select(["mission_id", "sha256"], held).on_conflict_do_nothing())


def read_whole(session: LedgerSession, blob: Blob) -> bytes:
    """Read a small artifact inside a transaction, which may itself have stored it."""
    chunks = session.exec(select(Chunks.data).where(Chunks.sha256 == blob.sha256).order_by(col(Chunks.position)))
    return b"".join(checked(blob.sha256, blob.size, chunks))


def _read_file(sha256: str, size: int, path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from checked(sha256, size, iter(partial(file.read, CHUNK_BYTES), b""))
    except (CorruptArtifact, OSError):
        raise Refused(f"{path} changed while it was being stored; try again once it is written") from None


def prune(session: LedgerSession, age: timedelta, dry_run: bool = False) -> tuple[int, int, int]:
    """Delete missions that ended `age` ago, and artifacts that nothing holds. Count both, and the bytes."""
    session.lock("artifacts")
    with session.begin_nested() as savepoint:
        missions = session.exec(delete(Missions).where(col(Missions.ended_at) <= func.now() - age)).rowcount
        unheld = [~exists().where(col(each) == Artifacts.sha256) for each in (Holdings.sha256, ScheduleHoldings.sha256)]
        sizes = session.scalars(delete(Artifacts).where(*unheld).returning(col(Artifacts.size))).all()
        if dry_run:
            savepoint.rollback()
    return missions, len(sizes), sum(sizes)
