"""What a plugin's native code and child processes print belongs in its attempt's log too, where secrets are masked."""

import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from workers.output_log import Log
from workers.plugins.child_processes import kill_child_processes

# A pipe holds this much, so it is all that can be left in one when the writers have gone.
PIPE_BYTES = 2**16


class _Tap:
    """One pipe and one thread serve all of a process's calls, as starting a thread takes longer than a short call."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self.own = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        self._log: Log | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="plugin output", daemon=True).start()

    def lead_to(self, log: Log | None) -> None:
        with self._lock:
            self._drain()
            self._log = log

    def _follow(self) -> None:
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        while poll.poll():
            with self._lock:
                self._drain()

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._reader, PIPE_BYTES)
            if self._log:
                self._log.write(data)


@cache
def _tap(pid: int) -> _Tap:
    """A fork inherits no thread."""
    return _Tap()


@contextmanager
def captured(log: Log) -> Iterator[None]:
    tap = _tap(os.getpid())
    tap.lead_to(log)
    for descriptor in tap.own:
        os.dup2(tap.writer, descriptor)
    try:
        yield
    finally:
        kill_child_processes()
        for descriptor, copy in tap.own.items():
            os.dup2(copy, descriptor)
        tap.lead_to(None)
