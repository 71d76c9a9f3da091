"""Artifacts in Postgres: named by their hash, kept in chunks, streamed both ways."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, text

from mission.artifacts import Damaged, checked
from mission.errors import Refused
from mission.ledger import locks
from mission.ledger import tables as t
from mission.ledger.connection import Ledger
from mission.model.records import Blob

CHUNK_BYTES = 2**20
CHUNKS_AT_ONCE = 4

# Sorted by the caller, so that two writers of the same new artifacts queue and don't deadlock.
ADD = text("""
    INSERT INTO mission.artifacts (sha256, size)
    SELECT * FROM unnest(CAST(:hashes AS text[]), CAST(:sizes AS bigint[]))
    ON CONFLICT DO NOTHING RETURNING sha256, size
""")
HOLD = text("""
    INSERT INTO mission.holdings (mission_id, sha256)
    SELECT :mission, unnest(CAST(:hashes AS text[])) ON CONFLICT DO NOTHING
""")
ADD_CHUNK = insert(t.chunks)
CHUNKS = (
    select(t.chunks.c.data)
    .where(t.chunks.c.sha256 == bindparam("sha256"), t.chunks.c.position >= bindparam("first"))
    .order_by(t.chunks.c.position)
    .limit(CHUNKS_AT_ONCE)
)


def put(connection: Connection, mission_id: str, blobs: Mapping[Blob, Path]) -> None:
    """Store what isn't stored yet. Each is hashed again on the way, so a file that has changed is refused."""
    if not blobs:
        return
    sources = {blob.sha256: (blob.size, path) for blob, path in blobs.items()}
    hashes = sorted(sources)
    locks.share(connection, "artifacts")
    added = connection.execute(ADD, {"hashes": hashes, "sizes": [sources[name][0] for name in hashes]}).all()
    batch: list[dict[str, Any]] = []
    batch_bytes = 0
    for sha256, size in added:
        for position, data in enumerate(_pieces(sha256, size, sources[sha256][1])):
            batch.append({"sha256": sha256, "position": position, "data": data})
            batch_bytes += len(data)
            if batch_bytes >= CHUNKS_AT_ONCE * CHUNK_BYTES:
                connection.execute(ADD_CHUNK, batch)
                batch, batch_bytes = [], 0
    if batch:
        connection.execute(ADD_CHUNK, batch)
    connection.execute(HOLD, {"mission": mission_id, "hashes": hashes})


def _pieces(sha256: str, size: int, path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from checked(sha256, size, iter(partial(file.read, CHUNK_BYTES), b""))
    except (Damaged, OSError):
        raise Refused(f"{path} changed while it was being stored; try again once it is written") from None


Chunks = Sequence[bytes]


class Artifacts:
    def __init__(self, ledger: Ledger, attempt: Callable[[Callable[[], Chunks]], Chunks] = operator.call) -> None:
        """Each read from Postgres goes through `attempt`, which may try it again."""
        self._ledger, self._attempt = ledger, attempt

    def read(self, blob: Blob) -> Iterator[bytes]:
        return checked(blob.sha256, blob.size, self._stream(blob.sha256))

    def _stream(self, sha256: str) -> Iterator[bytes]:
        for first in count(0, CHUNKS_AT_ONCE):
            chunks = self._attempt(partial(self._chunks, sha256, first))
            yield from chunks
            if len(chunks) < CHUNKS_AT_ONCE:
                return

    def _chunks(self, sha256: str, first: int) -> Chunks:
        # A short transaction for each few, since the reader may be slow and an artifact never changes.
        with self._ledger.transaction() as connection:
            return connection.execute(CHUNKS, {"sha256": sha256, "first": first}).scalars().all()
