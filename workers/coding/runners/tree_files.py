"""Finds the file of a tree that a report means by a part of its path, or by a dotted name."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

# The languages in which a module's or a class's dotted name follows its file's path.
DOTTED_SUFFIXES = (".py", ".java", ".kt", ".scala", ".groovy")
MOST_DOTS = 30


class TreeFiles:
    def __init__(self, paths: Iterable[str], work_inside: Path) -> None:
        self._top = f"{work_inside}/"
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._by_name[posixpath.basename(path)].append(path)

    def find(self, written: str) -> str:
        """Return the file with this path, or else the only one whose path ends so, or else nothing."""
        path = posixpath.normpath(written.removeprefix("file://").removeprefix(self._top))
        named = self._by_name.get(posixpath.basename(path), [])
        if path in named:
            return path
        found = [each for each in named if each.endswith(f"/{path}")]
        return found[0] if len(found) == 1 else ""

    def find_dotted(self, dotted: str) -> tuple[str, str, tuple[str, ...]]:
        """Split a name such as `tests.test_a.Outer` into its file, its module and the classes inside that."""
        parts = dotted.replace("$", ".").split(".", MOST_DOTS)
        for length in range(len(parts), 0, -1):
            for suffix in DOTTED_SUFFIXES:
                if file := self.find("/".join(parts[:length]) + suffix):
                    return file, ".".join(parts[:length]), tuple(parts[length:])
        return "", dotted, ()
