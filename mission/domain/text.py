"""Prepares text for people to read, on a terminal or a page."""

import re
from collections.abc import Collection, Sequence
from datetime import timedelta
from difflib import get_close_matches

# Control characters but the newline and the tab, and the marks that reorder a line.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MOST_SUGGESTED_FROM = 2000


def safe(text: str) -> str:
    """Escape the characters that a terminal would obey, or that could hide or reorder text."""
    return UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def storable(text: str) -> str:
    """Escape lone surrogates, such as those that Python makes of an argument which is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def one_line(text: str, most: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 3] + "..."


def error_line(error: Exception, most: int) -> str:
    """Describe an exception in one line that any text column can hold."""
    return one_line(storable(str(error) or type(error).__name__).replace("\0", ""), most)


def first_few(items: Sequence[str], most: int) -> list[str]:
    """Return the first items, and then one that counts the rest."""
    return [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else [*items]


def listed(names: Sequence[str], most: int) -> str:
    """Join the first names with commas, and count the rest."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def elapsed(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))


def closest(word: str, known: Collection[str]) -> str | None:
    """Find the known name that a misspelt one most likely stands for."""
    # Comparing every fault with every name of a huge plan would take hours.
    lowered = {name.lower(): name for name in known} if len(known) <= MOST_SUGGESTED_FROM else {}
    close = get_close_matches(word.lower(), lowered, n=1)
    return lowered[close[0]] if close else None


def suggestion(word: str, known: Collection[str], otherwise: str) -> str:
    """Suggest the known name that is closest to a misspelt one, or else return `otherwise`."""
    return otherwise if (meant := closest(word, known)) is None else f"did you mean `{meant}`?"


def titled(sections: dict[str, str]) -> str:
    """Lay out a prompt as Markdown sections, and leave out the empty ones."""
    return "\n".join(f"# {title}\n\n{text.strip()}\n" for title, text in sections.items() if text)


def is_binary(data: bytes) -> bool:
    """Whether bash would refuse to run this as a script. A NUL in a later line doesn't stop it."""
    return b"\0" in data.partition(b"\n")[0]
