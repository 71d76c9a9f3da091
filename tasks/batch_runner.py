"""Working through one message's attempts in turn, under their leases.

Attempts that are expected to be short share a brief lease and one commit. If one turns slow, another thread records
what is finished and hands back what is not begun, and from then on keeps the slow one's lease like any other.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from mission.errors import MissionError
from mission.rules.lifecycle.attempt_commands import brief_lease_seconds
from tasks.lease_renewal import keep
from tasks.runtime import Runtime, retry_while_unavailable
from workers.interrupt import StopSignal
from workers.output_log import Log

R = TypeVar("R")

SLOW_SECONDS = 0.25
LOOK_SECONDS = 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Turn(Generic[R]):
    token: str
    work: Callable[[StopSignal], R]
    # 0 for a worker, and a verifier's own number after.
    take: int = 0
    output: Log | None = None


# It is given the finished results by token, the token of the one that goes on, and those of the ones handed back.
Record = Callable[[dict[str, R], str | None, list[str]], None]


class BatchRunner(Generic[R]):
    def __init__(self, runtime: Runtime, turns: Iterable[Turn[R]], record: Record[R], brief: bool) -> None:
        self._runtime, self._record, self._brief = runtime, record, brief
        self._waiting = deque(turns)
        self._first = self._waiting[0]
        self._results: dict[str, R] = {}
        self._current: Turn[R] | None = None
        self._began = self._current_began = time.monotonic()
        self._stop, self._over, self._lock = StopSignal(), threading.Event(), threading.Lock()

    def run(self) -> None:
        threading.Thread(target=self._watch, name="lease", daemon=True).start()
        try:
            while turn := self._next():
                result = turn.work(self._stop)
                with self._lock:
                    self._results[turn.token], self._current = result, None
            retry_while_unavailable(lambda: self._record(self._results, None, []))
        finally:
            self._over.set()

    def _next(self) -> Turn[R] | None:
        with self._lock:
            self._current, self._current_began = self._waiting.popleft() if self._waiting else None, time.monotonic()
            return self._current

    def _watch(self) -> None:
        try:
            turn = self._until_slow() if self._brief else self._first
        except MissionError as error:
            log.warning("a batch is left to the scheduler: %s", error)
            self._stop.set()
            return
        if turn:
            keep(self._runtime, turn.token, turn.take, turn.output, self._stop, self._over)

    def _until_slow(self) -> Turn[R] | None:
        longest_seconds = brief_lease_seconds(self._runtime.lease_seconds) / 3
        while not self._over.wait(LOOK_SECONDS):
            with self._lock:
                now, current = time.monotonic(), self._current
                if current and (now > self._current_began + SLOW_SECONDS or now > self._began + longest_seconds):
                    results, rest = self._results, [turn.token for turn in self._waiting]
                    self._results, self._waiting = {}, deque()
                    retry_while_unavailable(partial(self._record, results, current.token, rest))
                    return current
        return None
