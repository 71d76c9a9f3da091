"""Turns what a program printed into HTML. Its text is escaped, and its colours become classes of `logs.css`."""

from collections.abc import Iterable

from markupsafe import Markup, escape

from mission.domain import terminal_output
from mission.domain.terminal_output import Line
from mission.domain.text import safe


def lines(found: Iterable[Line]) -> Markup:
    """Render lines that are each known by their position."""
    return Markup("".join(f'<span data-at="{line.position}">{_line(line)}</span>' for line in found))


def coloured(text: str) -> Markup:
    return Markup("".join(map(_line, terminal_output.coloured(text))))


def _line(line: Line) -> str:
    parts = []
    for text, codes in line.spans:
        classes = " ".join(f"sgr-{code}" for code in codes)
        parts.append(f'<span class="{classes}">{escape(safe(text))}</span>' if codes else escape(safe(text)))
    return "".join(parts) + "\n" * (not line.folded)
