"""Adds a command's inotify watches for it. Landlock would let it watch any folder, and so learn the names in it."""

import errno
import os
from contextlib import suppress

from mission.system.linux import LIBC, checked
from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.access import Access
from workers.sandbox.landlock.processes import Handlers, status_field
from workers.sandbox.landlock.view import AT_FDCWD, View, real_path

IN_DONT_FOLLOW = 0x02000000


class Watches:
    def __init__(self, view: View, access: Access) -> None:
        self._view, self._access = view, access
        # The supervisor's copy of each instance, by the process that made it and its descriptor there.
        self._instances: dict[tuple[int, int], int] = {}

    def handlers(self) -> Handlers:
        return {
            "inotify_init": lambda call: self._make(call, 0),
            "inotify_init1": lambda call: self._make(call, integer(call.arguments[0])),
            "inotify_add_watch": self._add,
        }

    def _make(self, call: Call, flags: int) -> None:
        # A user may have only so many.
        for key in [key for key in self._instances if not _is_open(*key)]:
            os.close(self._instances.pop(key))
        process, instance = int(status_field(call.pid, "Tgid")), checked(LIBC.inotify_init1(flags))
        try:
            key = process, call.succeed_with(instance, bool(flags & os.O_CLOEXEC))
        except OSError:
            os.close(instance)
            raise
        self._instances[key] = instance

    def _add(self, call: Call) -> None:
        process, number, mask = int(status_field(call.pid, "Tgid")), *map(integer, call.arguments[0:3:2])
        # /proc doesn't tell instances apart. A child has its parent's under the same number.
        inherited = [instance for key, instance in self._instances.items() if key[1] == number]
        if not inherited:
            raise OSError(errno.EBADF, "")
        path = self._view.absolute(call, AT_FDCWD, call.read_path(call.arguments[1]))
        flags = os.O_PATH | os.O_NOFOLLOW if mask & IN_DONT_FOLLOW else os.O_PATH
        watched = os.open(self._view.redirect(path) or path, flags)
        try:
            if not self._access.shows(real := real_path(watched)):
                raise OSError(errno.EACCES if real in self._access.on_the_way else errno.ENOENT, "")
            instance, link = self._instances.get((process, number), inherited[-1]), f"/proc/self/fd/{watched}"
            call.succeed(checked(LIBC.inotify_add_watch(instance, link.encode(), mask & ~IN_DONT_FOLLOW)))
        finally:
            os.close(watched)


def _is_open(process: int, number: int) -> bool:
    with suppress(OSError):
        return os.readlink(f"/proc/{process}/fd/{number}") == "anon_inode:inotify"
    return False
