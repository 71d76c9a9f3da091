"""Sends what a plugin's native code and child processes print to its attempt's log, where secrets are masked."""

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


class _OutputPipe:
    """A pipe that a thread copies to the current log. All calls share it, as a new thread costs more than a call."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self.originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        self._log: Log | None = None
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="plugin output", daemon=True).start()

    def redirect_to(self, log: Log | None) -> None:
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
def _pipe_of(pid: int) -> _OutputPipe:
    """Return this process's own pipe, since a fork inherits no thread."""
    return _OutputPipe()


@contextmanager
def capture_output(log: Log) -> Iterator[None]:
    """Redirect file descriptors 1 and 2 to the log, and afterwards kill the processes that the block started."""
    pipe = _pipe_of(os.getpid())
    pipe.redirect_to(log)
    for descriptor in pipe.originals:
        os.dup2(pipe.writer, descriptor)
    try:
        yield
    finally:
        kill_child_processes()
        for descriptor, copy in pipe.originals.items():
            os.dup2(copy, descriptor)
        pipe.redirect_to(None)
