"""Tells whether what a sandbox shows of its host has changed, from files' sizes and times and never their bytes.

A stamp is None if the mounts have too many files. A task that doesn't ask for reuse spends about 1% of its time here.
"""

import hashlib
import os
import site
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from workers.sandbox.host_view import SYSTEM_PATH, HostView

# Installing, upgrading or removing a package of the system changes one of these.
PACKAGE_LISTS = ("/var/lib/dpkg/status", "/var/lib/rpm/rpmdb.sqlite", "/lib/apk/db/installed", "/var/lib/pacman/local")
MOST_FILES = 1_000_000
MOST_FILES_UNASKED = 2000
FILES_PER_SECOND_OF_WORK = 500
# A stamp is kept for this many times as long as it took to make.
KEPT_FOR = 100
MOST_KEPT = 64
# A file's time may lag the clock by this much.
SLACK_SECONDS = 0.05

# What describes a file, and when it last changed.
Entry = tuple[object, int]


class _Kept(NamedTuple):
    stamp: str | None
    until: float


class HostStamps:
    """Stamps of one view. Each method is given the mission's own folders, which the view hides."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, ...], _Kept] = {}
        self._of_missions: dict[str, str | None] = {}

    def now(self, view: HostView, private: Sequence[str]) -> str | None:
        return _stamp(view, private, MOST_FILES)

    def for_mission(self, mission_id: str, view: HostView, private: Sequence[str]) -> str | None:
        """Return the stamp as it was when this mission first asked."""
        if mission_id not in self._of_missions:
            if len(self._of_missions) >= MOST_KEPT:
                self._of_missions.clear()
            self._of_missions[mission_id] = self.now(view, private)
        return self._of_missions[mission_id]

    def recent(self, view: HostView, private: Sequence[str]) -> str | None:
        """Return a stamp that may be out of date. That is safe to record, as a file's change time never goes back."""
        began, name = time.monotonic(), tuple(private)
        if name not in self._kept or began >= self._kept[name].until:
            if len(self._kept) >= MOST_KEPT:
                self._kept.clear()
            stamp = _stamp(view, private, MOST_FILES_UNASKED)
            self._kept[name] = _Kept(stamp, began + KEPT_FOR * (time.monotonic() - began))
        return self._kept[name].stamp

    def after(self, view: HostView, private: Sequence[str], seconds: float) -> str | None:
        """Stamp larger mounts once work has run for `seconds`, unless something has changed meanwhile."""
        most_files = min(int(seconds * FILES_PER_SECOND_OF_WORK), MOST_FILES)
        began = time.time() - seconds - SLACK_SECONDS
        return _stamp(view, private, most_files, began * 1e9) if most_files > MOST_FILES_UNASKED else None


def _stamp(view: HostView, private: Sequence[str], most_files: int, before_ns: float = float("inf")) -> str | None:
    hidden = (view := view.current()).hidden(private)
    settings = [sys.version, os.uname().machine, view.search_path, view.mounts, view.devices, sorted(hidden)]
    running = hashlib.sha256(ascii(settings).encode())
    # A link on the way to a mount is a part of it: one that is pointed back at an old target has a new time.
    links = [path for mount in view.mounts for path in (mount, *mount.parents) if path.is_symlink()]
    files = _files(list(map(str, [*view.targets, *links])), {str(path) for path in hidden.values()})
    for entry in chain(_installed(), islice(files, most_files)):
        if entry[1] >= before_ns:
            return None
        running.update(ascii(entry).encode())
    return None if next(files, None) else running.hexdigest()


def _installed() -> Iterator[Entry]:
    """Describe the packages of the system and of the running Python. Containers of one image agree on these."""
    for path in (*PACKAGE_LISTS, *SYSTEM_PATH, *site.getsitepackages()):
        with suppress(OSError):
            yield path, Path(path).stat().st_mtime_ns


def _files(tops: list[str], hidden: set[str]) -> Iterator[Entry]:
    """Describe each file under some folders. A link is not followed, as in a sandbox it leads only to what is shown."""
    pending = list(tops)
    while pending:
        if (path := pending.pop()) in hidden:
            continue
        # What can't be read here, a command can't read either.
        with suppress(OSError):
            status = os.lstat(path)
            yield (path, status.st_mode, status.st_size, status.st_mtime_ns), status.st_ctime_ns
            if stat.S_ISDIR(status.st_mode):
                with os.scandir(path) as entries:
                    pending += sorted(entry.path for entry in entries)
