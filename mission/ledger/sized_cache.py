"""A cache that is bounded in bytes."""

from typing import Generic, TypeVar

T = TypeVar("T")


class SizedCache(Generic[T]):
    """Keeps the values that were used last, up to `most_bytes`. It keeps the newest whatever its size."""

    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._entries: dict[str, tuple[T, int]] = {}

    def get(self, key: str) -> T | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._entries[key] = entry
        return entry[0]

    def add(self, key: str, value: T, size: int) -> None:
        """Add a value that `get` has not found."""
        self._room -= size
        while self._room < 0 and self._entries:
            self._room += self._entries.pop(next(iter(self._entries)))[1]
        self._entries[key] = value, size
