"""Between the rules and the tables: rows are read when a rule asks, and what it changed is written with its events."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from psycopg.rows import dict_row

from mission.errors import Unknown
from mission.ledger.connection import Connection, Ledger, column, records, value
from mission.ledger.writing import Writer
from mission.model.events import Created, PlanCommitted
from mission.model.records import Request, Step
from mission.model.rows import AttemptRow, MissionRow, Row, TaskRow
from mission.model.values import canonical
from mission.rules.state import State

R = TypeVar("R", bound=Row)

CACHED_REQUESTS = 256

READ = "SELECT *, clock_timestamp() AS now FROM mission.missions WHERE id = %s"
# The clock is read outside the subquery, after any wait for the lock, so a mission's events never go back in time.
LOCK = "SELECT *, clock_timestamp() AS now FROM (SELECT * FROM mission.missions WHERE id = %s FOR NO KEY UPDATE) m"
REQUEST = "SELECT request FROM mission.requests WHERE mission_id = %s"
STEPS = "SELECT step FROM mission.steps WHERE mission_id = %s AND revision = %s"
TASKS = "SELECT * FROM mission.tasks WHERE mission_id = %s"
NAMED = " AND id = ANY(%s::text[])"
ATTEMPTS = "SELECT * FROM mission.attempts WHERE token = ANY(%s::text[])"
ALL_ATTEMPTS = "SELECT * FROM mission.attempts WHERE mission_id = %s"
RESERVE = """
    INSERT INTO mission.missions
    SELECT * FROM json_populate_record(NULL::mission.missions, %s::json) ON CONFLICT (key) DO NOTHING RETURNING id
"""
# Nearly every change to a task moves some of these. Writing them all makes for few kinds of statement to prepare.
TALLIES = {"status", "ready", "active", "waiting", "failed", "unfinished", "attempts", "served_at", "batch_size"}


class Rows:
    """One mission's rows in one transaction, each remembered as it was read."""

    def __init__(self, ledger: Ledger, connection: Connection, mission_id: str) -> None:
        self._ledger, self._connection, self._id = ledger, connection, mission_id
        self._read: dict[type[Row], dict[str, tuple[Any, ...]]] = {MissionRow: {}, TaskRow: {}, AttemptRow: {}}

    def state(self, query: str) -> State:
        if not (found := records(self._connection, query, [self._id])):
            raise Unknown(f"there is no mission {self._id}; `mission list` shows them")
        mission = self._remember(MissionRow, "id", found[0])
        self._news = mission.news
        return State(mission, found[0]["now"], self)

    def request(self) -> Request:
        if (request := self._ledger.requests.get(self._id)) is None:
            if len(self._ledger.requests) >= CACHED_REQUESTS:
                self._ledger.requests.clear()
            found = value(self._connection, REQUEST, [self._id])
            request = self._ledger.requests[self._id] = Request.model_validate(found)
        return request

    def steps(self, revision: int, names: Collection[str] | None) -> list[Step]:
        query, named = (STEPS, []) if names is None else (STEPS + NAMED, [list(names)])
        return list(map(Step.model_validate, column(self._connection, query, [self._id, revision, *named])))

    def tasks(self, names: Collection[str] | None) -> list[TaskRow]:
        query, named = (TASKS, []) if names is None else (TASKS + NAMED, [list(names)])
        return [self._remember(TaskRow, "id", row) for row in self._each(query, [self._id, *named])]

    def attempts(self, tokens: Collection[str] | None) -> list[AttemptRow]:
        return self._attempts(ALL_ATTEMPTS, self._id) if tokens is None else self._attempts(ATTEMPTS, list(tokens))

    def live_attempts(self) -> list[AttemptRow]:
        return self._attempts(f"{ALL_ATTEMPTS} AND ended_at IS NULL", self._id)

    def _attempts(self, query: str, parameter: object) -> list[AttemptRow]:
        found = self._each(query, [parameter])
        return [self._remember(AttemptRow, "token", row) for row in found if row["mission_id"] == self._id]

    def _each(self, query: str, parameters: list[object]) -> Iterator[dict[str, Any]]:
        """A few at a time, so that a large plan is not in memory twice."""
        cursor = self._connection.cursor(row_factory=dict_row).execute(query, parameters)
        while some := cursor.fetchmany(1000):
            yield from some

    def _remember(self, kind: type[R], key: str, found: dict[str, Any]) -> R:
        row = kind.model_validate(found)
        self._read[kind].setdefault(found[key], tuple(row.__dict__.values()))
        return row

    def write(self, state: State) -> None:
        writer, types = Writer(self._connection, self._id), {entry.type for entry in state.entries}
        if Created.type in types:
            writer.add("requests", [{"request": state.request}])
        if PlanCommitted.type in types:
            revision = state.mission.revision
            writer.add("steps", ({"revision": revision, "id": s.id, "step": s} for s in state.step_rows.values()))
        self._change(writer, "missions", {self._id: state.mission})
        self._change(writer, "tasks", state.task_rows)
        writer.add("tasks", (row.__dict__ for key, row in state.task_rows.items() if key not in self._read[TaskRow]))
        changed = self._change(writer, "attempts", state.attempt_rows)
        new = [row for key, row in state.attempt_rows.items() if key not in self._read[AttemptRow]]
        if changed and any(row.task for row in new):
            # A task's old attempt has to have ended before its next one can exist.
            writer.flush()
        writer.add("attempts", (row.__dict__ for row in new))
        if state.mission.news not in (None, self._news):
            told = state.mission.model_dump(include={"seq", "status", "outcome", "revision"})
            writer.add("notices", [told | {"at": state.now, "due": state.now, "tries": 0}])
        writer.add("events", (entry._asdict() for entry in state.entries))
        writer.flush()

    def _change(self, writer: Writer, table: str, rows: Mapping[str, Row]) -> bool:
        """Only changed columns are named, so each database role needs rights to no others."""
        alike: dict[tuple[str, ...], list[str]] = {}
        for key, row in rows.items():
            before = self._read[type(row)].get(key)
            if before is not None and before != tuple(row.__dict__.values()):
                names = {name for (name, now), then in zip(row.__dict__.items(), before, strict=True) if now != then}
                names |= TALLIES if table == "missions" and names & TALLIES else set()
                alike.setdefault(tuple(sorted(names)), []).append(key)
        for columns, keys in alike.items():
            writer.change(table, ((key, {name: rows[key].__dict__[name] for name in columns}) for key in keys))
        return bool(alike)


def reserve(connection: Connection, mission_id: str, key: str | None) -> str:
    """Make an empty mission, and return its id, or that of the mission which already has the key."""
    found: str | None = value(connection, RESERVE, [canonical(MissionRow(id=mission_id, key=key).__dict__)])
    return found or str(value(connection, "SELECT id FROM mission.missions WHERE key = %s", [key]))


@contextmanager
def locked(ledger: Ledger, connection: Connection, mission_id: str) -> Iterator[State]:
    """A mission under its row lock, inside a transaction that the caller commits."""
    rows = Rows(ledger, connection, mission_id)
    state = rows.state(LOCK)
    yield state
    rows.write(state)


@contextmanager
def changing(ledger: Ledger, mission_id: str) -> Iterator[State]:
    with ledger.transaction() as connection, locked(ledger, connection, mission_id) as state:
        yield state


@contextmanager
def reading(ledger: Ledger, mission_id: str) -> Iterator[State]:
    with ledger.transaction(snapshot=True) as connection:
        yield Rows(ledger, connection, mission_id).state(READ)
