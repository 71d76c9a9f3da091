"""What the ledger needs of a store for large artifacts."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

PIECE_BYTES = 2**20


class ObjectStore(Protocol):
    """Each method raises `StoreFault` if the store can't be used."""

    address: str

    def write(self, name: str, size: int, pieces: Iterable[bytes]) -> None:
        """Store an object whole and durably, in place of any of that name. If `pieces` raises, change nothing."""

    def read(self, name: str) -> Iterator[bytes]:
        """Yield an object's bytes, unchecked. One that is missing has none."""

    def size(self, name: str) -> int | None:
        """Return an object's length, or None if it is missing."""

    def delete(self, names: Collection[str]) -> None:
        """Delete those of these objects that exist."""
