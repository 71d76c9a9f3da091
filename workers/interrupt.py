"""Stops work at its timeout, or when its attempt is no longer wanted."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mission.system.linux import die_in

# Code that swallows this many interruptions, a second apart, loses its process.
MOST_IGNORED = 5
STUCK_SECONDS = 30


class Interrupted(BaseException):
    """The work was stopped. This is no Exception, so that a plugin's own error handling lets it through."""


class TimedOut(Interrupted):
    """The work ran past its timeout."""


class Stopped(Interrupted):
    """The attempt was cancelled, replanned or given to another."""


class StopSignal:
    def __init__(self, parent: "StopSignal | None" = None) -> None:
        self._parent, self._is_set = parent, False
        self._armed = False
        self._lock = threading.Lock()

    @property
    def requested(self) -> bool:
        return self._is_set or bool(self._parent and self._parent.requested)

    def set(self) -> None:
        """Ask the work to stop. Any thread may call this."""
        with self._lock:
            self._is_set = True
            if self._armed:
                signal.setitimer(signal.ITIMER_REAL, 0.001, 1)

    def pause(self, seconds: float) -> None:
        """Sleep for a moment, outside any time limit, and raise Stopped if the work is no longer wanted."""
        time.sleep(seconds)
        if self.requested:
            raise Stopped

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Raise TimedOut or Stopped in the main thread's block, and again at its end if the block swallowed it."""
        if self._armed:
            # There is one timer, and the outer limit keeps it.
            yield
            return
        raised: list[Interrupted] = []

        def interrupt(*_: object) -> None:
            if len(raised) >= MOST_IGNORED:
                os._exit(os.EX_SOFTWARE)
            raised.append(Stopped() if self.requested else TimedOut())
            raise raised[-1]

        before = signal.signal(signal.SIGALRM, interrupt)
        # Native code may never let a handler run. This watchdog needs no help from the interpreter.
        die_in(int(seconds) + STUCK_SECONDS)
        try:
            with self._lock:
                self._armed = True
                signal.setitimer(signal.ITIMER_REAL, 0.001 if self.requested else seconds, 1)
            yield
        finally:
            try:
                with self._lock:
                    self._armed = False
            finally:
                self._armed = False
                signal.setitimer(signal.ITIMER_REAL, 0)
                die_in(0)
                signal.signal(signal.SIGALRM, before)
            if raised:
                raise raised[0]
