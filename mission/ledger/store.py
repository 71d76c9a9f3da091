"""Between the rules and the tables: rows are read when a rule asks, and what it changed is written with its events."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from mission.errors import Refused, Unknown
from mission.ledger.connection import Connection, Ledger, value
from mission.ledger.writing import Writer
from mission.model.events import Created, PlanCommitted
from mission.model.records import Request, Step
from mission.model.rows import AttemptRow, MissionRow, Row, TaskRow
from mission.model.values import canonical, lean
from mission.rules.state import State

R = TypeVar("R", bound=Row)
T = TypeVar("T")

CACHED_REQUESTS = 256
LONGEST_CACHED_STEP = 4000

# A row comes as one JSON text, which is much quicker to take in than its columns are.
READ = "SELECT to_json(m)::text, clock_timestamp() FROM mission.missions m WHERE id = %s"
# The clock is read outside the subquery, after any wait for the lock, so a mission's events never go back in time.
LOCK = """
    SELECT to_json(m)::text, clock_timestamp() FROM (SELECT * FROM mission.missions WHERE id = %s FOR NO KEY UPDATE) m
"""
REQUEST = "SELECT request FROM mission.requests WHERE mission_id = %s"
STEPS = "SELECT step::text FROM mission.steps WHERE mission_id = %(mission)s AND revision = %(revision)s"
TASKS = "SELECT to_json(t)::text FROM mission.tasks t WHERE mission_id = %(mission)s"
ATTEMPTS = "SELECT to_json(a)::text FROM mission.attempts a WHERE mission_id = %(mission)s"
# One lookup for each name. Given `id = ANY(...)`, the planner reads the whole mission and filters it.
NAMED = "SELECT ({} AND id = name) FROM unnest(%(names)s::text[]) name"
BY_TOKEN = """
    SELECT to_json(a)::text {work}
    FROM (SELECT * FROM mission.attempts WHERE token = ANY(%(names)s::text[]) ORDER BY token OFFSET 0 {lock}) a
    WHERE mission_id = %(mission)s
"""
WORK = f", task, ({TASKS} AND id = a.task), ({STEPS} AND id = a.task)"
RESERVE = """
    INSERT INTO mission.missions
    SELECT * FROM json_populate_record(NULL::mission.missions, %s::json) ON CONFLICT (key) DO NOTHING RETURNING id
"""
# Nearly every change to a task moves some of these. Writing them all makes for few kinds of statement to prepare.
TALLIES = {"status", "ready", "active", "waiting", "failed", "unfinished", "attempts", "served_at", "batch_size"}


class Rows:
    """One mission's rows in one transaction, each remembered as it was read."""

    def __init__(self, ledger: Ledger, connection: Connection, mission_id: str, locks_attempts: bool = False) -> None:
        self._ledger, self._connection, self._id, self._locks_attempts = ledger, connection, mission_id, locks_attempts
        self._read: dict[type[Row], dict[str, tuple[Any, ...]]] = {MissionRow: {}, TaskRow: {}, AttemptRow: {}}

        # Tasks and steps that came with their attempts, and have not been asked for yet.
        self._ahead: dict[str, dict[str, str | None]] = {TASKS: {}, STEPS: {}}

    def state(self, query: str) -> State:
        if not (found := self._connection.again(query, [self._id]).fetchone()):
            raise Unknown(f"there is no mission {self._id}; `mission list` shows them")
        self._mission = self._remember(MissionRow, "id", found[0])
        self._news = self._mission.news
        return State(self._mission, found[1], self)

    def request(self) -> Request:
        if (request := self._ledger.requests.get(self._id)) is None:
            if len(self._ledger.requests) >= CACHED_REQUESTS:
                self._ledger.requests.clear()
            found = value(self._connection, REQUEST, [self._id])
            request = self._ledger.requests[self._id] = Request.model_validate(found)
        return request

    def steps(self, names: Collection[str] | None) -> list[Step]:
        texts = self._named(STEPS, names)
        return [_step(text) if len(text) < LONGEST_CACHED_STEP else _step.__wrapped__(text) for text in texts]

    def tasks(self, names: Collection[str] | None) -> list[TaskRow]:
        return [self._remember(TaskRow, "id", text) for text in self._named(TASKS, names)]

    def attempts(self, tokens: Collection[str] | None, with_work: bool = False) -> list[AttemptRow]:
        lock = "FOR NO KEY UPDATE" * self._locks_attempts
        query = ATTEMPTS if tokens is None else BY_TOKEN.format(work=WORK * with_work, lock=lock * with_work)
        found = []
        for text, *work in self._each(query, tokens):
            found.append(self._remember(AttemptRow, "token", text))
            if work:
                name, task, step = work
                self._ahead[TASKS][name], self._ahead[STEPS][name] = task, step
        return found

    def live_attempts(self) -> list[AttemptRow]:
        found = self._each(f"{ATTEMPTS} AND ended_at IS NULL", None)
        return [self._remember(AttemptRow, "token", text) for (text,) in found]

    def _named(self, query: str, names: Collection[str] | None) -> Iterator[str]:
        ahead = self._ahead[query]
        if names is None:
            yield from (text for (text,) in self._each(query, None))
            return
        absent = [name for name in names if name not in ahead]
        yield from filter(None, (ahead.pop(name, None) for name in names))
        if absent:
            yield from (text for (text,) in self._each(NAMED.format(query), absent) if text)

    def _each(self, query: str, names: Collection[str] | None) -> Iterator[tuple[Any, ...]]:
        """A few at a time, so that a large plan is not in memory twice."""
        given = {"mission": self._id, "revision": self._mission.revision, "names": list(names or ())}
        cursor = self._connection.again(query, given)
        while some := cursor.fetchmany(1000):
            yield from some

    def _remember(self, kind: type[R], key: str, text: str) -> R:
        row = lean(kind.model_validate(json.loads(text)))
        self._read[kind].setdefault(row.__dict__[key], tuple(row.__dict__.values()))
        return row

    def write(self, state: State) -> None:
        types = {entry.type for entry in state.entries}
        writer = Writer(self._connection, self._id)
        if Created.type in types:
            writer.add("requests", [{"request": state.request}])
        if PlanCommitted.type in types:
            revision = state.mission.revision
            writer.add("steps", ({"revision": revision, "id": s.id, "step": s} for s in state.step_rows.values()))
        self._change(writer, "missions", {self._id: state.mission})
        self._change(writer, "tasks", state.task_rows)
        writer.add("tasks", (row.__dict__ for key, row in state.task_rows.items() if key not in self._read[TaskRow]))
        self._change(writer, "attempts", state.attempt_rows)
        new = [row for key, row in state.attempt_rows.items() if key not in self._read[AttemptRow]]
        older = {row.task for key, row in state.attempt_rows.items() if key in self._read[AttemptRow]}
        if any(row.task and row.task in older for row in new):
            # A task's old attempt has to have ended before its next one can exist.
            writer.flush()
        writer.add("attempts", (row.__dict__ for row in new))
        if state.mission.news not in (None, self._news):
            told = state.mission.model_dump(include={"seq", "status", "outcome", "revision"})
            writer.add("notices", [told | {"at": state.now, "due": state.now, "tries": 0}])
        writer.add("events", (entry._asdict() for entry in state.entries))
        writer.flush()

    def _change(self, writer: Writer, table: str, rows: Mapping[str, Row]) -> None:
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


@lru_cache(4096)
def _step(text: str) -> Step:
    """A verifier reads the same step to claim a task, to take its report and to judge it."""
    return Step.model_validate(json.loads(text))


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


def leased(ledger: Ledger, mission_id: str, tokens: list[str], rule: Callable[[State], T]) -> T | None:
    """Run a rule that mostly just leases attempts, under their locks and not the mission's, which others want.

    Whatever would end them has to wait for those. If it turns out to record an event, nothing is kept, and the
    result is None. A lease that a crash loses is the same as one that ran out, so no one waits for the disk.
    """
    with ledger.transaction(durable=False) as connection:
        rows = Rows(ledger, connection, mission_id, locks_attempts=True)
        state = rows.state(READ)
        state.attempts(tokens, with_work=True)
        try:
            result = rule(state)
        except Refused:
            # A guard may have seen the mission half way through another's change.
            return None
        if state.entries:
            return None
        rows.write(state)
    return result


@contextmanager
def reading(ledger: Ledger, mission_id: str) -> Iterator[State]:
    with ledger.transaction(snapshot=True) as connection:
        yield Rows(ledger, connection, mission_id).state(READ)
