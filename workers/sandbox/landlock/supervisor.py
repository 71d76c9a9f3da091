"""The process that starts one command, answers its system calls, and ends all of its processes."""

import errno
import json
import os
import resource
import signal
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from mission.system import landlock, seccomp
from mission.system.linux import adopt_orphans, drop_privileges
from mission.system.seccomp import Call
from workers.sandbox.landlock.access import Access
from workers.sandbox.landlock.files import Files
from workers.sandbox.landlock.launch import Launch
from workers.sandbox.landlock.processes import Handlers, Processes
from workers.sandbox.landlock.shared_memory import SharedMemory
from workers.sandbox.landlock.sockets import Sockets
from workers.sandbox.landlock.view import View
from workers.sandbox.landlock.watches import Watches

# The error of a call that the filter hands over only if it is not allowed. Any other unknown call gets ENOSYS.
REFUSED = {
    "ioctl": errno.ENOTTY,
    "socketpair": errno.EPROTONOSUPPORT,
    **dict.fromkeys(("sendto", "sendmsg", "sendmmsg"), errno.EOPNOTSUPP),
    **dict.fromkeys(("clone", "unshare", "setns", "mount", "chroot", "seccomp"), errno.EPERM),
}
# What a program that makes one of these unknown calls can seldom do without.
LACKED = {
    **dict.fromkeys(("semget", "msgget"), "System V semaphores or messages"),
    "mq_open": "POSIX message queues",
}
COULD_NOT_START = 127


def supervise(program: bytes, worker: socket.socket, streams: Sequence[int]) -> None:
    """Run the command that the worker sends. The worker ends it by closing its end, as it does when it dies."""
    say = partial(_say, worker)
    with worker.makefile("rb") as lines:
        launch = Launch(**json.loads(lines.readline()))
    processes, lacked = Processes(), set[str]()
    try:
        first, listener, access = _start(program, launch, streams, processes)
    except OSError as error:
        return say(error=error.strerror)
    say(pid=os.getpid())
    view = View(launch, access, processes)
    handlers = processes.handlers() | Files(view, access, lacked).handlers() | Watches(view, access).handlers()
    handlers |= Sockets(launch, view, access, processes, lacked).handlers() | SharedMemory(lacked).handlers()
    handlers |= {name: partial(Call.fail, error=error) for name, error in REFUSED.items()}
    handlers |= {name: partial(_lack, lacked, what) for name, what in LACKED.items()}
    for job in (partial(_serve, listener, handlers), partial(worker.recv, 1)):
        threading.Thread(target=_kill_after, args=[job, processes, say], daemon=True).start()
    return say(status=processes.wait_for(first), lacked=sorted(lacked))


def _say(worker: socket.socket, **facts: object) -> None:
    with suppress(OSError):
        worker.sendall(json.dumps(facts).encode() + b"\n")


def _kill_after(job: Callable[[], object], processes: Processes, say: Callable[..., None]) -> None:
    try:
        job()
    except Exception as error:
        say(error=f"its supervisor failed: {error!r}")
    finally:
        processes.kill()


def _start(
    program: bytes, launch: Launch, streams: Sequence[int], processes: Processes
) -> tuple[int, seccomp.Listener, Access]:
    if not os.path.exists("/proc/thread-self/children"):
        raise OSError(errno.ENOSYS, "the kernel doesn't list a process's children in /proc")
    adopt_orphans()
    drop_privileges()
    access, restore_score = Access(launch), _offer_to_oom_killer()
    own_rules, rules = access.rulesets(streams[0])
    # The command's rules come on top of these. So the supervisor can reach its memory, and no other process's.
    own_rules.enforce()
    ours, theirs = socket.socketpair()
    if not (first := os.fork()):
        ours.close()
        _become_command(program, launch, streams, rules, theirs)
    restore_score()
    theirs.close()
    for stream in streams:
        os.close(stream)
    # Until the listener is served, the command can't get past its `execve`.
    listener = seccomp.Listener(ours)
    processes.expect_group(first)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if not (call := next(iter(listener), None)):
        raise OSError(errno.ESRCH, "its first process was killed")
    try:
        call.read_path(call.arguments[0])
    except OSError:
        remedy = "kernel.yama.ptrace_scope has to be 0 or 1"
        raise OSError(errno.EPERM, f"a process may not read its own child's memory here; {remedy}") from None
    call.proceed()
    return first, listener, access


def _offer_to_oom_killer() -> Callable[[], None]:
    """Have the kernel kill the next child first, should the host run out of memory. Return what spares this process."""
    try:
        score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        before = os.read(score, 16)
        os.write(score, b"1000")
    except OSError:
        return lambda: None

    def restore() -> None:
        with suppress(OSError):
            os.write(score, before)
        os.close(score)

    return restore


def _become_command(
    program: bytes, launch: Launch, streams: Sequence[int], rules: landlock.Ruleset, supervisor: socket.socket
) -> NoReturn:
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        # Python ignores these as it starts.
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        os.chdir(f"{launch.root}/work")
        rules.enforce()
        seccomp.install(program, supervisor)
        os.execvpe("bash", ["bash", "-e", "-o", "pipefail", "-c", launch.script], launch.variables)
    except Exception as error:
        with suppress(OSError):
            supervisor.send(str(error).encode(errors="replace"))
        os.write(2, f"the command could not be started: {error}\n".encode(errors="replace"))
    finally:
        os._exit(COULD_NOT_START)


def _serve(listener: seccomp.Listener, handlers: Handlers) -> None:
    by_number = {seccomp.number(name): handler for name, handler in handlers.items()}
    unknown = partial(Call.fail, error=errno.ENOSYS)
    for call in listener:
        call.answer(by_number.get(call.number, unknown) if call.number >= 0 else unknown)


def _lack(lacked: set[str], what: str, call: Call) -> None:
    lacked.add(what)
    call.fail(errno.ENOSYS)
