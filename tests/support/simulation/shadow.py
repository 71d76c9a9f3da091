"""Runs each of a history's queries on Postgres too, under its role's rights, and requires the same answer.

The query in memory runs first and does all the waiting, so Postgres has to find free whatever lock that found free.
"""

import json
from contextlib import ExitStack

from pydantic import BaseModel
from sqlalchemy import Row

from mission.domain.plans import Step
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.domain.values import canonical
from mission.ledger import hot_path
from mission.ledger.columns import parse_demand
from tests.support.simulation import queries
from tests.support.simulation.ledger import MemoryLedger, MemorySession

# These hide Postgres's own clocks from a transaction that has their schema first on its path.
MAKE_CLOCKS = "CREATE SCHEMA simulation; GRANT USAGE ON SCHEMA simulation TO PUBLIC;" + "".join(
    f"CREATE FUNCTION simulation.{name}() RETURNS timestamptz STABLE LANGUAGE sql"
    f" AS $$ SELECT current_setting('simulation.{name}')::timestamptz $$;"
    for name in ("now", "clock_timestamp")
)


class ShadowedLedger(MemoryLedger):
    """`real` has a Ledger for each role, and `files` the path of each blob."""

    # Postgres would keep what such a crash loses.
    can_crash = False

    def __init__(self, real, files, *given):
        super().__init__(*given)
        self.real, self.files = real, files

    def begin(self, snapshot, durable):
        return ShadowedSession(self, snapshot, durable)


class ShadowedSession(MemorySession):
    _real = None

    def run(self, query, *arguments, **named):
        statement = arguments[0] if query is queries.exec_tuned else None
        if statement == hot_path.LEASE_REPORTS:
            # This one never waits, and Postgres may break its ties either way.
            real = self._run_on_postgres(query, *arguments)
            self.wins_ties = [token for token, *_ in real]
        found = query(self, *arguments, **named)
        if statement != hot_path.LEASE_REPORTS:
            real = self._run_on_postgres(query, *arguments, **named)
        if query is queries.reserve_mission:
            self.ledger.real["operator"].artifacts.put(self._real, {found: self.ledger.files})
        if statement and statement != hot_path.CANDIDATES:
            real = [tuple(map(_parsed, row)) for row in real]
        if query is not queries.scores:
            name = queries.STATEMENTS.get(statement, query).__name__
            assert _plain(found) == _plain(real), f"{name} differs:\n{_plain(found)}\n{_plain(real)}"
        return found

    def _run_on_postgres(self, query, *arguments, **named):
        if self._real is None:
            self._ending, ledger = ExitStack(), self.ledger.real[self.process.role]
            self._real = self._ending.enter_context(ledger.transaction(self.snapshot, durable=False))
        times = {"simulation.now": self.now, "simulation.clock_timestamp": self.clock(), "lock_timeout": "10s"}
        settings = "".join(f"; SET LOCAL {name} = '{value}'" for name, value in times.items())
        self._real.driver.execute(f"SET LOCAL search_path = simulation, pg_catalog{settings}", prepare=False)
        return query.real(self._real, *arguments, **named)

    def close(self, committed=False):
        if real := self._real:
            self._real = None
            real.commit() if committed else real.rollback()
            self._ending.close()
        super().close(committed)


def _parsed(value):
    if not (isinstance(value, str) and value.startswith("{")):
        return value
    row = json.loads(value)
    if "seq" in row:
        return MissionRow.model_validate(row)
    if "position" in row:
        return TaskRow.model_validate(row | {"demand": parse_demand(row["demand"])})
    return (AttemptRow if "claimed_at" in row else Step).model_validate(row)


def _plain(value):
    """Spell an answer without the order of its rows, which Postgres leaves open for most."""
    if isinstance(value, BaseModel):
        return canonical(value)
    if isinstance(value, tuple | Row):
        return str([_plain(each) for each in value])
    if isinstance(value, list | set | dict):
        return str(sorted(map(_plain, value.items() if isinstance(value, dict) else value)))
    return f"{value:.5f}" if isinstance(value, float) else str(value)
