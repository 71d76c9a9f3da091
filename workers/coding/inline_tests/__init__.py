"""Separates the tests that live inside a source file from the code around them."""

from pathlib import PurePosixPath

from workers.coding.inline_tests import doctests, vitest

SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")


def with_tests_of(path: str, source: bytes, other: bytes) -> bytes | None:
    """Return `source` with the tests of `other`, another version of the file, in place of its own.

    If both hold the same tests, that is `source` itself. If both hold the same code, it is `other` itself.
    Return None if the file holds tests that differ and can't be separated.
    The tests of a module or function that `source` lacks are left out.
    """
    suffix = PurePosixPath(path).suffix
    if source == other:
        return source
    try:
        if suffix == ".rs":
            from workers.coding.inline_tests import rust

            return rust.with_tests_of(source, other)
        if suffix == ".py":
            return doctests.with_tests_of(source, other)
    except RecursionError:
        return None
    return vitest.with_tests_of(source, other) if suffix in SCRIPTS else source


def test_files_of(path: str, source: bytes, test_only: bool = False) -> list[str]:
    """List each path at which a module may lie that a Rust file declares only for tests. Not all of them exist.

    With `test_only`, the file is itself such a module, and so is every module that it declares.
    """
    if not path.endswith(".rs"):
        return []
    from workers.coding.inline_tests import rust_modules

    return [each.file for each in rust_modules.declared(path, source) if test_only or each.test_only]
