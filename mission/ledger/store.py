"""Between the rules and the tables: rows are read when a rule asks, and what it changed is written with its events."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from sqlalchemy import ARRAY, Connection, Executable, Text, any_, bindparam, func, insert, select, update
from sqlalchemy.dialects import postgresql

from mission.errors import Refused
from mission.ledger import tables as t
from mission.ledger.connection import CACHED_STEPS, Ledger
from mission.model.events import Created, PlanCommitted
from mission.model.records import Request, Step
from mission.model.rows import AttemptRow, MissionRow, Row, TaskRow
from mission.rules.state import State

R = TypeVar("R", bound=Row)

MISSION, KEY, KEYS = (
    bindparam("mission", type_=Text),
    bindparam("row", type_=Text),
    bindparam("keys", type_=ARRAY(Text)),
)

READ = select(t.missions, func.clock_timestamp().label("now")).where(t.missions.c.id == MISSION)
# The clock is read outside the subquery, after any wait for the lock, so a mission's events never go back in time.
_LOCKED = select(t.missions).where(t.missions.c.id == MISSION).with_for_update(key_share=True).subquery()
LOCK = select(_LOCKED, func.clock_timestamp().label("now"))

REQUEST = select(t.requests.c.request).where(t.requests.c.mission_id == MISSION)
ALL_STEPS = select(t.steps.c.step).where(t.steps.c.mission_id == MISSION, t.steps.c.revision == bindparam("revision"))
STEPS = ALL_STEPS.where(t.steps.c.id == any_(KEYS))
ALL_TASKS = select(t.tasks).where(t.tasks.c.mission_id == MISSION)
TASKS = ALL_TASKS.where(t.tasks.c.id == any_(KEYS))
ALL_ATTEMPTS = select(t.attempts).where(t.attempts.c.mission_id == MISSION)
ATTEMPTS = select(t.attempts).where(t.attempts.c.token == any_(KEYS))
LIVE_ATTEMPTS = ALL_ATTEMPTS.where(t.attempts.c.ended_at.is_(None))

UPDATE_MISSION = update(t.missions).where(t.missions.c.id == KEY)
UPDATE_TASK = update(t.tasks).where(t.tasks.c.mission_id == MISSION, t.tasks.c.id == KEY)
UPDATE_ATTEMPT = update(t.attempts).where(t.attempts.c.token == KEY)
INSERT_TASK, INSERT_ATTEMPT, INSERT_EVENT = insert(t.tasks), insert(t.attempts), insert(t.events)


class Rows:
    """One mission's rows in one transaction, each remembered as it was read."""

    def __init__(self, ledger: Ledger, connection: Connection, mission_id: str) -> None:
        self._ledger, self._connection, self._id = ledger, connection, mission_id
        self._read: dict[tuple[type[Row], str], dict[str, Any]] = {}

    def state(self, query: Executable) -> State:
        found = self._connection.execute(query, {"mission": self._id}).mappings().first()
        if found is None:
            raise Refused(f"there is no mission {self._id}; `mission list` shows them")
        return State(self._remember(MissionRow, "id", found), found["now"], self)

    def request(self) -> Request:
        if (request := self._ledger.requests.get(self._id)) is None:
            found = self._connection.execute(REQUEST, {"mission": self._id}).scalar()
            request = self._ledger.requests[self._id] = Request.model_validate(found)
        return request

    def steps(self, revision: int, names: Collection[str] | None) -> list[Step]:
        cached = [step for name in names or () if (step := self._ledger.steps.get((self._id, revision, name)))]
        if names and len(cached) == len(names):
            return cached
        found = self._query(ALL_STEPS if names is None else STEPS, names, revision=revision)
        steps = [Step.model_validate(row["step"]) for row in found]
        self._ledger.steps.update({(self._id, revision, step.id): step for step in steps[:CACHED_STEPS]})
        return steps

    def tasks(self, names: Collection[str] | None) -> list[TaskRow]:
        return [self._remember(TaskRow, "id", row) for row in self._query(ALL_TASKS if names is None else TASKS, names)]

    def attempts(self, tokens: Collection[str] | None) -> list[AttemptRow]:
        found = self._query(ALL_ATTEMPTS if tokens is None else ATTEMPTS, tokens)
        return [self._remember(AttemptRow, "token", row) for row in found if row["mission_id"] == self._id]

    def live_attempts(self) -> list[AttemptRow]:
        return [self._remember(AttemptRow, "token", row) for row in self._query(LIVE_ATTEMPTS, None)]

    def _query(self, query: Executable, keys: Collection[str] | None, **more: object) -> Iterable[Mapping[Any, Any]]:
        return self._connection.execute(query, {"mission": self._id, "keys": list(keys or ()), **more}).mappings()

    def _remember(self, kind: type[R], key: str, found: Mapping[Any, Any]) -> R:
        row = kind.model_validate(dict(found))
        self._read.setdefault((kind, found[key]), dict(row.__dict__))
        return row

    def write(self, state: State) -> None:
        owned = {"mission_id": self._id}
        types = {entry.type for entry in state.entries}
        if Created.type in types:
            self._connection.execute(insert(t.requests), owned | {"request": state.request})
        if PlanCommitted.type in types:
            revision = owned | {"revision": state.mission.revision}
            steps = [revision | {"id": step.id, "step": step} for step in state.step_rows.values()]
            self._connection.execute(insert(t.steps), steps)
        self._write(UPDATE_MISSION, insert(t.missions), {self._id: state.mission})
        self._write(UPDATE_TASK, INSERT_TASK, state.task_rows)
        self._write(UPDATE_ATTEMPT, INSERT_ATTEMPT, state.attempt_rows)
        if state.entries:
            self._connection.execute(INSERT_EVENT, [entry._asdict() | owned for entry in state.entries])

    def _write(self, change: Executable, add: Executable, rows: Mapping[str, Row]) -> None:
        """Only changed columns are named, so each database role needs rights to no others."""
        changed: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        added = []
        for key, row in rows.items():
            if (before := self._read.get((type(row), key))) is None:
                added.append(row.__dict__ | {"mission_id": self._id})
            elif row.__dict__ != before:
                values = {name: value for name, value in row.__dict__.items() if value != before[name]}
                changed.setdefault(tuple(values), []).append(values | {"mission": self._id, "row": key})
        # Changes go first: a task's old attempt has to have ended before its next one can exist.
        for group in changed.values():
            self._connection.execute(change, group)
        if added:
            self._connection.execute(add, added)


def reserve(connection: Connection, mission_id: str, key: str | None) -> str:
    """Make an empty mission, and return its id, or that of the mission which already has the key."""
    row = MissionRow(id=mission_id, key=key).__dict__
    statement = postgresql.insert(t.missions).on_conflict_do_nothing(index_elements=["key"]).returning(t.missions.c.id)
    found: str | None = connection.execute(statement, row).scalar()
    return found or connection.execute(select(t.missions.c.id).where(t.missions.c.key == key)).scalar_one()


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
