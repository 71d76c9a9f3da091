"""Artifacts in Postgres: named by their hash, kept in chunks, streamed both ways."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from mission.artifacts import CorruptArtifact, checked
from mission.domain.records import Blob
from mission.errors import Refused
from mission.ledger import locks
from mission.ledger.connection import Ledger, LedgerSession

CHUNK_BYTES = 2**20
CHUNKS_AT_ONCE = 4

# Sorted by the caller, so that two writers of the same new artifacts queue and don't deadlock.
ADD = """
    INSERT INTO mission.artifacts (sha256, size)
    SELECT * FROM unnest(CAST(%(hashes)s AS text[]), CAST(%(sizes)s AS bigint[]))
    ON CONFLICT DO NOTHING RETURNING sha256, size
"""
HOLD = """
    INSERT INTO mission.holdings (mission_id, sha256)
    SELECT * FROM unnest(%s::text[], %s::text[]) held (owner, sha256)
    WHERE (SELECT true FROM mission.missions WHERE id = owner) ON CONFLICT DO NOTHING
"""
ADD_CHUNK = "INSERT INTO mission.chunks (sha256, position, data) VALUES (%s, %s, %b)"
CHUNKS = (
    f"SELECT data FROM mission.chunks WHERE sha256 = %s AND position >= %s ORDER BY position LIMIT {CHUNKS_AT_ONCE}"
)


def _pieces(sha256: str, size: int, path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from checked(sha256, size, iter(partial(file.read, CHUNK_BYTES), b""))
    except (CorruptArtifact, OSError):
        raise Refused(f"{path} changed while it was being stored; try again once it is written") from None


Chunks = Sequence[bytes]
Retry = Callable[[Callable[[], Chunks]], Chunks]


class PostgresStore:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def put(self, connection: LedgerSession, held: Mapping[str, Mapping[Blob, Path]]) -> None:
        """Store each mission's blobs. A new one is hashed again on the way, so a file that has changed is refused."""
        sources = {blob.sha256: (blob.size, path) for blobs in held.values() for blob, path in blobs.items()}
        if not sources:
            return
        hashes = sorted(sources)
        locks.acquire_shared(connection, "artifacts")
        added = connection.again(ADD, {"hashes": hashes, "sizes": [sources[name][0] for name in hashes]}).fetchall()
        batch: list[tuple[str, int, bytes]] = []
        batch_bytes = 0
        for sha256, size in added:
            for position, data in enumerate(_pieces(sha256, size, sources[sha256][1])):
                batch.append((sha256, position, data))
                batch_bytes += len(data)
                if batch_bytes >= CHUNKS_AT_ONCE * CHUNK_BYTES:
                    connection.cursor().executemany(ADD_CHUNK, batch)
                    batch, batch_bytes = [], 0
        if batch:
            connection.cursor().executemany(ADD_CHUNK, batch)
        pairs = sorted({(mission_id, blob.sha256) for mission_id, blobs in held.items() for blob in blobs})
        connection.again(HOLD, [list(column) for column in zip(*pairs, strict=True)])

    def read(self, blob: Blob, retry: Retry = operator.call) -> Iterator[bytes]:
        """Each read from Postgres goes through `retry`, which may try it again."""
        return checked(blob.sha256, blob.size, self._stream(blob.sha256, retry))

    def _stream(self, sha256: str, retry: Retry) -> Iterator[bytes]:
        for first in count(0, CHUNKS_AT_ONCE):
            chunks = retry(partial(self._chunks, sha256, first))
            yield from chunks
            if len(chunks) < CHUNKS_AT_ONCE:
                return

    def _chunks(self, sha256: str, first: int) -> Chunks:
        # A short transaction for each few, since the reader may be slow and an artifact never changes.
        with self._ledger.transaction() as connection:
            return [data for (data,) in connection.execute(CHUNKS, [sha256, first], binary=True)]
