"""Connections and transactions. Nothing outlasts a transaction, so a pooler such as PgBouncer can stand between."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.util import LRUCache

from mission.errors import MissionError, Refused, Unavailable
from mission.model.records import Request, Step
from mission.model.values import jsonable

# A peer that has vanished is noticed within about half a minute, and not after the kernel's quarter of an hour.
SOCKET_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "application_name": "mission",
}
PAST_A_LIMIT = "54"
CACHED_REQUESTS = 256
CACHED_STEPS = 1024


class Ledger:
    def __init__(self, url: str, stall_seconds: float = 600) -> None:
        """Postgres ends a transaction that stalls for `stall_seconds`, so a frozen process can't keep its locks."""
        try:
            self._options: dict[str, Any] = SOCKET_DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise Refused("MISSION_DATABASE_URL has to look like postgresql://user:password@host/database") from None
        self._setup = (
            # Compiling a query takes far longer than any of these take to run.
            "SET LOCAL jit = off; "
            # Python adds to a zoned time by the wall clock, which jumps twice a year.
            "SET LOCAL TimeZone = 'UTC'; "
            f"SET LOCAL idle_in_transaction_session_timeout = {stall_seconds * 1000:.0f}"
        )
        self._pid = os.getpid()
        # Neither ever changes once it is committed, so a process need read each only once.
        self.requests: LRUCache[str, Request] = LRUCache(CACHED_REQUESTS)
        self.steps: LRUCache[tuple[str, int, str], Step] = LRUCache(CACHED_STEPS)
        self._engine: Engine = create_engine(
            "postgresql+psycopg://",
            json_serializer=lambda value: json.dumps(jsonable(value)),
            isolation_level="AUTOCOMMIT",
            max_overflow=-1,
            use_native_hstore=False,
        )
        event.listen(self._engine, "do_connect", self._connect)

    def _connect(self, _dialect: object, _record: object, _args: object, given: dict[str, Any]) -> object:
        options: dict[str, Any] = given | self._options | {"client_encoding": "utf8"}
        connection = psycopg.connect(**options, autocommit=True)
        # A pooler gives itself away by its made-up process id, and may not carry prepared statements over.
        if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
        return connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, snapshot: bool = False) -> Iterator[Connection]:
        """With `snapshot`, it is read-only and every query in it sees the same instant."""
        if self._pid != os.getpid():
            # A forked child must not speak on its parent's sockets, nor close them.
            self._pid = os.getpid()
            self._engine.dispose(close=False)
        mode = "REPEATABLE READ READ ONLY" if snapshot else "READ COMMITTED"
        try:
            with self._begin(f"BEGIN ISOLATION LEVEL {mode}; {self._setup}") as connection:
                # On an error, closing the connection rolls back.
                yield connection
                connection.exec_driver_sql("COMMIT")
        except DBAPIError as error:
            if plain := self._plain(error):
                raise plain from error
            raise

    def _begin(self, statement: str) -> Connection:
        connection = self._engine.connect()
        try:
            connection.exec_driver_sql(statement)
        except DBAPIError:
            # The server has restarted since this connection was last used. The pool is fresh now.
            connection.close()
            connection = self._engine.connect()
            connection.exec_driver_sql(statement)
        return connection

    def _plain(self, error: DBAPIError) -> MissionError | None:
        said = str(error.orig).strip().splitlines()[0]
        if isinstance(error.orig, psycopg.errors.InsufficientPrivilege):
            return Refused(f"Postgres refuses this to the role in MISSION_DATABASE_URL: {said}")
        if isinstance(error.orig, psycopg.errors.DiskFull):
            return Unavailable(f"Postgres has no room left ({said}); free some, or run `mission prune`")
        # psycopg files this class among the outages, but no wait would cure it.
        if isinstance(error.orig, psycopg.Error) and (error.orig.sqlstate or "").startswith(PAST_A_LIMIT):
            return Refused(f"this is past one of Postgres's limits: {said}")
        if error.connection_invalidated or isinstance(error.orig, psycopg.OperationalError):
            return Unavailable(f"can't reach Postgres: {said}; `mission doctor` checks the settings")
        return None
