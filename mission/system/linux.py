"""Linux system calls that Python doesn't wrap."""

import ctypes
import os
import signal
import struct
import time
from functools import cache

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
_TIMERS = ctypes.CDLL("librt.so.1")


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
