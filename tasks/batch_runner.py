"""Runs one message's attempts one after another, while a second thread looks after their leases.

A batch shares a short lease and one commit. If an attempt in it turns slow, that thread commits what is finished and
hands back what has not started. It then renews the slow attempt's lease, as it does for any that runs alone.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from mission.domain.kept_log import Piece
from mission.errors import MissionError
from mission.ledger import leases
from mission.ledger.unit_of_work import Tokens
from mission.rules import batching
from mission.system.threads import start_vital
from tasks.runtime import Runtime, retry_while_unavailable
from workers.interrupt import Stopped, StopSignal
from workers.output_log import Log

R = TypeVar("R")

POLL_SECONDS = 0.05
LIVE_LOG_SECONDS = 0.5
# However long the lease, a cancel is noticed within this.
LONGEST_RENEWAL_SECONDS = 2

log = logging.getLogger(__name__)


class BatchItem(NamedTuple, Generic[R]):
    token: str
    work: Callable[[StopSignal], R]
    # 0 for a worker.
    verifier_epoch: int = 0
    output: Log | None = None


class BatchResult(NamedTuple, Generic[R]):
    """What has become of a batch's attempts, by token. Only a batch that is cut short has more than `finished`."""

    finished: Mapping[str, R]
    running: str | None = None
    unstarted: Collection[str] = ()

    def select(self, tokens: Tokens) -> Tokens:
        """Return those of the tokens that this result names."""
        named = {*self.finished, self.running, *self.unstarted}
        found = {mission_id: [token for token in own if token in named] for mission_id, own in tokens.items()}
        return {mission_id: own for mission_id, own in found.items() if own}


class BatchRunner(Generic[R]):
    def __init__(self, runtime: Runtime, items: Iterable[BatchItem[R]], commit: Callable[[BatchResult[R]], None]):
        self._runtime, self._commit = runtime, commit
        self._waiting = deque(items)
        self._finished: dict[str, R] = {}
        self._current: BatchItem[R] | None = None
        self._began = self._current_began = time.monotonic()
        self._stop, self._ended, self._lock = StopSignal(), threading.Event(), threading.Lock()

    def run(self, batched: bool) -> None:
        """Do the work and commit its results. Unless `batched`, there is one item, which has a full lease."""
        alone = None if batched else self._waiting[0]
        start_vital("lease", partial(self._hold_leases, alone))
        try:
            while item := self._next():
                result = item.work(self._stop)
                with self._lock:
                    self._finished[item.token], self._current = result, None
            retry_while_unavailable(partial(self._commit, BatchResult(self._finished)))
        finally:
            self._ended.set()

    def _next(self) -> BatchItem[R] | None:
        with self._lock:
            self._current, self._current_began = self._waiting.popleft() if self._waiting else None, time.monotonic()
            return self._current

    def _hold_leases(self, alone: BatchItem[R] | None) -> None:
        try:
            if item := alone or self._cut_short_when_slow():
                self._renew_until_ended(item)
        except Stopped:
            self._stop.set()
        except Exception as error:
            log.warning("a batch is left to the scheduler: %s", error, exc_info=not isinstance(error, MissionError))
            self._stop.set()

    def _cut_short_when_slow(self) -> BatchItem[R] | None:
        """Return the item that is still running, or None if the whole batch ended in time."""
        deadline = self._began + batching.lease_seconds(self._runtime.lease_seconds) / 3
        while not self._ended.wait(POLL_SECONDS):
            with self._lock:
                if self._current and time.monotonic() > min(self._current_began + batching.SLOW_SECONDS, deadline):
                    result = BatchResult(self._finished, self._current.token, [item.token for item in self._waiting])
                    self._finished, self._waiting = {}, deque()
                    retry_while_unavailable(partial(self._commit, result))
                    return self._current
        return None

    def _renew_until_ended(self, item: BatchItem[R]) -> None:
        """Renew an item's lease and store its live log. If the attempt is no longer ours, stop its work."""
        renewal_seconds = min(self._runtime.lease_seconds / 4, LONGEST_RENEWAL_SECONDS)
        renewed, sent, with_log = time.monotonic(), 0, True
        while not self._ended.wait(min(LIVE_LOG_SECONDS, renewal_seconds)):
            printed = item.output.since(sent) if item.output and with_log else Piece(sent, b"")
            if not printed.data and time.monotonic() - renewed < renewal_seconds:
                continue
            try:
                with self._runtime.ledger.transaction() as session:
                    if not leases.renew(session, item.token, item.verifier_epoch, self._runtime.lease_seconds):
                        self._stop.set()
                        return
                    if printed.data:
                        leases.append_log(session, item.token, printed, skips=printed.position > sent)
                renewed, sent, with_log = time.monotonic(), printed.end, True
            except Exception as error:
                # The work goes on. If the lease is gone when the ledger is back, the next renewal says so.
                log.warning("can't renew a lease: %s", error, exc_info=not isinstance(error, MissionError))
                # It may be the log that the ledger has no room for, and the lease must not depend on that.
                with_log = not printed.data


@contextmanager
def log_if_given_up(work: str, mission_ids: Iterable[str]) -> Iterator[None]:
    """End a Celery task quietly if its work is stopped, or fails in a way that the scheduler recovers from."""
    try:
        yield
    except Stopped:
        log.info("%s stopped, as it is no longer wanted", work, extra={"mission": " ".join(mission_ids)})
    except MissionError as error:
        log.warning("%s left to the scheduler: %s", work, error, extra={"mission": " ".join(mission_ids)})
