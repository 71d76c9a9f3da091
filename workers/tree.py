"""Makes a folder that work has been in hold exactly some files again, and copies only those that it has to.

A file stays only if it still has the inode, ctime and mode that it had when it was copied. No unprivileged process can
set a ctime, and a write, `chmod`, `touch` or new hard link moves it. A few ways to change bytes don't, such as a shared
mapping on tmpfs. Those need the file open for writing, so a file that was goes too.
"""

import errno
import fcntl
import os
import posixpath
import stat
import struct
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from mission.domain.paths import with_parents
from mission.domain.records import Blob, Files
from mission.system.inotify import WriteWatch
from workers.folders import delete_inside, make_room

FS_IOC_GETFLAGS = 0x80086601
# ext4 sets these by itself, as a folder grows: its index, its extents and its inline data.
LAYOUT_FLAGS = 0x1000 | 0x80000 | 0x10000000
# FAT has the coarsest times.
LONGEST_TICK_SECONDS = 2.5
STATUS = struct.Struct("?QqI")

# By a folder's path and a file's name, what the file was copied from and what it was then. The top's path is empty.
Stamps = dict[str, dict[str, bytes]]


def _stamp(blob: Blob, status: os.stat_result) -> bytes:
    return blob.sha256.encode() + STATUS.pack(blob.executable, status.st_ino, status.st_ctime_ns, status.st_mode)


class Tree:
    """The files in `top` while one piece of work has them."""

    def __init__(self, top: Path, files: Files) -> None:
        """`top` has to be a new, empty folder."""
        self._top, self._as_new = top, _attributes(str(top))
        self._wanted: defaultdict[str, Files] = defaultdict(dict, {"": {}})
        for path, blob in files.items():
            folder, _, name = path.rpartition("/")
            self._wanted[folder][name] = blob
        for folder in {each for path in self._wanted for each in with_parents(path)}:
            # An empty folder's path ends in a slash.
            self._wanted[folder].pop("", None)
        self._watch: WriteWatch | None = None
        self.stamps: Stamps = {}

    def adopt(self, used: Path, stamps: Stamps) -> None:
        """Move a used tree in, and delete all of it that is not both wanted and shown to be unchanged."""
        if _attributes(str(used)) != self._as_new:
            raise OSError("its top folder has been changed")
        used.rename(self._top)
        pending = [""]
        while pending:
            folder = pending.pop()
            for name in self._keep_unchanged(folder, stamps.get(folder, {})):
                path = posixpath.join(folder, name)
                if path in self._wanted and _attributes(f"{self._top}/{path}") == self._as_new:
                    pending.append(path)
                else:
                    make_room(self._top / folder, name)
                    if os.path.lexists(f"{self._top}/{path}"):
                        raise OSError(errno.ENOTEMPTY, "it can't be deleted", path)
            os.utime(f"{self._top}/{folder}")

    def _keep_unchanged(self, folder: str, known: dict[str, bytes]) -> set[str]:
        """Note the wanted files in a folder that still have their stamps, and return the names of all else in it."""
        descriptor = os.open(f"{self._top}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            names = set(os.listdir(descriptor))  # noqa: PTH208
            self.stamps[folder] = {
                name: stamp
                for name, blob in self._wanted[folder].items()
                if name in names and (stamp := _stamp(blob, os.lstat(name, dir_fd=descriptor))) == known.get(name)
            }
        finally:
            os.close(descriptor)
        return names.difference(self.stamps[folder])

    def fill(self, contents: Callable[[Sequence[Blob]], Iterable[bytes | Path]], at_ns: int) -> None:
        """Copy in the files that it lacks, and begin to watch for writes."""
        lacking, newest_ns = [], 0
        for folder, wanted in sorted(self._wanted.items()):
            if folder not in self.stamps:
                (self._top / folder).mkdir(exist_ok=True)
            own = self.stamps.setdefault(folder, {})
            if len(own) < len(wanted):
                lacking += [(folder, name, blob) for name, blob in wanted.items() if name not in own]
        for (folder, name, blob), source in zip(lacking, contents([blob for *_, blob in lacking]), strict=True):
            status = _write(f"{self._top}/{folder}/{name}", source, blob.executable, at_ns)
            self.stamps[folder][name], newest_ns = _stamp(blob, status), max(newest_ns, status.st_ctime_ns)
        # Without either, the work still gets its files, and no one gets them after it.
        with suppress(OSError):
            _wait_for_tick(self._top, newest_ns)
            self._watch = WriteWatch(str(self._top), sorted(self._wanted))

    def release(self) -> bool:
        """Delete what the work made, moved or opened for writing. Say whether the rest may be adopted."""
        watch, self._watch = self._watch, None
        if watch:
            with closing(watch), suppress(OSError):
                if stat.S_ISDIR(self._top.parent.lstat().st_mode) and stat.S_ISDIR(self._top.lstat().st_mode):
                    for folder, name in set(watch.touched()):
                        self.stamps[folder].pop(name, None)
                        delete_inside(self._top, posixpath.join(folder, name))
                    return True
        return False


def _attributes(folder: str) -> object:
    """Return all that work can set on a folder, but for its times. Anything that can't be read as one gives None."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        status, flags, extended = os.fstat(descriptor), 0, {}
        # Not every file system has these.
        with suppress(OSError):
            flags = int.from_bytes(fcntl.ioctl(descriptor, FS_IOC_GETFLAGS, bytes(8))[:4], sys.byteorder)
        with suppress(OSError):
            extended = dict.fromkeys(os.listxattr(descriptor), b"")
            extended = {name: os.getxattr(descriptor, name) for name in extended}
        return status.st_mode, status.st_uid, status.st_gid, flags & ~LAYOUT_FLAGS, extended
    finally:
        os.close(descriptor)


def _write(target: str, source: bytes | Path, executable: bool, at_ns: int) -> os.stat_result:
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666)
    try:
        if isinstance(source, Path):
            with source.open("rb", buffering=0) as file:
                while os.sendfile(descriptor, file.fileno(), None, 2**30):
                    pass
        else:
            while source:
                source = source[os.write(descriptor, source) :]
        os.utime(descriptor, ns=(at_ns, at_ns))
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def _wait_for_tick(folder: Path, newest_ns: int) -> None:
    """Wait until the file system's clock has passed a ctime. Until then, a change could leave that as it is."""
    deadline = time.monotonic() + LONGEST_TICK_SECONDS
    os.utime(folder)
    while folder.stat().st_ctime_ns <= newest_ns:
        if time.monotonic() > deadline:
            raise OSError("the file system's clock stands still")
        time.sleep(0.001)
        os.utime(folder)
