"""The protocol for reading artifacts, and the hash check that every reader makes."""

import hashlib
import os
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Protocol, runtime_checkable

from mission.domain.records import Blob
from mission.errors import MissionError


class CorruptArtifact(MissionError):
    """Stored bytes are missing, or don't match their hash."""


class Store(Protocol):
    """A source of artifacts. Readers take this, and `Ledger.artifacts` alone decides where a ledger's are kept."""

    def read(self, blob: Blob) -> Iterator[bytes]:
        """Yield a blob's bytes in pieces. Raise `CorruptArtifact` after the last if they don't match its hash."""


@runtime_checkable
class BulkStore(Protocol):
    """A store for which one request for many small artifacts is much quicker than one for each."""

    def first_pieces(self, hashes: Collection[str]) -> dict[str, bytes]:
        """Return the start of each artifact that it has at hand, unchecked. The reader has to check the hash."""


class LocalStore:
    """Reads files on this machine that are yet to be stored, by their hashes."""

    def __init__(self, sources: Mapping[str, Path]) -> None:
        self._sources = sources

    def read(self, blob: Blob) -> Iterator[bytes]:
        if blob.size:
            with self._sources[blob.sha256].open("rb") as file:
                yield from checked(blob.sha256, blob.size, iter(partial(file.read, 2**20), b""))


def describe(path: Path, executable: bool = False) -> Blob:
    with path.open("rb") as file:
        return Blob(sha256=hashlib.file_digest(file, "sha256").hexdigest(), size=file.tell(), executable=executable)


def checked(sha256: str, size: int, pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Pass the pieces on, and raise `CorruptArtifact` after the last if they don't match the hash and size."""
    running, length = hashlib.sha256(), 0
    for piece in pieces:
        running.update(piece)
        length += len(piece)
        yield piece
    if (running.hexdigest(), length) != (sha256, size):
        raise CorruptArtifact(f"artifact {sha256} is missing or does not match its hash")


def save(store: Store, blob: Blob, target: Path, modified_ns: int | None = None) -> None:
    """Write a blob whole or not at all. A link at `target` is replaced, not written through."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        draft.touch(0o777 if blob.executable else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            file.writelines(store.read(blob))
        if modified_ns is not None:
            os.utime(draft, ns=(modified_ns, modified_ns))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
