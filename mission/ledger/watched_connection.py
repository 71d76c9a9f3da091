"""A psycopg connection that doesn't wait for ever on a server that has frozen.

TCP's keepalives can't tell, as the kernel answers for a frozen process, and a Unix socket has none.
"""

import logging
import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")

SILENT_SECONDS = 20.0

log = logging.getLogger(__name__)


class WatchedConnection(psycopg.Connection[tuple[Any, ...]]):
    # What it was opened with.
    options: dict[str, Any]

    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        """Pass psycopg's steps through. It resumes them ten times a second even when the socket isn't ready."""
        probe_at, warned = 0.0, False
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    probe_at = 0
                elif not probe_at:
                    probe_at = time.monotonic() + SILENT_SECONDS
                elif time.monotonic() > probe_at:
                    if not warned:
                        log.warning("still waiting for Postgres, which is slow or has another's lock in the way")
                    self._require_server()
                    probe_at, warned = 0, True
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _require_server(self) -> None:
        """Raise unless this same server answers a new connection. A refusal is an answer, and a query may be long."""
        address: dict[str, Any] = {"host": self.info.host, "hostaddr": self.info.hostaddr, "port": self.info.port}
        try:
            psycopg.connect(**(self.options | address)).close()
        except psycopg.OperationalError as error:
            if isinstance(error, psycopg.errors.ConnectionTimeout):
                raise psycopg.OperationalError("it has stopped answering") from None
