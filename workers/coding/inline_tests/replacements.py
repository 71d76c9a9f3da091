"""Replaces parts of a file."""

from collections.abc import Iterable
from typing import NamedTuple


class Replacement(NamedTuple):
    start: int
    end: int
    text: bytes = b""


def apply(source: bytes, edits: Iterable[Replacement]) -> bytes:
    """Make edits that don't overlap. Insertions at one place keep their order."""
    parts, done = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [source[done : edit.start], edit.text]
        done = max(done, edit.end)
    return b"".join([*parts, source[done:]])
