"""Answers the calls that name a file. Where the view has another file at that path, the supervisor does the call."""

import ctypes
import errno
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from mission.system import seccomp
from mission.system.linux import system_call
from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.access import Access
from workers.sandbox.landlock.processes import Handlers, status_field
from workers.sandbox.landlock.view import AT_FDCWD, REDIRECTED, View, missing, real_path, resolved

AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = 0x100, 0x1000
NEITHER_READ_NOR_WRITE = 3
STAT_BYTES, STATX_BYTES = seccomp.STAT_BYTES.get(os.uname().machine, 0), 256


class Name(NamedTuple):
    """Which of a call's arguments name a file."""

    path: int | None
    folder: int | None = None
    flags: int | None = None
    follows: bool = True

    def follows_in(self, call: Call) -> bool:
        return self.follows and not (self.flags and call.arguments[self.flags] & AT_SYMLINK_NOFOLLOW)

    def folder_in(self, call: Call) -> int:
        return AT_FDCWD if self.folder is None else call.arguments[self.folder]


FIRST, LINK, AT = Name(0), Name(0, follows=False), Name(1, folder=0)
# For each: the file, the argument that gets the answer, and the size of that. With 0, the next argument is the size.
LOOKING = {
    "stat": (FIRST, 1, STAT_BYTES),
    "lstat": (LINK, 1, STAT_BYTES),
    "newfstatat": (Name(1, 0, flags=3), 2, STAT_BYTES),
    "statx": (Name(1, 0, flags=2), 4, STATX_BYTES),
    "readlink": (LINK, 1, 0),
    "readlinkat": (Name(1, 0, follows=False), 2, 0),
    "access": (FIRST, None, 0),
    "faccessat": (AT, None, 0),
    "faccessat2": (Name(1, 0, flags=3), None, 0),
}
# Landlock guards these, whoever does them.
MAKING_OR_REMOVING = {
    **dict.fromkeys(("mkdir", "mknod", "unlink", "rmdir", "truncate"), (FIRST,)),
    **dict.fromkeys(("mkdirat", "mknodat", "unlinkat"), (AT,)),
    **dict.fromkeys(("rename", "link"), (FIRST, Name(1))),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), (AT, Name(3, folder=2))),
    "symlink": (Name(1),),
    "symlinkat": (Name(2, folder=1),),
}
# Landlock doesn't guard these. For each: the file, the call that does the same by a path, and the arguments that
# follow the path there. A pair is an argument that points to so many bytes.
CHANGING: dict[str, tuple[Name, str, tuple[int | tuple[int, int], ...]]] = {
    "chmod": (FIRST, "fchmodat", (1,)),
    "fchmod": (Name(None, folder=0), "fchmodat", (1,)),
    "fchmodat": (AT, "fchmodat", (2,)),
    "chown": (FIRST, "fchownat", (1, 2)),
    "lchown": (LINK, "fchownat", (1, 2)),
    "fchown": (Name(None, folder=0), "fchownat", (1, 2)),
    "fchownat": (Name(1, 0, flags=4), "fchownat", (2, 3)),
    "utime": (FIRST, "utime", ((1, 16),)),
    "utimes": (FIRST, "futimesat", ((1, 32),)),
    "futimesat": (AT, "futimesat", ((2, 32),)),
    "utimensat": (Name(1, 0, flags=3), "utimensat", ((2, 32),)),
}


def encoded(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def adopt_umask(call: Call) -> None:
    os.umask(int(status_field(call.pid, "Umask"), 8))


def in_a_thread(call: Call, handler: Callable[[Call], object]) -> None:
    """Answer a call that may have to wait for another of the command's processes."""
    try:
        threading.Thread(target=call.answer, args=[handler], daemon=True).start()
    except RuntimeError:
        call.fail(errno.EAGAIN)


class Files:
    def __init__(self, view: View, access: Access, lacked: set[str]) -> None:
        self._view, self._access, self._lacked = view, access, lacked

    def handlers(self) -> Handlers:
        return {
            **{name: partial(self._look, *shape) for name, shape in LOOKING.items()},
            **{name: partial(self._make_or_remove, name, names) for name, names in MAKING_OR_REMOVING.items()},
            **{name: partial(self._change, *shape) for name, shape in CHANGING.items()},
            "openat": lambda call: self._open(call, AT, *call.arguments[2:4]),
            "open": lambda call: self._open(call, FIRST, *call.arguments[1:3]),
            "creat": lambda call: self._open(call, FIRST, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, call.arguments[1]),
            "chdir": self._enter_or_run,
            "execve": self._enter_or_run,
        }

    def _path(self, call: Call, name: Name) -> str | None:
        """Return the absolute path that a call names. With None, the kernel knows better what is wrong with it."""
        try:
            path = call.read_path(call.arguments[name.path or 0])
            return self._view.absolute(call, name.folder_in(call), path) if path else None
        except OSError:
            return None

    def _open(self, call: Call, name: Name, flags: int, mode: int) -> None:
        # Linux's access mode 3 neither reads nor writes, so Landlock allows it on any file. It still gives ioctls.
        if flags & NEITHER_READ_NOR_WRITE == NEITHER_READ_NOR_WRITE:
            raise OSError(errno.EACCES, "")
        path = self._path(call, name)
        if not (path and (other := self._view.locate(call.pid, path, not flags & os.O_NOFOLLOW))):
            return call.proceed()
        flags, mode = integer(flags), mode & 0o7777
        if flags & os.O_PATH:
            # The kernel hands no such descriptor over.
            flags = flags & (os.O_DIRECTORY | os.O_NOFOLLOW | os.O_CLOEXEC) | os.O_NONBLOCK
        if flags & os.O_CREAT or flags & os.O_TMPFILE == os.O_TMPFILE:
            adopt_umask(call)

        def hand_over(call: Call) -> None:
            descriptor = os.open(other, flags | os.O_NOCTTY, mode)
            try:
                if not self._view.may_open(descriptor):
                    raise missing()
                call.succeed_with(descriptor, bool(flags & os.O_CLOEXEC))
            finally:
                os.close(descriptor)

        with suppress(OSError):
            if stat.S_ISFIFO(os.stat(other).st_mode):
                return in_a_thread(call, hand_over)
        return hand_over(call)

    def _look(self, name: Name, answer: int | None, size: int, call: Call) -> None:
        if not (path := self._path(call, name)):
            return call.proceed()
        other = self._view.locate(call.pid, path, name.follows_in(call))
        # pip, for one, asks before it chooses where to install.
        asks_to_write = answer is None and call.arguments[(name.path or 0) + 1] & os.W_OK
        if asks_to_write and (real := resolved(other or path)) and self._access.is_read_only(real):
            raise OSError(errno.EROFS, "")
        if not other:
            return call.proceed()
        arguments: list[object] = [*call.arguments]
        arguments[name.path or 0] = encoded(other)
        if answer is None:
            return call.succeed(system_call(call.number, *arguments))
        arguments[answer] = buffer = ctypes.create_string_buffer(seccomp.LONGEST_PATH)
        if not size:
            arguments[answer + 1] = min(integer(call.arguments[answer + 1]), len(buffer))
        result = system_call(call.number, *arguments)
        call.write(call.arguments[answer], buffer.raw[: size or result])
        return call.succeed(result)

    def _make_or_remove(self, kind: str, names: tuple[Name, ...], call: Call) -> None:
        paths = [self._path(call, name) or "" for name in names]
        others = [self._view.redirect(path) for path in paths]
        if not (all(paths) and any(others)):
            return call.proceed()
        arguments: list[object] = [*call.arguments]
        for name, path, other in zip(names, paths, others, strict=True):
            arguments[name.path or 0] = encoded(other or self._view.in_proc(call.pid, path))
        if kind.startswith("symlink"):
            arguments[0] = encoded(call.read_path(call.arguments[0]))
        adopt_umask(call)
        return call.succeed(system_call(call.number, *arguments))

    def _enter_or_run(self, call: Call) -> None:
        """The supervisor can't do either for the command, so they work only on a file's real path."""
        if (path := self._path(call, FIRST)) and os.path.normpath(path) not in REDIRECTED:
            if other := self._view.redirect(path):
                os.stat(other)
                self._lacked.add("to enter a folder or run a program by a path under /tmp ($TMPDIR allows both)")
                raise OSError(errno.EACCES, "")
            self._view.locate(call.pid, path, follows=True)
        call.proceed()

    def _change(self, name: Name, by_path: str, rest: tuple[int | tuple[int, int], ...], call: Call) -> None:
        """Change the mode, owner or times of a file, if it is the command's own. It is held open from the check on."""
        values = [call.arguments[each] if isinstance(each, int) else _pointed_to(call, *each) for each in rest]
        descriptor = self._open_target(call, name)
        try:
            if not self._access.may_change(real := real_path(descriptor)):
                # Scripts `touch` a log that may be /dev/null. Its times are the host's, and stay as they are.
                if values == [None] and real in self._access.devices:
                    return call.succeed()
                raise OSError(errno.EROFS, "")
            path = f"/proc/self/fd/{descriptor}".encode()
            start = [path] if by_path == "utime" else [AT_FDCWD, path]
            # Root has no capabilities here, and tar, for one, fails unless root can give a file away. It stays root's.
            with suppress(*([PermissionError] if by_path == "fchownat" and not os.getuid() else [])):
                system_call(seccomp.number(by_path), *start, *values, 0)
            return call.succeed()
        finally:
            os.close(descriptor)

    def _open_target(self, call: Call, name: Name) -> int:
        address, folder = 0 if name.path is None else call.arguments[name.path], integer(name.folder_in(call))
        start = f"/proc/{call.pid}/{'cwd' if folder == AT_FDCWD else f'fd/{folder}'}"
        path = call.read_path(address) if address or folder == AT_FDCWD else None
        if path is None or (not path and name.flags and call.arguments[name.flags] & AT_EMPTY_PATH):
            return os.open(start, os.O_PATH)
        if not path:
            raise missing()
        # A folder's path may be too long to read, and then it is not /tmp.
        whole = self._path(call, name) or ""
        path = self._view.redirect(whole) or self._view.in_proc(call.pid, os.path.join(start, path))
        return os.open(path, os.O_PATH if name.follows_in(call) else os.O_PATH | os.O_NOFOLLOW)


def _pointed_to(call: Call, argument: int, size: int) -> bytes | None:
    return call.read(call.arguments[argument], size) if call.arguments[argument] else None
