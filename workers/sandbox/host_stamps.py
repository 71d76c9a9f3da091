"""Tells whether what a sandbox shows of its host has changed, from files' sizes and times and never their bytes."""

import hashlib
import os
import site
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from workers.sandbox.host_view import SYSTEM_PATH, HostView

# Installing, upgrading or removing a package of the system changes one of these.
PACKAGE_LISTS = ("/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/var/lib/pacman/local")
# Mounts with more files than these rule reuse out. The second is for a task that doesn't ask for it, and mustn't wait.
MOST_FILES = 1_000_000
MOST_FILES_UNASKED = 20_000
# Such a task gets the last stamp until this many times as long has passed as it took to make.
KEPT_FOR = 100
MOST_KEPT = 64


class _Kept(NamedTuple):
    stamp: str | None
    until: float


class HostStamps:
    """A stamp that is out of date is safe to record: a file's change time never goes back, so no later one is equal."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, ...], _Kept] = {}

    def of(self, view: HostView, private: Sequence[str], fresh: bool) -> str | None:
        """Stamp the view that hides `private`. Return None if its mounts have too many files."""
        began, name = time.monotonic(), tuple(private)
        if not fresh and (kept := self._kept.get(name)) and began < kept.until:
            return kept.stamp
        stamp = _stamp(view, private, MOST_FILES if fresh else MOST_FILES_UNASKED)
        if len(self._kept) >= MOST_KEPT:
            self._kept.clear()
        self._kept[name] = _Kept(stamp, began + KEPT_FOR * (time.monotonic() - began))
        return stamp


def _stamp(view: HostView, private: Sequence[str], most_files: int) -> str | None:
    hidden = view.hidden(private)
    running = hashlib.sha256(ascii([view.search_path, view.mounts, sorted(hidden), *_installed()]).encode())
    files = _files([str(mount.resolve()) for mount in view.mounts], {str(path) for path in hidden.values()})
    for file in islice(files, most_files):
        running.update(ascii(file).encode())
    return None if next(files, None) else running.hexdigest()


def _installed() -> Iterator[object]:
    """Describe the system and the running Python. Containers of one image agree on all of it."""
    yield sys.version, os.uname().machine
    for path in (*PACKAGE_LISTS, *SYSTEM_PATH, *site.getsitepackages()):
        with suppress(OSError):
            yield path, Path(path).stat().st_mtime_ns


def _files(tops: list[str], hidden: set[str]) -> Iterator[tuple[object, ...]]:
    """Describe each file under some folders. A link is not followed, as in a sandbox it leads only to what is shown."""
    pending = list(tops)
    while pending:
        if (path := pending.pop()) in hidden:
            continue
        # What can't be read here, a command can't read either.
        with suppress(OSError):
            status = os.lstat(path)
            yield path, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if stat.S_ISDIR(status.st_mode):
                with os.scandir(path) as entries:
                    pending += sorted(entry.path for entry in entries)
