"""The connection pool and transactions. Behind a pooler such as PgBouncer, nothing outlasts a transaction."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import Engine, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import ConnectionPoolEntry

from mission.errors import Locked, MissionError, NoRoom, Refused, Unavailable
from mission.ledger import database_url, object_stores
from mission.ledger.artifact_store import ArtifactStore
from mission.ledger.sql_session import Driver, LedgerSession
from mission.ledger.watched_connection import WatchedConnection

__all__ = ["Ledger", "LedgerSession"]

# A peer that has vanished is noticed within about half a minute, and not after the kernel's quarter of an hour.
SOCKET_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
    "application_name": "mission",
}
SETTINGS = {
    # Compiling a query takes far longer than any of these take to run.
    "jit": "off",
    # Python adds to a zoned time by the wall clock, which jumps twice a year.
    "TimeZone": "UTC",
    # psycopg reads times in no other style.
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "lock_timeout": "2min",
}
SQLSTATE_LIMIT_EXCEEDED = "54"
# psycopg counts neither among the outages, but the server has ended the session and a new one may do.
SESSION_TIMEOUTS = (psycopg.errors.IdleInTransactionSessionTimeout, psycopg.errors.TransactionTimeout)
MOST_IDLE_CONNECTIONS = 5


class Ledger:
    """A ledger's database. Threads may share one, and so may the processes that are forked from its owner."""

    def __init__(
        self, url: str, stall_seconds: float = 600, home: Path | None = None, store: str | None = None
    ) -> None:
        """Postgres ends a transaction that stalls for `stall_seconds`, so a frozen process can't keep its locks.

        `home` is the local stack's folder, if this is its ledger. `store` is `MISSION_ARTIFACTS`.
        """
        try:
            self._options: dict[str, Any] = SOCKET_DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.ProgrammingError:
            raise Refused("MISSION_DATABASE_URL has to look like postgresql://user:password@host/database") from None
        hosts = (self._options.get(name, os.environ.get(f"PG{name.upper()}", "")) for name in ("host", "hostaddr"))
        if any("," in str(each) for each in hosts):
            # After a failover, the first host that answers may be a replica.
            self._options.setdefault("target_session_attrs", os.environ.get("PGTARGETSESSIONATTRS", "read-write"))
        settings = SETTINGS | {"idle_in_transaction_session_timeout": f"{stall_seconds * 1000:.0f}"}
        self._local_settings = "; ".join(f"SET LOCAL {name} = '{value}'" for name, value in settings.items())
        self._pid = os.getpid()
        self._engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            pool_size=MOST_IDLE_CONNECTIONS,
            max_overflow=-1,
            # The connection that was used last has the most statements prepared.
            pool_use_lifo=True,
            # `transaction` ends what it begins. A reset could speak on a parent's socket from a forked child.
            pool_reset_on_return=None,
            use_native_hstore=False,
            hide_parameters=True,
        )
        self.stores = object_stores.Stores(store, home)
        self.artifacts = ArtifactStore(self.transaction, home, self.stores)

    def close(self) -> None:
        self._own_engine().dispose()

    @contextmanager
    def transaction(
        self, snapshot: bool = False, durable: bool = True, commit_on_error: bool = False
    ) -> Iterator[LedgerSession]:
        """Give a session, and commit its work unless the block raises.

        A `snapshot` is read-only, and all its queries see the same instant. A commit that is not `durable` doesn't
        wait for the disk. With `commit_on_error`, the work is kept even if the block raises.
        """
        begin = f"BEGIN ISOLATION LEVEL {'REPEATABLE READ READ ONLY' if snapshot else 'READ COMMITTED'}"
        begin += "" if durable else "; SET LOCAL synchronous_commit = off"
        with _translate_errors(), self._own_engine().connect() as connection:
            session = LedgerSession(connection, begin, snapshot)
            session.stores = self.stores
            try:
                yield session
                session.commit()
            except BaseException as error:
                if isinstance(getattr(error, "orig", error), psycopg.errors.ReadOnlySqlTransaction):
                    # The other pooled connections lead to the same server, and a new one may find its successor.
                    connection.invalidate()
                    self._engine.pool.dispose()
                elif commit_on_error and isinstance(error, Exception) and not connection.invalidated:
                    session.commit()
                elif isinstance(error, MissionError):
                    with suppress(psycopg.Error, DBAPIError):
                        session.rollback()
                else:
                    # Closing the socket rolls back too, and is safe even in the middle of a query.
                    connection.invalidate()
                raise

    def require_writable(self) -> None:
        with self.transaction() as session:
            if session.driver.execute("SHOW transaction_read_only").fetchone() != ("off",):
                raise psycopg.errors.ReadOnlySqlTransaction("it is a replica, or is set so")

    def maintain(self, *statements: str) -> None:
        """Run statements, such as VACUUM, that can't be in a transaction."""
        with _translate_errors(), self._own_engine().connect() as connection:
            for statement in statements:
                cast(Driver, connection.connection.driver_connection).execute(statement, prepare=False)

    def _own_engine(self) -> Engine:
        if self._pid != os.getpid():
            # A forked child must not speak on its parent's sockets, nor close them.
            self._engine.dispose(close=False)
            self._pid = os.getpid()
        return self._engine

    def _connect(self, entry: ConnectionPoolEntry) -> Driver:
        # In autocommit mode psycopg sends no BEGIN, which leaves that to the session.
        driver = WatchedConnection.connect(**self._options, autocommit=True, prepare_threshold=None)
        if self._options.get("target_session_attrs") in ("read-write", "primary"):
            # Each host has the whole `connect_timeout`, so a lost one would delay every later connection.
            self._options = database_url.with_first(self._options, driver.info)
        driver.options = self._options
        # A pooler gives itself away by its made-up process id. It carries over no setting or prepared statement.
        if is_direct := driver.execute("SELECT pg_backend_pid()").fetchone() == (driver.info.backend_pid,):
            driver.execute(self._local_settings.replace("SET LOCAL", "SET"))
        entry.info["pooler_settings"] = "" if is_direct else self._local_settings
        return driver


@contextmanager
def _translate_errors() -> Iterator[None]:
    """Turn a database error that an operator can do something about into an error that says what."""
    try:
        yield
    except (psycopg.Error, DBAPIError) as raised:
        error = raised.orig if isinstance(raised, DBAPIError) else raised
        first, *rest = (str(error).strip() or type(error).__name__).splitlines()
        # Of several hosts, the first line tells only of the last. psycopg then lists each with its own reason.
        message = "; ".join(line.removeprefix("- ") for line in rest if line.startswith("- host: ")) or first
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            raise Refused(f"Postgres refuses this to the role in MISSION_DATABASE_URL: {message}") from error
        if isinstance(error, psycopg.errors.DiskFull):
            raise NoRoom(f"Postgres has no room left ({message}); free some, or run `mission prune`") from error
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            remedy = "wait for its failover to end, or name the primary in MISSION_DATABASE_URL"
            raise Unavailable(f"Postgres is read-only ({message}); {remedy}") from error
        if isinstance(error, psycopg.errors.LockNotAvailable):
            raise Locked("another process keeps a lock in the ledger; let it go on or end it, and try again") from error
        # psycopg files this class among the outages, but no wait would cure it.
        if (getattr(error, "sqlstate", None) or "").startswith(SQLSTATE_LIMIT_EXCEEDED):
            raise Refused(f"this is past one of Postgres's limits: {message}") from error
        if isinstance(error, (psycopg.OperationalError, *SESSION_TIMEOUTS)):
            raise Unavailable(f"can't reach Postgres: {message}; `mission doctor` checks the settings") from error
        raise
