"""Linux's inotify, to learn which entries of some folders were made, moved or opened for writing."""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mission.system.linux import LIBC, checked

IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE = 0x8, 0x40, 0x80, 0x100
IN_Q_OVERFLOW, IN_ONLYDIR, IN_DONT_FOLLOW = 0x4000, 0x1000000, 0x2000000
WATCHED = IN_CLOSE_WRITE | IN_MOVED_FROM | IN_MOVED_TO | IN_CREATE | IN_ONLYDIR | IN_DONT_FOLLOW
# A watch, a mask, a cookie, and the length of the name that follows.
HEADER = struct.Struct("iIII")


class WriteWatch:
    """Raises OSError if the user has no instance or watch left, or if the kernel has dropped an event."""

    def __init__(self, top: str, folders: Iterable[str]) -> None:
        """Watch the entries of these folders in `top`, wherever the folders may move."""
        self._descriptor = checked(LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folders: dict[int, str] = {}
        try:
            for folder in folders:
                watch = checked(LIBC.inotify_add_watch(self._descriptor, os.fsencode(f"{top}/{folder}"), WATCHED))
                self._folders.setdefault(watch, folder)
        except OSError:
            self.close()
            raise

    def touched(self) -> Iterator[tuple[str, str]]:
        """Yield a folder and a name for each event so far."""
        with suppress(BlockingIOError):
            while data := os.read(self._descriptor, 2**16):
                end = 0
                while end < len(data):
                    watch, mask, _, length = HEADER.unpack_from(data, end)
                    end += HEADER.size + length
                    if mask & IN_Q_OVERFLOW:
                        raise OSError("inotify has dropped events")
                    if length:
                        yield self._folders[watch], os.fsdecode(data[end - length : end].rstrip(b"\0"))

    def close(self) -> None:
        os.close(self._descriptor)
