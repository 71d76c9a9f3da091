"""Separates the tests that live inside a source file from the code around them."""


def with_tests_of(path: str, source: bytes, other: bytes) -> bytes | None:
    """Return `source` with the tests of `other`, another version of the file, in place of its own.

    If both hold the same tests, that is `source` itself. If both hold the same code, it is `other` itself.
    Return None if the file holds tests that differ and can't be separated.
    """
    raise NotImplementedError
