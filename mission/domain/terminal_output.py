"""Reads what a program printed as a terminal would show it: in colour, and with each progress bar in its last state.

A sequence that isn't named here, such as one that clears the screen, stays in the text for `safe` to escape.
"""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from mission.domain.text import safe

if TYPE_CHECKING:
    from rich.style import Style

# How many lines the cursor can go back over.
REACH = 50
FURTHEST_MOVE = 500
# A line that has grown this long goes on in another, at the next multiple of FOLD_BYTES in the log. So it is folded at
# the same places wherever the reading starts.
LONG_LINE = 4000
FOLD_BYTES = 2**14
CONTROL = re.compile(
    rb"[\n\r\x08\x07]"
    rb"|\x1b\[(?P<colours>[0-9;:]{0,100})m"
    rb"|\x1b\[(?P<count>[0-9]{0,5})(?P<move>[A-GK])|\x1b\[0?(?P<below>J)"
    # Modes, titles, the addresses of links and the like, none of which changes the text.
    rb"|\x1b(?:\[\?[0-9;]{1,40}[hl]|\[[su]|\(B|[78=>]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\))"
)
NEEDS_READING = re.compile("\r(?!\n)|[\x08\x07\x1b]")
COLOUR = re.compile(r"(\x1b\[[0-9;:]{0,100}m)")


class Span(NamedTuple):
    text: str
    # SGR codes: 1 to 4 for bold, dim, italic and underlined, 31 to 36 for a colour, and 41 to 47 for a background.
    codes: tuple[int, ...] = ()


class Line(NamedTuple):
    # Where it starts in the log.
    position: int
    spans: list[Span]
    # Whether the next line is the rest of this one.
    folded: bool = False

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def lines(data: bytes, position: int = 0) -> Iterator[Line]:
    """Yield the lines of the part of a log that starts at `position`."""
    screen, done = _Screen(position), 0
    controls = CONTROL.finditer(data)
    while done < len(data):
        found = next(controls, None)
        if done < (start := found.start() if found else len(data)):
            screen.write(data[done:start], position + done)
        done = found.end() if found else start
        if found:
            screen.obey(found, position + done)
        # The cursor stays below a fold, so that a page of long lines needs little reading ahead.
        while len(screen.rows) > REACH or (screen.has_folded and len(screen.rows) > screen.up + 1):
            yield screen.line(screen.rows.popleft())
        screen.has_folded = False
    # An empty row at or below the cursor is no line yet.
    for _ in range(screen.up + 1):
        if not screen.rows[-1].text:
            screen.rows.pop()
    yield from map(screen.line, screen.rows)


def plain(text: str) -> str:
    """Return the text that a terminal would be left showing, without its colours."""
    if not NEEDS_READING.search(text):
        return text.replace("\r\n", "\n")
    shown = "".join(line.text + "\n" * (not line.folded) for line in lines(text.encode(errors="backslashreplace")))
    return shown if text.endswith("\n") else shown.removesuffix("\n")


def coloured(text: str) -> Iterator[Line]:
    """Yield lines in which only the colours are obeyed, so that no part of the text can draw over another."""
    parts = (part if index % 2 else safe(part) for index, part in enumerate(COLOUR.split(text)))
    return lines("".join(parts).encode())


def settled(data: bytes) -> bytes:
    """Return what would leave a terminal showing the same, with no escape sequences but those for colours."""
    return "".join(
        "".join(f"\x1b[{';'.join(map(str, codes))}m{text}\x1b[m" if codes else text for text, codes in line.spans)
        + "\n" * (not line.folded)
        for line in lines(data)
    ).encode()


@dataclass(slots=True)
class _Row:
    position: int
    text: str = ""
    # A character for each one of `text`, whose number is the index of its codes in the screen's list.
    looks: str = ""
    folded: bool = False


class _Screen:
    def __init__(self, position: int) -> None:
        self.rows = deque([_Row(position)])
        # The cursor's column, and how many rows it is above the last.
        self.column = self.up = 0
        self.has_folded = False
        self._style: Style | None = None
        self._looks: list[tuple[int, ...]] = [()]
        self._look = "\0"

    def write(self, data: bytes, position: int) -> None:
        start = 0
        for fold in range(-position % FOLD_BYTES, len(data), FOLD_BYTES):
            # Not inside a character of UTF-8.
            fold = next((at for at in range(fold, min(fold + 4, len(data))) if data[at] & 0xC0 != 0x80), fold)
            self._put(data[start:fold])
            start = fold
            if self.column >= LONG_LINE:
                self.rows[-1 - self.up].folded = self.has_folded = True
                self._new_line(position + fold)
        self._put(data[start:])

    def _put(self, data: bytes) -> None:
        text, row, column = data.decode(errors="backslashreplace"), self.rows[-1 - self.up], self.column
        self.column = end = column + len(text)
        row.text = row.text[:column].ljust(column) + text + row.text[end:]
        row.looks = row.looks[:column].ljust(column, "\0") + self._look * len(text) + row.looks[end:]

    def _new_line(self, position: int) -> None:
        self.column = 0
        if self.up:
            self.up -= 1
        else:
            self.rows.append(_Row(position))

    def obey(self, control: re.Match[bytes], position_after: int) -> None:
        if control[0] == b"\n":
            self._new_line(position_after)
        elif control[0] == b"\r":
            self.column = 0
        elif control[0] == b"\b":
            self.column = max(self.column - 1, 0)
        elif control["colours"] is not None:
            self._style, codes = _restyled(self._style, control["colours"].decode())
            if codes not in self._looks:
                self._looks.append(codes)
            self._look = chr(self._looks.index(codes))
        elif control["move"] == b"K":
            self._erase(int(control["count"] or 0))
        elif control["move"]:
            self._move(control["move"], min(int(control["count"] or 1) or 1, FURTHEST_MOVE))
        elif control["below"]:
            self._erase(0)
            for _ in range(self.up):
                self.rows.pop()
            self.up = 0

    def _erase(self, mode: int) -> None:
        row = self.rows[-1 - self.up]
        if mode == 1 and (end := self.column + 1) < len(row.text):
            row.text, row.looks = " " * end + row.text[end:], "\0" * end + row.looks[end:]
        else:
            kept = 0 if mode else self.column
            row.text, row.looks = row.text[:kept], row.looks[:kept]

    def _move(self, letter: bytes, count: int) -> None:
        if letter in b"AF":
            self.up = min(self.up + count, len(self.rows) - 1)
        elif letter in b"BE":
            self.up = max(self.up - count, 0)
        forward = min(self.column + count, max(self.column, FURTHEST_MOVE))
        columns = {b"C": forward, b"D": max(self.column - count, 0), b"E": 0, b"F": 0, b"G": count - 1}
        self.column = columns.get(letter, self.column)

    def line(self, row: _Row) -> Line:
        if not row.looks.strip("\0"):
            return Line(row.position, [Span(row.text)], row.folded)
        spans, start = [], 0
        for look, run in groupby(row.looks):
            end = start + len(list(run))
            spans.append(Span(row.text[start:end], self._looks[ord(look)]))
            start = end
        return Line(row.position, spans, row.folded)


@lru_cache(maxsize=1024)
def _restyled(style: "Style | None", colours: str) -> tuple["Style", tuple[int, ...]]:
    """Apply an SGR sequence. Black, white and concealed text become plain, so that no text can be invisible."""
    # Every command imports this module, and few of them meet a colour.
    from rich.ansi import AnsiDecoder
    from rich.color import Color, ColorSystem

    def hue(colour: Color | None) -> int:
        return (colour.downgrade(ColorSystem.STANDARD).number or 0) % 8 if colour else 0

    decoder = AnsiDecoder()
    decoder.style = style or decoder.style
    with suppress(ValueError):
        decoder.decode_line(f"\x1b[{colours}m")
    style = decoder.style
    codes = [code for code, on in enumerate((style.bold, style.dim, style.italic, style.underline), 1) if on]
    front, back = hue(style.color), hue(style.bgcolor)
    if style.reverse:
        front, back = 0, front or 7
    return style, (*codes, *([40 + back] if back else [30 + front] if 0 < front < 7 else []))
