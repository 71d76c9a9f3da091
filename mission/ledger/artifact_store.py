"""Stores and streams artifacts, by their hash: as chunks in Postgres, or the large ones in an object store."""

import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from sqlalchemy.dialects.postgresql import ARRAY, insert
from sqlmodel import BigInteger, Integer, Text, any_, bindparam, col, func, literal, select, true

from mission.artifacts import CorruptArtifact, checked
from mission.domain.records import Blob
from mission.errors import NoRoom, Refused
from mission.ledger import hot_path, large_artifacts
from mission.ledger.object_stores import IN_HOME, Stores
from mission.ledger.sql_session import LOCK_SPACE, LedgerSession, select_many
from mission.ledger.tables import Artifacts, Chunks, Holdings, Missions, Objects
from mission.system.disk import Room, shortage

CHUNK_BYTES = 2**20
CHUNKS_AT_ONCE = 4
LARGEST_LOG_BYTES = 2**30
# Whoever stores the same bytes has to wait for an upload, so one that sends nothing for this long is ended.
UPLOAD_STALL_SECONDS = 15
# Artifacts are locked in shards, by the first digit of their hash. These are the numbers of the advisory locks.
SHARD_LOCKS = {digit: 16 + int(digit, 16) for digit in "0123456789abcdef"}

Retry = Callable[[Callable[[], Any]], Any]

# Every task that has an output runs these, so they are built once. Each takes its rows as arrays.
_hashes = func.unnest(bindparam("hashes", type_=ARRAY(Text)))
_objects = func.unnest(bindparam("objects", type_=ARRAY(Text)))
_sized = select(_hashes, func.unnest(bindparam("sizes", type_=ARRAY(BigInteger))), _objects)
_new = insert(Artifacts.__table__).from_select(["sha256", "size", "object"], _sized).on_conflict_do_nothing()
ADD_ARTIFACTS = _new.returning(Artifacts.__table__)
FIRST_CHUNKS = select(Chunks.sha256, Chunks.data).filter_by(
    sha256=any_(bindparam("hashes", type_=ARRAY(Text))), position=0
)
DROP_DAMAGED = select(func.mission.drop_damaged(bindparam("hashes", type_=ARRAY(Text))))
LOCK_SHARDS = select(
    func.pg_advisory_xact_lock_shared(LOCK_SPACE, func.unnest(bindparam("locks", type_=ARRAY(Integer))))
)
_held = select(func.unnest(bindparam("owners", type_=ARRAY(Text))).label("owner"), _hashes).subquery()
# A mission may have been pruned while its attempt ran.
_kept = select_many(_held).where(select(true()).where(Missions.id == _held.c.owner).scalar_subquery())
ADD_HOLDINGS = insert(Holdings.__table__).from_select(["mission_id", "sha256"], _kept).on_conflict_do_nothing()


class ArtifactStore:
    """The `Store` that `Ledger.artifacts` gives."""

    def __init__(
        self,
        transaction: Callable[[], AbstractContextManager[LedgerSession]],
        disk: Path | None,
        stores: Stores,
    ) -> None:
        self._transaction, self._disk, self._stores = transaction, disk, stores

    def put(self, session: LedgerSession, files: Mapping[str, Mapping[Blob, Path]]) -> None:
        """Store each mission's files, and have it hold them."""
        self.add(session, {blob: path for own in files.values() for blob, path in own.items()})
        if held := sorted({(mission_id, blob.sha256) for mission_id, own in files.items() for blob in own}):
            owners, hashes = [each[0] for each in held], [each[1] for each in held]
            session.exec(ADD_HOLDINGS, params={"owners": owners, "hashes": hashes})

    def add(self, session: LedgerSession, files: Mapping[Blob, Path]) -> None:
        """Store files for the caller to hold. Replace any stored copy that is damaged.

        What is sent is hashed again on the way, so a file that has changed is refused.
        """
        sources = {blob.sha256: (blob.size, path) for blob, path in files.items()}
        if not sources:
            return
        session.tune()
        keep_from_pruning(session, sources)
        # Sorted, so that two writers of the same new artifacts queue and don't deadlock.
        hashes = sorted(sources)
        sizes = [sources[sha256][0] for sha256 in hashes]
        if max(sizes) > large_artifacts.LARGEST_SMALL_BYTES:
            large_artifacts.require_same_store(session)
        store = self._stores.for_new
        names = [
            large_artifacts.new_name(sha256) if store and size > large_artifacts.LARGEST_SMALL_BYTES else None
            for sha256, size in zip(hashes, sizes, strict=True)
        ]
        rows = session.exec(ADD_ARTIFACTS, params={"hashes": hashes, "sizes": sizes, "objects": names})
        added = {sha256: name for sha256, _, name in rows}
        wanted = {sha256 for sha256, name in added.items() if name is None}
        known = []
        for sha256 in hashes:
            size, path = sources[sha256]
            if store and (name := added.get(sha256)):
                self._add_object(session, Objects(name=name, store=store.address), sha256, size, path)
            elif sha256 in added:
                continue
            elif found := large_artifacts.find(session, sha256, size):
                if found.store in self._stores and not large_artifacts.is_sound(session, found, sha256, size):
                    self._write_object(session, found, sha256, size, path)
            else:
                known.append(sha256)
        if known:
            wanted.update(session.scalars(DROP_DAMAGED, {"hashes": known}))
        if is_long := (size := sum(sources[sha256][0] for sha256 in wanted)) > CHUNK_BYTES:
            self._require_room(size, log_bytes=min(size, LARGEST_LOG_BYTES))
        usual_limit = session.limit_stalls(UPLOAD_STALL_SECONDS) if is_long else None
        _upload(session, ((sha256, *sources[sha256]) for sha256 in sorted(wanted)))
        if usual_limit:
            session.set_stall_limit(usual_limit)

    def _add_object(self, session: LedgerSession, new: Objects, sha256: str, size: int, path: Path) -> None:
        # This raises if there is no such store. No prune could ever clear a row that names a mistyped one.
        self._stores[new.store].size(new.name)
        # Committed apart, so that pruning finds the object even if `session` is rolled back.
        with self._transaction() as own:
            own.exec(insert(Objects.__table__).values(name=new.name, store=new.store))
        self._write_object(session, new, sha256, size, path)

    def _write_object(self, session: LedgerSession, target: Objects, sha256: str, size: int, path: Path) -> None:
        if target.store == IN_HOME:
            self._require_room(size)
        pieces = large_artifacts.keeping_alive(session, _read_file(sha256, size, path))
        self._stores[target.store].write(target.name, size, pieces)

    def _require_room(self, size: int, log_bytes: int = 0) -> None:
        """Refuse what would fill Postgres's disk. If its log is what runs out of room, the whole server stops."""
        if self._disk and (room := Room.at(self._disk)).free - size - log_bytes < room.least / 2:
            takes = "takes up to twice that" if log_bytes else "would fill the disk"
            raise NoRoom(f"storing {size // 2**20:,} MB {takes}, and {shortage(self._disk, room)}")

    def read(self, blob: Blob, retry: Retry = operator.call) -> Iterator[bytes]:
        """Stream a blob's bytes. Each query goes through `retry`, which may run it again."""
        if blob.size > large_artifacts.LARGEST_SMALL_BYTES and (found := retry(partial(self._find_object, blob))):
            return large_artifacts.read(self._stores, found, blob.sha256, blob.size)
        return checked(blob.sha256, blob.size, self._stream(blob.sha256, retry))

    def first_pieces(self, hashes: Collection[str]) -> dict[str, bytes]:
        with self._transaction() as session:
            session.tune()
            return dict(session.exec(FIRST_CHUNKS, params={"hashes": list(hashes)}).all())

    def _find_object(self, blob: Blob) -> Objects | None:
        with self._transaction() as session:
            return large_artifacts.find(session, blob.sha256, blob.size)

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


def _upload(session: LedgerSession, files: Iterable[tuple[str, int, Path]]) -> None:
    """Send about a chunk in each statement. In a pipeline of statements, Postgres wouldn't notice a stall."""
    pending: list[tuple[str, int, bytes]] = []

    def send() -> None:
        session.exec_tuned(hot_path.ADD_CHUNKS, list(map(list, zip(*pending, strict=True))), cache_cursor=False)
        pending.clear()

    pending_bytes = 0
    for sha256, size, path in files:
        for position, data in enumerate(_read_file(sha256, size, path)):
            pending.append((sha256, position, data))
            if (pending_bytes := pending_bytes + len(data)) >= CHUNK_BYTES:
                send()
                pending_bytes = 0
    if pending:
        send()


def keep_from_pruning(session: LedgerSession, hashes: Iterable[str]) -> None:
    """Keep these artifacts until the transaction ends. Pruning passes over them, and never queues for this lock."""
    session.exec(LOCK_SHARDS, params={"locks": sorted({SHARD_LOCKS.get(sha256[:1], 0) for sha256 in hashes})}).all()


def share(session: LedgerSession, owner: str, other: str, blobs: Iterable[Blob]) -> None:
    """Have a mission hold those of these artifacts that their owner holds."""
    keep_from_pruning(session, hashes := sorted({blob.sha256 for blob in blobs}))
    wanted = bindparam("hashes", hashes, type_=ARRAY(Text))
    held = select(literal(other), col(Holdings.sha256)).filter_by(mission_id=owner, sha256=any_(wanted))
    session.exec(insert(Holdings.__table__).from_select(["mission_id", "sha256"], held).on_conflict_do_nothing())


def read_whole(session: LedgerSession, blob: Blob) -> bytes:
    """Read a small artifact inside a transaction, which may itself have stored it."""
    if found := large_artifacts.find(session, blob.sha256, blob.size):
        pieces = large_artifacts.read(session.stores, found, blob.sha256, blob.size)
        return b"".join(large_artifacts.keeping_alive(session, pieces))
    chunks = session.exec(select(Chunks.data).where(Chunks.sha256 == blob.sha256).order_by(col(Chunks.position)))
    return b"".join(checked(blob.sha256, blob.size, chunks))


def _read_file(sha256: str, size: int, path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from checked(sha256, size, iter(partial(file.read, CHUNK_BYTES), b""))
    except (CorruptArtifact, OSError):
        raise Refused(f"{path} changed while it was being stored; try again once it is written") from None
