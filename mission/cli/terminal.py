"""Prints text. All of it goes through `safe`, since much of it is a worker's and a terminal obeys what it is sent."""

import logging
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TextIO

from mission.domain.text import safe

GOOD, BAD, WAITING = "32", "31", "33"
COLOURS = {
    **dict.fromkeys(["verified", "passed", "done", "completed", "kept", "reused", "ok"], GOOD),
    **dict.fromkeys(["failed", "error", "missing", "objective_failed", "task_failed", "fault"], BAD),
    **dict.fromkeys(["budget_exhausted", "timed_out"], BAD),
    **dict.fromkeys(["blocked", "cancelled", "lost", "warning", "waiting", "not rerun"], WAITING),
}


class Word(str):
    """One of the runtime's own words for a state, which a terminal shows in its colour."""


def indented(text: str, spaces: int) -> str:
    """Indent text behind a bar, so that a worker's lines can't pass for the runtime's."""
    return "\n".join(f"{' ' * spaces}| {line}" for line in safe(text).split("\n"))


def local_time(at: datetime | None) -> str:
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S") if at else ""


def show(*parts: object, to: TextIO | None = None) -> None:
    """Print a result, on stdout by default."""
    stream = to or sys.stdout
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")

    def rendered(part: object) -> str:
        colour = COLOURS.get(part.strip()) if coloured and isinstance(part, Word) else None
        return f"\x1b[{colour}m{part}\x1b[0m" if colour else safe(str(part))

    print("".join(map(rendered, parts)), file=stream, flush=True)


def say(*parts: object) -> None:
    """Print progress or an error, on stderr."""
    show(*parts, to=sys.stderr)


def warn(*parts: object) -> None:
    say(Word("warning"), ": ", *parts)


def table(rows: Iterable[Sequence[object]], indent: str = "", to: TextIO | None = None) -> None:
    listed = list(rows)
    widths = [max(len(str(cell)) for cell in column) + 2 for column in zip(*listed, strict=True)]
    for row in listed:
        padded = [
            (Word if isinstance(cell, Word) else str)(str(cell).ljust(width))
            for cell, width in zip(row[:-1], widths, strict=False)
        ]
        show(indent, *padded, row[-1], to=to)


class WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())
