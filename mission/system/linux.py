"""Linux system calls that Python doesn't wrap."""

import ctypes
import os
import signal
import struct
import time
from functools import cache

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION = 0x20080522
MFD_CLOEXEC = 1
_TIMERS = ctypes.CDLL("librt.so.1")
LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.syscall.restype = ctypes.c_long


def checked(result: int) -> int:
    """Return what a function of `LIBC` returned, or raise its error."""
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result


def system_call(number: int, *arguments: object) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    return checked(LIBC.syscall(*words))


def memfd_create(name: str) -> int:
    """As `os.memfd_create`, which a Python that was built for an old C library lacks, as conda-forge's does."""
    return checked(LIBC.memfd_create(name.encode(), MFD_CLOEXEC))


def drop_privileges() -> None:
    """Give up every capability, such that no program gains one again, even if root runs it."""
    checked(LIBC.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    checked(LIBC.capset(ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION, 0)), bytes(24)))


def die_with_parent(by: signal.Signals = signal.SIGKILL) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(by), 0, 0, 0)


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


@cache
def _kill_timer(pid: int) -> ctypes.c_void_p:
    """Create this process's SIGKILL timer. It is cached by pid, as a fork inherits no timer."""
    # A `sigevent`: a pointer's worth of value, the signal, and then 0, which asks for that signal to be sent.
    event = struct.pack("Pii", 0, signal.SIGKILL, 0).ljust(64, b"\0")
    timer = ctypes.c_void_p()
    if _TIMERS.timer_create(time.CLOCK_MONOTONIC, event, ctypes.byref(timer)):
        raise OSError(f"process {pid} can't make a timer")
    return timer


def die_in(seconds: int) -> None:
    """Have the kernel kill this process after `seconds`, whatever it is doing. 0 cancels that."""
    _TIMERS.timer_settime(_kill_timer(os.getpid()), 0, struct.pack("4l", 0, 0, seconds, 0), None)
