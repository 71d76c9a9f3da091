"""Paths inside a mission's folder. They use `/`, and one that ends in `/` is a folder."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import TypeVar

from pathspec import GitIgnoreSpec

T = TypeVar("T")


def without_slash(path: str) -> str:
    return path.rstrip("/")


def escapes(path: str) -> bool:
    return path.startswith("/") or without_slash(path) == ".." or path.startswith("../")


def is_plain(path: str) -> bool:
    """Whether a file's path, taken as it stands, names a place inside the folder that it starts from."""
    return "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def with_parents(path: str) -> Iterator[str]:
    """Yield the path and then each folder above it, without final slashes."""
    path = without_slash(path)
    while path:
        yield path
        path = path.rpartition("/")[0]


def within(path: str, container: str) -> bool:
    container = without_slash(container)
    return container == "." or without_slash(path) == container or path.startswith(container + "/")


def within_any(path: str, containers: Set[str]) -> bool:
    """Whether a path is at or inside any of these, which have no final slash."""
    return "." in containers or not containers.isdisjoint(with_parents(path))


def under(files: Mapping[str, T], container: str) -> dict[str, T]:
    """Select the file at `container`, or the files inside it."""
    if container in files and not container.endswith("/"):
        return {container: files[container]}
    return {path: file for path, file in files.items() if within(path, container)}


def under_any(files: Mapping[str, T], containers: Iterable[str]) -> dict[str, T]:
    """Select the files that are at or inside any of these paths, which have no final slash."""
    wanted = set(containers)
    return {path: file for path, file in files.items() if within_any(path, wanted)}


def is_glob(path: str) -> bool:
    return any(sign in path for sign in "*?[")


def select(files: Mapping[str, T], pattern: str) -> dict[str, T]:
    """Select the file or folder at a path, or if there is none, the files that it matches as a glob."""
    if (found := under(files, pattern)) or not is_glob(pattern):
        return found
    try:
        return {path: files[path] for path in globs([pattern]).match_files(files)}
    except ValueError:
        return {}


def without_folders(files: Mapping[str, T]) -> dict[str, T]:
    """Leave out the entries that stand for empty folders."""
    return {path: file for path, file in files.items() if not path.endswith("/")}


def only_file(paths: list[str]) -> str | None:
    return paths[0] if len(paths) == 1 and not paths[0].endswith("/") else None


def globs(patterns: Iterable[str]) -> GitIgnoreSpec:
    """Compile .gitignore patterns, each anchored at the top, so that `src/` doesn't also mean `vendor/src/`."""
    return GitIgnoreSpec.from_lines("**" if pattern == "./" else f"/{pattern}" for pattern in patterns)
