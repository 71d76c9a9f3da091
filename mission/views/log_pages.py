"""Reads a log a page at a time, and searches it. A line is known by its position, which never changes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from mission.domain import kept_log, terminal_output
from mission.domain.kept_log import Piece
from mission.domain.terminal_output import Line, Span

MOST_LINES = 1000
MOST_CHARACTERS = 2**17
MOST_MATCHES = 1000
LINES_ABOVE_A_MATCH = 30
# Reading starts this much earlier, to learn the colour and the column.
LOOK_BACK_BYTES = 2 * terminal_output.FOLD_BYTES
BLOCK_BYTES = 2**16


class LogPage(NamedTuple):
    # The lines are all that start at or after this position, and before `resume` if there are more.
    start: int
    lines: list[Line]
    # Where to read on from. At the log's end this is a little way back, as a program may yet redraw those lines.
    resume: int
    has_more: bool


def after(log: Sequence[Piece], start: int) -> LogPage:
    source = _lines(log, start)
    lines = _as_many_as_fit(source)
    if has_more := len(lines) > 1 and next(source, None) is not None:
        return LogPage(start, lines[:-1], lines[-1].position, has_more)
    return LogPage(start, lines, _unsettled(lines, start), has_more)


def before(log: Sequence[Piece], stop: int | None = None, most: int = MOST_LINES) -> LogPage:
    """Return the page that ends at `stop`, or else the last page."""
    end, size = log[-1].end if log else 0, BLOCK_BYTES
    end = end if stop is None else min(end, stop)
    while True:
        start = max(end - size, 0)
        found = list(takewhile(lambda line: line.position < end, _lines(log, start)))
        lines = _as_many_as_fit(reversed(found), most)[::-1]
        if len(lines) < len(found) or not start:
            start = lines[0].position if len(lines) < len(found) else 0
            return LogPage(start, lines, _unsettled(lines, start) if stop is None else end, stop is not None)
        # A progress bar takes many bytes to make one line.
        size *= 4


def newest(log: Sequence[Piece], start: int) -> LogPage:
    """Return the lines from `start` to the end, or the last page if they are too many."""
    page = after(log, start)
    return before(log) if page.has_more else page


def around(log: Sequence[Piece], position: int) -> LogPage:
    above = before(log, position, LINES_ABOVE_A_MATCH)
    below = after(log, position)
    return below._replace(start=above.start, lines=above.lines + below.lines)


def search(log: Sequence[Piece], text: str) -> list[int]:
    """List the first lines that show the text in any case, and one more than MOST_MATCHES if there are more."""
    return list(islice(_matches(log, text.casefold()), MOST_MATCHES + 1))


def _matches(log: Sequence[Piece], text: str) -> Iterator[int]:
    for piece in log:
        for offset in range(0, len(piece.data), BLOCK_BYTES):
            # Most blocks are ruled out far sooner than their lines could be read.
            block = terminal_output.CONTROL.sub(b"", piece.data[offset : offset + BLOCK_BYTES + LOOK_BACK_BYTES])
            if text in block.decode(errors="backslashreplace").casefold():
                start = piece.position + offset
                for line in _lines([piece], start):
                    if line.position >= start + BLOCK_BYTES:
                        break
                    if text in line.text.casefold():
                        yield line.position


def _lines(log: Sequence[Piece], start: int) -> Iterator[Line]:
    for piece in log:
        if piece.end <= start:
            continue
        if piece.position > start:
            yield Line(start, [Span(kept_log.gap(piece.position - start), (1, 43))])
        position, data = piece.since(start - LOOK_BACK_BYTES)
        yield from (line for line in terminal_output.lines(data, position) if line.position >= start)
        start = piece.end


def _as_many_as_fit(source: Iterable[Line], most: int = MOST_LINES) -> list[Line]:
    lines, size = [], 0
    for line in islice(source, most):
        lines.append(line)
        # A colour takes about as much of a page as ten letters do.
        size += sum(len(span.text) + 10 for span in line.spans)
        if size > MOST_CHARACTERS and len(lines) > 1:
            break
    return lines


def _unsettled(lines: Sequence[Line], start: int) -> int:
    """Find the first of the last lines that a program may still change. They take up a small part of a page."""
    size = 0
    for line in lines[: -terminal_output.REACH - 1 : -1]:
        if size and size + len(line.text) > MOST_CHARACTERS // 8:
            break
        start, size = line.position, size + len(line.text) + 1
    return start
