"""What is kept of an attempt's log: its start and its end. A position counts every byte that was printed."""

import re
from collections.abc import Iterable
from typing import NamedTuple

KEPT_BYTES = 4 * 2**20
GAP = re.compile(rb"\n\[([0-9,]+) bytes left out\]\n")


class Piece(NamedTuple):
    position: int
    data: bytes

    @property
    def end(self) -> int:
        return self.position + len(self.data)

    def since(self, position: int) -> "Piece":
        return Piece(position, self.data[position - self.position :]) if position > self.position else self


def gap(size: int) -> str:
    return f"[{size:,} bytes left out]"


def join(pieces: Iterable[Piece], position: int = 0) -> bytes:
    """Return the log from `position` on, with a line in place of each part that is missing."""
    parts = []
    for piece in pieces:
        if piece.end > position:
            if piece.position > position:
                parts.append(f"\n{gap(piece.position - position)}\n".encode())
            parts.append(piece.since(position).data)
            position = piece.end
    return b"".join(parts)


def split(stored: bytes) -> list[Piece]:
    """Undo `join` for a finished log. Only one that was cut is long enough, so no task can forge the line."""
    if len(stored) > 2 * KEPT_BYTES and (found := GAP.match(stored, KEPT_BYTES)):
        left_out = int(found[1].replace(b",", b""))
        return [Piece(0, stored[:KEPT_BYTES]), Piece(KEPT_BYTES + left_out, stored[found.end() :])]
    return [Piece(0, stored)]
