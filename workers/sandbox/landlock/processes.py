"""A command's processes: which they are, the calls by which one acts on another, and their end."""

import errno
import fcntl
import os
import signal
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from mission.system.seccomp import Call, integer
from workers.sandbox.landlock.system_calls import ON_A_PROCESS

Handlers = dict[str, Callable[[Call], object]]

# Also wait for a child that sends no SIGCHLD.
WAIT_FOR_ALL = 0x40000000
SA_RESTART = 0x10000000
PTRACE_TRACEME, IOPRIO_WHO_PROCESS = 0, 1
BY_FIRST_ARGUMENT = (
    *("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "process_vm_readv", "process_vm_writev"),
    *ON_A_PROCESS,
)


def read_text(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.readall().decode(errors="replace")


def status_field(pid: int, name: str) -> str:
    # The kernel escapes a line break in a process's name.
    if not (rest := read_text(f"/proc/{pid}/status").partition(f"\n{name}:")[2]):
        raise OSError(errno.ESRCH, "")
    return rest.split(maxsplit=1)[0]


def descendants(pid: int) -> list[int]:
    """List the processes below one. A process may be missed while its parent exits."""
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):
                with suppress(OSError):
                    found += map(int, read_text(f"/proc/{parent}/task/{thread}/children").split())
    return found[1:]


class Processes:
    """All that descend from the supervisor, which adopts the orphans. So none of them can leave.

    Each is in a process group that the supervisor has seen being made, and for each group it holds a pipe. The kernel
    sends the group SIGKILL when that pipe is written to or closed, and so even if the supervisor itself is killed.
    Unlike a signal to a number, that can't reach a later group that has the same number, and no fork outruns it.
    """

    def __init__(self) -> None:
        self._supervisor = os.getpid()
        self._pipes: list[tuple[int, int, int]] = []
        self._most_pipes = 32
        self._ending = False
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[int]:
        return iter(descendants(self._supervisor))

    def __contains__(self, pid: int) -> bool:
        """Whether a process or a thread is the command's."""
        ancestor, passed = pid, set[int]()
        while ancestor > 0 and ancestor != self._supervisor:
            try:
                ancestor = int(read_text(f"/proc/{ancestor}/stat").rpartition(")")[2].split()[1])
            except (OSError, IndexError):
                if ancestor == pid or ancestor in passed:
                    return False
                # An ancestor has just ended, so what was below it has a new parent.
                passed.add(ancestor)
                ancestor = pid
        return ancestor == self._supervisor != pid

    def descriptors(self) -> Iterator[tuple[str, str]]:
        """Yield the path in /proc of each open descriptor, and what it leads to."""
        for pid in self:
            with suppress(OSError):
                for name in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        yield f"/proc/{pid}/fd/{name}", os.readlink(f"/proc/{pid}/fd/{name}")

    def expect_group(self, leader: int) -> None:
        """Get ready to kill the group that a process is about to make."""
        with self._lock:
            if self._ending:
                raise OSError(errno.EPERM, "")
            if len(self._pipes) > self._most_pipes:
                self._forget_empty_groups()
            reader, writer = os.pipe()
            self._pipes.append((leader, reader, writer))
            # Whichever end is closed first, the other gives the signal.
            for end in (reader, writer):
                fcntl.fcntl(end, fcntl.F_SETOWN, -leader)
                fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)

    def _forget_empty_groups(self) -> None:
        kept = []
        for leader, reader, writer in self._pipes:
            if _exists(leader) or _exists(-leader):
                kept.append((leader, reader, writer))
            else:
                os.close(reader)
                os.close(writer)
        self._pipes, self._most_pipes = kept, 32 + 2 * len(kept)

    def kill(self) -> None:
        with self._lock:
            self._ending = True
            for _, reader, writer in self._pipes:
                os.write(writer, b".")
                os.read(reader, 1)

    def wait_for(self, first: int) -> int:
        """Wait for the first process, and then end all the others. Return its status."""
        while (ended := os.waitpid(-1, WAIT_FOR_ALL))[0] != first or os.WIFSTOPPED(ended[1]):
            pass
        with suppress(ChildProcessError):
            while True:
                if not os.waitpid(-1, WAIT_FOR_ALL | os.WNOHANG)[0]:
                    self.kill()
                    time.sleep(0.001)
        return ended[1]

    def handlers(self) -> Handlers:
        """These let a call proceed, as the process that it names is a number in a register, which can't change."""
        return dict.fromkeys(BY_FIRST_ARGUMENT, partial(self._if_own, 0)) | {
            "kill": partial(self._if_own_or_group, 0),
            "fcntl": self._fcntl,
            "ptrace": lambda call: self._if_own(1, call) if call.arguments[0] != PTRACE_TRACEME else call.proceed(),
            "setpriority": partial(self._set_priority, os.PRIO_PROCESS),
            "ioprio_set": partial(self._set_priority, IOPRIO_WHO_PROCESS),
            "setsid": self._setsid,
            "setpgid": self._setpgid,
            "rt_sigaction": _restart_after_sigchld,
            # PR_SET_DUMPABLE would keep the supervisor from reading the process's arguments.
            "prctl": Call.succeed,
        }

    def _if_own(self, argument: int, call: Call) -> None:
        pid = integer(call.arguments[argument])
        call.proceed() if pid == 0 or pid in self else call.fail(errno.ESRCH)

    def _if_own_or_group(self, argument: int, call: Call) -> None:
        if (group := -integer(call.arguments[argument])) <= 0:
            return self._if_own(argument, call)
        # A group is within one session, and the command has its own sessions. To `kill`, 1 is every process.
        for pid in self if group != 1 else ():
            with suppress(ProcessLookupError):
                if os.getpgid(pid) == group:
                    return call.proceed()
        return call.fail(errno.ESRCH)

    def _fcntl(self, call: Call) -> None:
        self._if_own_or_group(2, call) if integer(call.arguments[1]) == fcntl.F_SETOWN else call.fail(errno.EINVAL)

    def _set_priority(self, of_a_process: int, call: Call) -> None:
        self._if_own(1, call) if integer(call.arguments[0]) == of_a_process else call.fail(errno.EPERM)

    def _setsid(self, call: Call) -> None:
        self.expect_group(int(status_field(call.pid, "Tgid")))
        call.proceed()

    def _setpgid(self, call: Call) -> None:
        pid = integer(call.arguments[0]) or int(status_field(call.pid, "Tgid"))
        if pid not in self:
            raise OSError(errno.ESRCH, "")
        # The kernel lets it join another group only in its own session.
        if integer(call.arguments[1]) in (0, pid):
            self.expect_group(pid)
        call.proceed()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True


def _restart_after_sigchld(call: Call) -> None:
    """Add SA_RESTART to a handler of SIGCHLD. Otherwise, in dash, a child's exit could make a waiting `stat` fail."""
    if action := call.arguments[1]:
        with suppress(OSError):
            handler, flags = struct.unpack("QQ", call.read(action, 16))
            if handler > signal.SIG_IGN and not flags & SA_RESTART:
                call.write(action + 8, struct.pack("Q", flags | SA_RESTART))
    call.proceed()
