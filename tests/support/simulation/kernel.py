"""Processes, threads and clocks that a seed controls. One thread runs at a time, and time passes while all wait."""

import heapq
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from types import SimpleNamespace

from greenlet import GreenletExit, getcurrent, greenlet

START = datetime(2020, 1, 1, tzinfo=UTC)


class Process:
    def __init__(self, name, role=None, index=None):
        self.name, self.role, self.index = name, role, index
        self.alive, self.paused_until, self.threads = True, 0, []


class Kernel:
    """`now` is the monotonic clock, in seconds. The wall clock is `jumped` seconds ahead of it."""

    def __init__(self):
        self.now = self.jumped = 0
        self.failure = None
        self._main, self._timers, self._order, self._processes = getcurrent(), [], count(), {}

    @property
    def process(self):
        return getcurrent().process

    def wall_clock(self):
        return START + timedelta(seconds=self.now + self.jumped)

    def spawn(self, process, function, after=0):
        def run():
            try:
                self._require_alive()
                function()
            except Exception as error:
                self.fail(error)
            finally:
                process.threads.remove(thread)

        thread = greenlet(run, self._main)
        thread.process, thread.turn = process, 0
        process.threads.append(thread)
        self._processes[process] = None
        self.wake(thread, after)

    def wake(self, thread, after=0):
        heapq.heappush(self._timers, (self.now + after, next(self._order), thread, thread.turn))

    def sleep(self, seconds=None):
        """Wait until the time has passed or the thread is woken."""
        self._require_alive()
        if seconds is not None:
            self.wake(getcurrent(), seconds)
        self._main.switch()
        self._require_alive()

    def kill(self, process):
        """End a process. Its threads unwind, but can do nothing more that takes time."""
        process.alive, process.paused_until = False, 0
        for thread in process.threads:
            self.wake(thread)

    def fail(self, error):
        """End the history with this error, in a way that the product's own error handling can't swallow."""
        error.add_note(f"in {self.process.name}, after {self.now:.3f} s")
        self.failure = self.failure or error
        raise GreenletExit

    def run(self, until):
        """Run threads until `until()` is true or one fails, and then end them all."""
        try:
            while not (self.failure or until()):
                self._run_next()
        finally:
            for process in self._processes:
                self.kill(process)
            while self._timers:
                self._run_next()
        if self.failure:
            raise self.failure

    def _run_next(self):
        at, _, thread, turn = heapq.heappop(self._timers)
        if turn != thread.turn or thread.dead:
            return
        self.now = at
        if thread.process.paused_until > at:
            heapq.heappush(self._timers, (thread.process.paused_until, next(self._order), thread, turn))
        else:
            thread.turn += 1
            thread.switch()

    def _require_alive(self):
        if not self.process.alive:
            raise GreenletExit

    def modules(self):
        """Return what stands in for `time` and `threading`."""
        clocks = {"monotonic": lambda: self.now, "time": lambda: self.wall_clock().timestamp()}
        threads = {kind.__name__: partial(kind, self) for kind in (Thread, Event, Lock)}
        return {"time": SimpleNamespace(sleep=self.sleep, **clocks), "threading": SimpleNamespace(**threads)}


class Condition:
    def __init__(self, kernel):
        self._kernel, self._waiting = kernel, []

    def wait_for(self, holds, timeout=None):
        deadline = None if timeout is None else self._kernel.now + timeout
        while not holds() and (deadline is None or self._kernel.now < deadline):
            self._waiting.append(thread := getcurrent())
            try:
                self._kernel.sleep(None if deadline is None else max(deadline - self._kernel.now, 1e-9))
            finally:
                self._waiting.remove(thread)
        return holds()

    def notify_all(self):
        for thread in self._waiting:
            self._kernel.wake(thread)


class Event(Condition):
    _is_set = False

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        self.notify_all()

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        return self.wait_for(self.is_set, timeout)


class Lock(Condition):
    _held = False

    def __enter__(self):
        self.wait_for(lambda: not self._held)
        self._held = True

    def __exit__(self, *_):
        self._held = False
        self.notify_all()


class Thread:
    def __init__(self, kernel, target, args=(), name=None, daemon=None):
        self._kernel, self._run, self._ended = kernel, partial(target, *args), Event(kernel)

    def start(self):
        self._kernel.spawn(self._kernel.process, lambda: (self._run(), self._ended.set()))

    def join(self, timeout=None):
        self._ended.wait(timeout)
