"""Separates vitest's in-source tests, where they are one indented block at the end of the file."""

import re

MARK = b"import.meta.vitest"
LAST_BLOCK = re.compile(rb"if \(import\.meta\.vitest\) \{\r?\n(?:[ \t].*\n|\r?\n)*+\};?\s*")


def with_tests_of(source: bytes, other: bytes) -> bytes | None:
    (code, tests), (other_code, other_tests) = _split(source), _split(other)
    if tests == other_tests:
        return source
    if not all(LAST_BLOCK.fullmatch(block) for block in (tests, other_tests) if block):
        return None
    return other if code.rstrip() == other_code.rstrip() else code.rstrip() + b"\n\n" + other_tests


def _split(source: bytes) -> tuple[bytes, bytes]:
    """Cut a file before the first line that mentions the tests."""
    if MARK not in source:
        return source, b""
    start = source.rfind(b"\n", 0, source.index(MARK)) + 1
    return source[:start], source[start:]
