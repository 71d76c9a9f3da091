"""Turns what a command may use into Landlock's rules, and tells which paths those let it see."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mission.system import landlock, seccomp
from workers.sandbox.landlock.launch import Launch

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")
USE = landlock.READ_FILE | landlock.WRITE_FILE | landlock.TRUNCATE


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class Access:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self.devices = [os.path.realpath(path) for path in DEVICES if os.path.exists(path)]
        # The nearest of these at or above a path says whether it is shown.
        self._is_shown = dict.fromkeys([*launch.readable, *self.devices], True)
        self._is_shown |= dict.fromkeys(launch.hidden, False) | dict.fromkeys(launch.writable, True)
        self._writable = tuple(f"{path}/" for path in launch.writable)
        self.hidden = frozenset(launch.hidden)
        names = [*launch.links, *DEVICES, *(path for path, is_shown in self._is_shown.items() if is_shown)]
        # The links and folders on the way to what is shown. They exist, and can't be listed.
        self.on_the_way = {"/", *names, *(parent for name in names for parent in parents(name))}
        # Shown folders that have something hidden below. A rule for one would cover that too, so each of its other
        # entries gets a rule instead, and only the supervisor can open the folder itself.
        self.divided = {parent for path in launch.hidden for parent in parents(path) if self.shows(parent)}

    def shows(self, path: str) -> bool | None:
        """Return False for a real path that is hidden, and None for one that lies outside all that is shown."""
        while path:
            if (is_shown := self._is_shown.get(path)) is not None:
                return is_shown
            path = path.rpartition("/")[0]
        return None

    def may_change(self, path: str) -> bool:
        return path.startswith(self._writable)

    def is_read_only(self, path: str) -> bool:
        return bool(self.shows(path)) and not self.may_change(f"{path}/") and path not in self.devices

    def rulesets(self, stdin: int) -> tuple[landlock.Ruleset, landlock.Ruleset]:
        """Return the supervisor's and the command's. The supervisor has one so that a mistake in it can do little."""
        both = supervisor, command = landlock.Ruleset(denies_tcp=False), landlock.Ruleset(denies_tcp=True)
        for path in self._launch.readable:
            self._allow_reading(path, both)
        for path in self._launch.writable:
            _allow(path, landlock.WRITE, both)
        for path in self.devices:
            _allow(path, USE, both)
        # /dev/stdin opens it again.
        for ruleset in both if stat.S_ISREG(os.fstat(stdin).st_mode) else ():
            with suppress(OSError):
                ruleset.allow(stdin, landlock.READ_FILE)
        _allow("/proc", landlock.READ_FILE | landlock.READ_DIR, [supervisor])
        if seccomp.needs_proc():
            # For the command's memory. `View.may_open` gives the command no file there that is open for writing.
            _allow("/proc", landlock.WRITE_FILE, [supervisor])
        _allow("/dev/pts", USE, [supervisor])
        for path in self.divided:
            _allow(path, landlock.READ_DIR, [supervisor])
        return supervisor, command

    def _allow_reading(self, path: str, rulesets: Sequence[landlock.Ruleset]) -> None:
        if not self.shows(path):
            return
        if path in self.divided:
            # What the worker can't list or reach, the command couldn't have either.
            with suppress(PermissionError):
                for name in os.listdir(path):
                    self._allow_reading(f"{path}/{name}", rulesets)
        else:
            _allow(path, landlock.READ, rulesets)


def _allow(path: str, rights: int, rulesets: Sequence[landlock.Ruleset]) -> None:
    """Add a rule, but never for what a link leads to: that may be hidden."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except FileNotFoundError:
        return
    except PermissionError:
        raise OSError(errno.EACCES, f"{path} can't be reached without root's privileges", path) from None
    try:
        for ruleset in rulesets:
            ruleset.allow(descriptor, rights)
    finally:
        os.close(descriptor)
