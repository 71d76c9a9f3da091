"""What a command finds at each path. Landlock would refuse an unshown file, where programs expect there to be none.

This also gives the command its own /tmp, /dev/shm and /proc. Landlock and `may_open` guard what is in a file. That a
file exists is hidden only from a command that isn't trying: one that changes a path in mid-call can `stat` any.
"""

import errno
import fcntl
import os
import re
import stat
from contextlib import suppress

from mission.system.linux import memfd_create
from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.access import Access
from workers.sandbox.landlock.launch import Launch
from workers.sandbox.landlock.processes import Processes, read_text, status_field

AT_FDCWD = -100
# Each of these stands for a folder in the command's own.
REDIRECTED = {"/tmp": "tmp", "/dev/shm": "shm"}
DESCRIPTORS = re.compile(r"/dev/(?:fd(?=/|$)|std(in|out|err)$)")
STREAMS = {None: "", "in": "/0", "out": "/1", "err": "/2"}
PROCESS = re.compile(r"/proc/(self|thread-self|\d+)(/task/\d+)?(/.*)?", re.DOTALL)
# The kernel follows these to a file, and Landlock then judges that file.
LINK_OF_A_PROCESS = re.compile(r"/(exe|cwd|root|fd/\d+|ns/\w+)(/|$)")
FILE_OF_A_PROCESS = re.compile(r"/proc/(\d+)(/task/\d+)?(/(?!net$)\w+|/fdinfo/\d+)?")
OF_THE_MACHINE = re.compile(
    r"/proc/(cpuinfo|meminfo|stat|vmstat|uptime|loadavg|version|filesystems|swaps|sys(/(kernel|vm|fs|net)(/.*)?)?)"
)
TERMINAL = re.compile(r"/dev/pts/(\d+)")
STAND_IN = "stand-in"
SPECIAL = ("/proc", "/dev/", *REDIRECTED)


def real_path(descriptor: int) -> str:
    return os.readlink(f"/proc/self/fd/{descriptor}")


def resolved(path: str, follows: bool = True) -> str | None:
    """Return a file's real path, or None if it has none. `os.path.realpath` overflows on a long chain of links."""
    try:
        descriptor = os.open(path, os.O_PATH if follows else os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return None
    try:
        return real_path(descriptor)
    finally:
        os.close(descriptor)


def missing() -> OSError:
    return OSError(errno.ENOENT, "")


class View:
    def __init__(self, launch: Launch, access: Access, processes: Processes) -> None:
        self._launch, self._access, self._processes = launch, access, processes
        self._texts: dict[str, int] = {}
        # What stands in for a folder is kept here. A command that changes it misleads only itself.
        self._stand_ins = f"{launch.root}/stand-ins"

    def absolute(self, call: Call, folder: int, path: str) -> str:
        """Join a path to the caller's open folder or working folder."""
        if path.startswith("/"):
            return path
        place = "cwd" if (folder := integer(folder)) == AT_FDCWD else f"fd/{folder}"
        start = os.readlink(f"/proc/{call.pid}/{place}")
        return f"{'/proc' if start == f'{self._stand_ins}/proc' else start.removesuffix('/')}/{path}"

    def redirect(self, path: str) -> str | None:
        """Return where an absolute path under /tmp or /dev/shm really is, and None for any other."""
        if not path.startswith(SPECIAL):
            return None
        plain = os.path.normpath(path)
        for place, name in REDIRECTED.items():
            if plain != place and not plain.startswith(f"{place}/"):
                continue
            if self._access.shows(plain) is None and (plain == place or plain not in self._access.on_the_way):
                with suppress(FileExistsError):
                    os.mkdir(own := f"{self._launch.root}/{name}")
                return own + plain.removeprefix(place) + ("/" if path.endswith("/") else "")
        return None

    def locate(self, pid: int, path: str, follows: bool) -> str | None:
        """Return the file that stands for an absolute path, or None to leave it to the kernel. Raise if unseen."""
        if path.startswith(SPECIAL):
            if redirected := self.redirect(path):
                return redirected
            plain = self.in_proc(pid, os.path.normpath(path))
            if plain == "/proc" or plain.startswith("/proc/"):
                is_link = not follows and path in ("/proc/self", "/proc/thread-self", "/dev/fd", "/proc/mounts")
                return None if is_link else self._of_proc(plain)
            if TERMINAL.fullmatch(plain):
                return plain
        if not (real := resolved(path, follows)):
            return None
        if follows and real in self._launch.replaced:
            return self._stand_in(self._launch.replaced[real])
        if real in self._access.divided:
            return real
        if self._is_seen(real) or not real.startswith("/"):
            return None
        if real in self._access.hidden:
            return self._folder("empty") if os.path.isdir(real) else "/dev/null"
        if not follows and (target := resolved(real)) and self._is_seen(target):
            return None
        raise missing()

    def _is_seen(self, real: str) -> bool:
        return self._access.shows(real) or real in self._access.on_the_way

    def in_proc(self, pid: int, path: str) -> str:
        """Rewrite a path by which a process means itself, so that it means the same to the supervisor."""
        if named := DESCRIPTORS.match(path):
            return f"/proc/{pid}/fd{STREAMS[named[1]]}{path[named.end() :]}"
        if path in ("/proc/mounts", "/proc/net") or path.startswith("/proc/net/"):
            return f"/proc/{pid}{path.removeprefix('/proc')}"
        if (named := PROCESS.fullmatch(path)) and not named[1].isdigit():
            process = status_field(pid, "Tgid")
            own = f"/proc/{process}" if named[1] == "self" else f"/proc/{process}/task/{pid}"
            return own + path[named.end(1) :]
        return path

    def _of_proc(self, path: str) -> str | None:
        if path == "/proc":
            return self._list_processes()
        if OF_THE_MACHINE.fullmatch(path):
            return path
        if not (named := PROCESS.fullmatch(path)) or int(named[1]) not in self._processes:
            raise missing()
        rest = named[3] or ""
        if rest.startswith("/net/"):
            if rest == "/net/dev":
                return self._stand_in("".join(read_text(path).splitlines(True)[:2]) + "    lo:" + " 0" * 16 + "\n")
            # A table of the host's routes or connections, with its heading alone.
            if not re.fullmatch(r"/net/(route|arp|unix|tcp6?|udp6?)", rest):
                raise missing()
            return self._stand_in(read_text(path).partition("\n")[0] + "\n")
        return None if LINK_OF_A_PROCESS.match(rest) else path

    def may_open(self, descriptor: int) -> bool:
        """Whether the command may have a file that the supervisor has opened for it."""
        real = real_path(descriptor)
        if real.startswith("/proc/") and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
            raise OSError(errno.EACCES, "")
        if named := FILE_OF_A_PROCESS.fullmatch(real):
            return int(named[1]) in self._processes
        if real.startswith("/proc/"):
            # A root worker's command is root too, and some of the settings that only root may read are keys.
            return bool(OF_THE_MACHINE.fullmatch(real) and os.fstat(descriptor).st_mode & stat.S_IROTH)
        if named := TERMINAL.fullmatch(real):
            # While this descriptor is open, no other terminal can get its number.
            return self._owns_terminal(named[1])
        return self._access.shows(real) or real == f"/memfd:{STAND_IN} (deleted)"

    def _owns_terminal(self, number: str) -> bool:
        for path, target in self._processes.descriptors():
            with suppress(OSError):
                is_master = target in ("/dev/ptmx", "/dev/pts/ptmx")
                if is_master and f"tty-index:\t{number}\n" in read_text(path.replace("/fd/", "/fdinfo/")):
                    return True
        return False

    def _folder(self, name: str) -> str:
        os.makedirs(path := f"{self._stand_ins}/{name}", exist_ok=True)
        return path

    def _stand_in(self, text: str) -> str:
        """Return the path of a read-only file in memory. One on disk could be swapped for a link."""
        if text not in self._texts:
            self._texts[text] = descriptor = memfd_create(STAND_IN)
            with open(descriptor, "wb", closefd=False) as file:
                file.write(text.encode(errors="surrogateescape"))
            os.fchmod(descriptor, 0o444)
        return f"/proc/self/fd/{self._texts[text]}"

    def _list_processes(self) -> str:
        folder = self._folder("proc")
        # Chromium counts its threads by a path from this folder's descriptor, which the kernel alone follows.
        with suppress(FileExistsError):
            os.symlink("/proc/self", f"{folder}/self")
        listed, running = set(os.listdir(folder)) - {"self"}, set(map(str, self._processes))
        for name in listed - running:
            os.rmdir(f"{folder}/{name}")
        for name in running - listed:
            os.mkdir(f"{folder}/{name}")
        return folder
