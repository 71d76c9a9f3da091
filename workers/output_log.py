"""What an attempt or a check prints: any bytes, with secrets masked, and never more than its start and its end."""

import io
import threading
from collections.abc import Collection
from typing import Any

KEPT_BYTES = 4 * 2**20
MASK = b"***"


def readable(text: str | bytes, secrets: Collection[str] = (), most: int = 4000) -> str:
    """Text that any JSON column can hold, cut in the middle if it is long."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    data = masked(data, secrets)
    if len(data) > most:
        data = data[: most // 4] + b"\n[...]\n" + data[-most * 3 // 4 :]
    return data.decode(errors="backslashreplace").strip()


def masked(data: bytes, secrets: Collection[str]) -> bytes:
    for secret in _spellings(secrets):
        data = data.replace(secret, MASK)
    return data


def _spellings(secrets: Collection[str]) -> list[bytes]:
    return sorted((secret.encode(errors="surrogateescape") for secret in secrets), key=len, reverse=True)


class Log:
    def __init__(self, secrets: Collection[str] = ()) -> None:
        self._secrets = _spellings(secrets)
        self._held = b""
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        with self._lock:
            data = self._held + data
            cut = self._safe_until(data)
            data, self._held = data[:cut], data[cut:]
            self._keep(data)

    def _safe_until(self, data: bytes) -> int:
        """A secret may be split between two writes, so what could be the start of one waits for the next."""
        cut = len(data)
        for secret in self._secrets:
            starts = range(max(len(data) - len(secret) + 1, 0), cut)
            cut = next((start for start in starts if secret.startswith(data[start:])), cut)
        while True:
            across = (
                data.find(secret, max(cut - len(secret) + 1, 0), cut + len(secret) - 1) for secret in self._secrets
            )
            if (earlier := min((start for start in across if start >= 0), default=cut)) >= cut:
                return cut
            cut = earlier

    def _keep(self, data: bytes) -> None:
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - KEPT_BYTES) > 0:
            self._dropped += excess
            del self._tail[:excess]

    def since(self, offset: int) -> bytes:
        """For those who follow it live. The finished log starts with the same bytes."""
        with self._lock:
            return bytes(self._head[offset:])

    def finish(self) -> bytes:
        with self._lock:
            held, self._held = self._held, b""
            self._keep(held)
            gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
            return bytes(self._head + gap + self._tail)

    def as_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(_Sink(self), encoding="utf-8", errors="backslashreplace", write_through=True)


class _Sink(io.RawIOBase):
    name = "<log>"

    def __init__(self, log: Log) -> None:
        self._log = log

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._log.write(bytes(data))
        return len(data)
