"""Collects what an attempt or a check prints. It masks secrets, and keeps only the start and the end of a long log."""

import io
import threading
import traceback
from collections.abc import Collection
from typing import Any

from mission.domain import kept_log, terminal_output
from mission.domain.kept_log import KEPT_BYTES, Piece

MASK = b"***"
# Past the log's start, a follower is given only this much of what is new, so a flood costs the ledger little.
MOST_FOLLOWED_BYTES = 2**19
# Of each end of a log, for its excerpt.
MOST_SETTLED_BYTES = 2**17


def readable(text: str | bytes, secrets: Collection[str] = (), most: int = 4000) -> str:
    """Return masked text that any JSON column can hold, cut in the middle if it is over `most` bytes."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    data = mask_secrets(data, secrets)
    if len(data) > most:
        data = data[: most // 4] + b"\n[...]\n" + data[-most * 3 // 4 :]
    return data.decode(errors="backslashreplace").strip()


def excerpt(printed: bytes, secrets: Collection[str] = (), most: int = 4000) -> str:
    """As `readable`, for a program's output. It keeps its colours, and of a progress bar only the last state."""
    if not terminal_output.NEEDS_READING.search(printed.decode("latin-1")):
        return readable(printed, secrets, most)
    printed, size = mask_secrets(printed, secrets), max(most, MOST_SETTLED_BYTES)
    ends = [printed] if len(printed) <= 2 * size else [printed[:size], printed[-size:]]
    data = mask_secrets(b"[...]\n".join(map(terminal_output.settled, ends)), secrets)
    if len(data) > most:
        # Between lines if it can be, so that no escape sequence is cut in two.
        start, end = data[: most // 4], data[-most * 3 // 4 :].rstrip()
        data = (start.rpartition(b"\n")[0] or start) + b"\n[...]\n" + (end.partition(b"\n")[2] or end)
    return data.decode(errors="backslashreplace").strip()


def mask_secrets(data: bytes, secrets: Collection[str]) -> bytes:
    for secret in _longest_first(secrets):
        data = data.replace(secret, MASK)
    return data


def _longest_first(secrets: Collection[str]) -> list[bytes]:
    return sorted((secret.encode(errors="surrogateescape") for secret in secrets), key=len, reverse=True)


class Log:
    def __init__(self, secrets: Collection[str] = ()) -> None:
        self._secrets = _longest_first(secrets)
        self._pending = b""
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0
        self._notes, self._is_mid_line = b"", False
        self._lock = threading.RLock()

    def write(self, data: bytes) -> None:
        with self._lock:
            data = self._pending + data
            cut = self._maskable_length(data)
            data, self._pending = data[:cut], data[cut:]
            self._append(data)

    def note(self, line: str) -> None:
        """Add a line of Mission's own, once the line that is being printed has ended."""
        with self._lock:
            self._notes += f"mission: {line}\n".encode(errors="backslashreplace")
            self._append(b"")

    def _maskable_length(self, data: bytes) -> int:
        """Count the bytes that can be masked now. What could be the start of a secret waits for the next write."""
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

    def _append(self, data: bytes) -> None:
        self._is_mid_line = not data.endswith(b"\n") if data else self._is_mid_line
        if not self._is_mid_line:
            data, self._notes = data + self._notes, b""
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - KEPT_BYTES) > 0:
            self._dropped += excess
            del self._tail[:excess]

    def since(self, position: int) -> Piece:
        """Return what is new, for those who follow the log live. After a flood, it starts past `position`."""
        with self._lock:
            if position < KEPT_BYTES:
                return Piece(position, bytes(self._head[position:]))
            end = KEPT_BYTES + self._dropped + len(self._tail)
            size = min(end - position, MOST_FOLLOWED_BYTES)
            return Piece(end - size, bytes(self._tail[len(self._tail) - size :]))

    def finish(self) -> bytes:
        with self._lock:
            self._append(self._pending)
            self._append(b"\n" if self._notes else b"")
            self._pending = b""
            tail = Piece(len(self._head) + self._dropped, bytes(self._tail))
            return kept_log.join([Piece(0, bytes(self._head)), tail])

    def write_traceback(self, error: BaseException) -> str:
        """Log an exception, without the frame that caught it, and return its last line."""
        own_frames = error.__traceback__.tb_next if error.__traceback__ else None
        traceback.print_exception(type(error), error, own_frames, file=self.as_text())
        return "".join(traceback.format_exception_only(error)).strip()

    def as_text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(_LogStream(self), encoding="utf-8", errors="backslashreplace", write_through=True)


class _LogStream(io.RawIOBase):
    name = "<log>"

    def __init__(self, log: Log) -> None:
        self._log = log

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._log.write(bytes(data))
        return len(data)
