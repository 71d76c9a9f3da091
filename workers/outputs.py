"""Collects a task's outputs from its folder. Only plain files and folders count, and no link is ever followed."""

import os
import re
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mission.artifacts import describe
from mission.domain.paths import with_parents, without_slash
from mission.domain.records import EMPTY, Files

MOST_FILES = 100_000
MOST_BYTES = 64 * 2**30
KINDS = {stat.S_IFLNK: "a link", stat.S_IFIFO: "a pipe", stat.S_IFSOCK: "a socket", stat.S_IFDIR: "a folder"}
BYTECODE = re.compile(r"(.*/|)__pycache__/([^/]+?)\.[^./]+(?:\.opt-\d)?\.pyc", re.DOTALL)
# After Python's version: flags that are 0 if it goes by time, and the source's time in seconds and size (PEP 552).
BYTECODE_HEADER = struct.Struct("<4xIII")


class BadOutput(Exception):
    """An output that can't be stored."""


def collect(work: Path, declared: list[str]) -> Files:
    """Hash the declared outputs that exist. Which are missing is for the verdict to say."""
    found: dict[str, os.stat_result] = {}
    try:
        _require_kind(".", work.lstat(), stat.S_IFDIR)
        for output in declared:
            for path, status in _files(work, output):
                found[path] = status
                if len(found) > MOST_FILES:
                    raise BadOutput(f"its outputs come to over {MOST_FILES:,} files; pack them into an archive")
        if sum(status.st_size for status in found.values()) > MOST_BYTES:
            raise BadOutput(f"its outputs come to over {MOST_BYTES // 2**30} GB")
        return {
            path: EMPTY if path.endswith("/") else describe(work / path, bool(status.st_mode & stat.S_IXUSR))
            for path, status in found.items()
            if not _is_outdated_bytecode(work, path, found)
        }
    except OSError as error:
        raise BadOutput(f"`{os.path.relpath(error.filename or work, work)}` can't be read: {error.strerror}") from None


def _is_outdated_bytecode(work: Path, path: str, found: dict[str, os.stat_result]) -> bool:
    """Whether only its source's time shows Python that a file is out of date. Elsewhere the source has another time."""
    if not (match := BYTECODE.fullmatch(path)) or not (source := found.get(f"{match[1]}{match[2]}.py")):
        return False
    with (work / path).open("rb") as file:
        header = file.read(BYTECODE_HEADER.size).ljust(BYTECODE_HEADER.size, b"\xff")
    flags, at_seconds, size = BYTECODE_HEADER.unpack(header)
    # The header has whole seconds, and the source may have been edited within that one.
    has_changed = at_seconds != int(source.st_mtime) % 2**32 or source.st_mtime_ns > found[path].st_mtime_ns
    return not flags and size == source.st_size and has_changed


def _files(work: Path, output: str) -> Iterator[tuple[str, os.stat_result]]:
    for path in reversed(list(with_parents(output))):
        try:
            status = (work / path).lstat()
        except FileNotFoundError:
            return
        _require_kind(path, status, stat.S_IFREG if path == output else stat.S_IFDIR)
    pending = [without_slash(output)]
    while pending:
        path = pending.pop()
        status = (work / path).lstat()
        if path != os.fsencode(path).decode(errors="replace"):
            raise BadOutput(f"the name {path!a} is not UTF-8")
        if stat.S_ISDIR(status.st_mode):
            pending += (children := sorted((f"{path}/{each.name}" for each in (work / path).iterdir()), reverse=True))
            if not children:
                yield f"{path}/", status
        else:
            _require_kind(path, status, stat.S_IFREG)
            yield path, status


def _require_kind(path: str, status: os.stat_result, wanted: int) -> None:
    kind = stat.S_IFMT(status.st_mode)
    if kind != wanted:
        found = "a file" if kind == stat.S_IFREG else KINDS.get(kind, "a device")
        hint = f"; to output a folder, write `{path}/`" if kind == stat.S_IFDIR else ""
        raise BadOutput(f"`{path}` is {found}, not {'a folder' if wanted == stat.S_IFDIR else 'a plain file'}{hint}")


def read_question(path: Path) -> bytes:
    """Read the task's question for the operator, if it left a plain file at that path."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return file.read(2**20)
    return b""
