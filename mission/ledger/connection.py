"""Connections and transactions. Behind a pooler such as PgBouncer, nothing outlasts a transaction.

Queries go straight to psycopg: SQLAlchemy would add much to the cost of each, and to the time that a command takes.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from mission.domain.plans import Request

if TYPE_CHECKING:
    from mission.ledger.artifact_store import PostgresStore
from mission.errors import MissionError, Refused, Unavailable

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
    # Compiling or planning a query takes far longer than any of these take to run.
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
    # A plan is kept, and one that was made while a table was nearly empty has to serve when it is large.
    "enable_seqscan": "off",
    # A plain index scan marks the entries of dead rows, and the next passes over them. A bitmap scan never does.
    "enable_bitmapscan": "off",
    # Python adds to a zoned time by the wall clock, which jumps twice a year.
    "TimeZone": "UTC",
}
PAST_A_LIMIT = "54"
MOST_IDLE = 5
MOST_CURSORS = 100
MOST_KEPT_ROWS = 100


class LedgerSession(psycopg.Connection[tuple[Any, ...]]):
    @cached_property
    def requests(self) -> dict[str, Request]:
        """By mission. One never changes once it is committed, so it need be read only once."""
        return {}

    @cached_property
    def _cursors(self) -> dict[str, psycopg.Cursor[tuple[Any, ...]]]:
        return {}

    def again(self, query: str, parameters: Any = None) -> psycopg.Cursor[tuple[Any, ...]]:
        """For a query that every task runs. A cursor that has run it before takes a third less time over it."""
        cursor = (self._cursors.pop(query, None) or self.cursor()).execute(query, parameters)
        # It holds on to its rows.
        if cursor.rowcount < MOST_KEPT_ROWS and len(self._cursors) < MOST_CURSORS:
            self._cursors[query] = cursor
        return cursor


class Ledger:
    def __init__(self, url: str, stall_seconds: float = 600) -> None:
        """Postgres ends a transaction that stalls for `stall_seconds`, so a frozen process can't keep its locks."""
        try:
            self._options: dict[str, Any] = SOCKET_DEFAULTS | conninfo_to_dict(url) | {"client_encoding": "utf8"}
        except psycopg.ProgrammingError:
            raise Refused("MISSION_DATABASE_URL has to look like postgresql://user:password@host/database") from None
        self._settings = SETTINGS | {"idle_in_transaction_session_timeout": f"{stall_seconds * 1000:.0f}"}
        # By process: a forked child must not speak on its parent's sockets, nor close them.
        self._idle: dict[int, list[LedgerSession]] = {}

    @cached_property
    def artifacts(self) -> "PostgresStore":
        from mission.ledger.artifact_store import PostgresStore

        return PostgresStore(self)

    def connect(self) -> LedgerSession:
        return LedgerSession.connect(**self._options, autocommit=True, prepare_threshold=0)

    def close(self) -> None:
        for connection in self._idle.pop(os.getpid(), []):
            connection.close()

    @contextmanager
    def transaction(
        self, snapshot: bool = False, durable: bool = True, commit_on_error: bool = False
    ) -> Iterator[LedgerSession]:
        """With `snapshot`, it is read-only and every query in it sees the same instant."""
        with explained():
            mode = "REPEATABLE READ READ ONLY" if snapshot else "READ COMMITTED"
            connection = self._begin(mode if durable else f"{mode}; SET LOCAL synchronous_commit = off")
            try:
                yield connection
                connection.execute("COMMIT", prepare=False)
            except BaseException as error:
                if commit_on_error and isinstance(error, Exception):
                    connection.commit()
                # Closing rolls back too, and is safe even in the middle of a query.
                self._roll_back(connection) if isinstance(error, MissionError) else connection.close()
                raise
            finally:
                idle = self._idle.setdefault(os.getpid(), [])
                idle.append(connection) if not connection.closed and len(idle) < MOST_IDLE else connection.close()

    def _begin(self, mode: str) -> LedgerSession:
        # One that has been idle fails if the server has restarted meanwhile.
        with suppress(IndexError):
            while True:
                connection = self._idle.get(os.getpid(), []).pop()
                with suppress(psycopg.OperationalError):
                    return self._begun(connection, mode)
        connection = self.connect()
        # A pooler gives itself away by its made-up process id. It carries over no setting or prepared statement.
        if connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone() != (connection.info.backend_pid,):
            connection.prepare_threshold = None
        else:
            connection.execute(self._set("SESSION"), prepare=False)
        return self._begun(connection, mode)

    def _begun(self, connection: LedgerSession, mode: str) -> LedgerSession:
        settings = self._set("LOCAL") if connection.prepare_threshold is None else ""
        connection.execute(f"BEGIN ISOLATION LEVEL {mode}; {settings}", prepare=False)
        return connection

    def _set(self, scope: str) -> str:
        return "; ".join(f"SET {scope} {name} = '{value}'" for name, value in self._settings.items())

    def _roll_back(self, connection: LedgerSession) -> None:
        try:
            connection.execute("ROLLBACK", prepare=False)
        except psycopg.Error:
            connection.close()


def hosts(url: str) -> list[str]:
    """List the hosts and socket folders that a database URL names."""
    return str(conninfo_to_dict(url).get("host", "")).split(",")


def value(connection: LedgerSession, query: str, parameters: Any = None) -> Any:
    """The first column of the first row, or None."""
    row = connection.again(query, parameters).fetchone()
    return row[0] if row else None


def column(connection: LedgerSession, query: str, parameters: Any = None) -> list[Any]:
    return [row[0] for row in connection.execute(query, parameters).fetchall()]


def records(connection: LedgerSession, query: str, parameters: Any = None) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(query, parameters).fetchall()


@contextmanager
def explained() -> Iterator[None]:
    """Turns what an operator can do something about into an error that says what."""
    try:
        yield
    except psycopg.Error as error:
        said = (str(error).strip() or type(error).__name__).splitlines()[0]
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            raise Refused(f"Postgres refuses this to the role in MISSION_DATABASE_URL: {said}") from error
        if isinstance(error, psycopg.errors.DiskFull):
            raise Unavailable(f"Postgres has no room left ({said}); free some, or run `mission prune`") from error
        # psycopg files this class among the outages, but no wait would cure it.
        if (error.sqlstate or "").startswith(PAST_A_LIMIT):
            raise Refused(f"this is past one of Postgres's limits: {said}") from error
        if isinstance(error, psycopg.OperationalError | psycopg.errors.IdleInTransactionSessionTimeout):
            raise Unavailable(f"can't reach Postgres: {said}; `mission doctor` checks the settings") from error
        raise
