"""The SQLModel session of one transaction, which can also run the hot path's SQL and take advisory locks."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast

import psycopg
from sqlalchemy import Connection
from sqlmodel import Session, column, func, select, table
from sqlmodel.sql.expression import Select

from mission.ledger import hot_path
from mission.ledger.object_stores import Stores

T = TypeVar("T")

MOST_CACHED_CURSORS = 100
MOST_ROWS_OF_A_CACHED_CURSOR = 100

Lock = Literal["dispatch", "migration"]
# The first number of each key spells "MISN", to keep clear of other programs' locks in the same database.
LOCK_SPACE = 0x4D49534E
LOCK_NUMBERS: dict[Lock, int] = {"dispatch": 2, "migration": 3}
STALL_SETTING = "idle_in_transaction_session_timeout"
_settings = table("pg_settings", column("name"), column("setting")).c
# In milliseconds.
STALL_LIMIT = select(_settings.setting).where(_settings.name == STALL_SETTING)

Driver = psycopg.Connection[tuple[Any, ...]]


class LedgerSession(Session):
    """The session that `Ledger.transaction()` gives, and commits or rolls back.

    It sends BEGIN itself, when it is first used, so that all of a transaction's settings share one round trip.
    """

    def __init__(self, connection: Connection, begin_sql: str, snapshot: bool) -> None:
        super().__init__(expire_on_commit=False, execution_options={"synchronize_session": False})
        self._connection, self._begin_sql, self._is_snapshot = connection, begin_sql, snapshot
        self._is_tuned = False
        # Where the ledger's large artifacts are, for a rule that reads one.
        self.stores = Stores()
        self._driver: Driver | None = None

    @property
    def driver(self) -> Driver:
        """The psycopg connection, inside this transaction."""
        return self._driver or self._begin()

    def cache(self, name: str, make: Callable[[], T]) -> T:
        """Return an object that lasts as long as the pooled connection does."""
        if name not in (kept := self._connection.info):
            kept[name] = make()
        return cast(T, kept[name])

    def get_bind(self, *_: Any, **__: Any) -> Connection:
        if self._driver is None:
            self._begin()
        return self._connection

    def commit(self) -> None:
        if self.in_transaction():
            super().commit()
        if self._driver:
            self._driver.commit()
        self._driver = None

    def rollback(self) -> None:
        super().rollback()
        if self._driver:
            self._driver.rollback()
        self._driver = None

    def tune(self) -> None:
        """Prepare the rest of this transaction's statements, and plan them with the hot path's settings."""
        if not self._is_tuned:
            self._is_tuned = True
            self._driver.execute(hot_path.PLANNER_SETTINGS) if self._driver else self._begin(hot_path.PLANNER_SETTINGS)
            self.driver.prepare_threshold = None if self._connection.info["pooler_settings"] else 0

    def exec_tuned(self, statement: str, parameters: Any = None, cache_cursor: bool = True) -> psycopg.Cursor[Any]:
        """Run a statement of `hot_path`. A cursor that has run it before takes a third less time over it."""
        # Pages and metrics read a mission from a snapshot too, and may then need to scan a table.
        if not self._is_snapshot:
            self.tune()
        driver = self.driver
        cursors: dict[str, psycopg.Cursor[Any]] = self.cache("cursors", dict)
        cursor: psycopg.Cursor[Any] = (cursors.pop(statement, None) or driver.cursor()).execute(statement, parameters)
        # A cursor holds on to its parameters and rows.
        if cache_cursor and cursor.rowcount < MOST_ROWS_OF_A_CACHED_CURSOR and len(cursors) < MOST_CACHED_CURSORS:
            cursors[statement] = cursor
        return cursor

    def count_by(self, key: Any, *conditions: Any) -> dict[Any, int]:
        return dict(self.exec(select(key, func.count()).where(*conditions).group_by(key)).all())

    def lock(self, name: Lock) -> None:
        """Wait for an advisory lock. It ends with the transaction, so it is never left on a pooled connection."""
        self.exec(select(func.pg_advisory_xact_lock(LOCK_SPACE, LOCK_NUMBERS[name])))

    def limit_lock_waits(self, seconds: float) -> None:
        """Have the rest of this transaction raise Locked where it would wait longer for a lock."""
        self.driver.execute(f"SET LOCAL lock_timeout = {seconds * 1000:.0f}", prepare=False)

    def limit_stalls(self, seconds: float) -> str:
        """Have Postgres end this transaction if its process stalls, unless it would sooner. Return the limit before."""
        before: str = self.exec(STALL_LIMIT).one()
        if not 0 < int(before) < seconds * 1000:
            self.set_stall_limit(f"{seconds * 1000:.0f}")
        return before

    def set_stall_limit(self, limit: str) -> None:
        self.exec(select(func.set_config(STALL_SETTING, limit, True))).one()

    def try_lock(self, name: Lock) -> bool:
        return self.exec_tuned(hot_path.TRY_LOCK, [LOCK_SPACE, LOCK_NUMBERS[name]]).fetchone() == (True,)

    def _begin(self, settings: str = "", retry: bool = True) -> Driver:
        driver = cast(Driver, self._connection.connection.driver_connection)
        driver.prepare_threshold = None
        try:
            driver.execute(f"{self._begin_sql}; {self._connection.info['pooler_settings']}; {settings}")
        except psycopg.OperationalError:
            if not retry:
                raise
            # The server has restarted since this connection was pooled. This spares `pool_pre_ping`'s round trip.
            self._connection.invalidate()
            return self._begin(settings, retry=False)
        self._driver = driver
        return driver


def select_many(*columns: Any) -> Select[*tuple[Any, ...]]:
    """Do as SQLModel's `select`, whose type hints stop at four columns."""
    return Select(*columns)
