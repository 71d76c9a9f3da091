"""Writing a transaction's rows in as few statements as will do. Each table's rows travel as one JSON parameter."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from mission.domain.events import Created
from mission.domain.records import Demand
from mission.domain.rows import Row
from mission.domain.values import canonical, format_timestamp, jsonable
from mission.ledger.connection import LedgerSession
from mission.ledger.row_source import Rows
from mission.rules.state import State

ROWS_AT_ONCE = 2000
REPLACE_STEP = "UPDATE mission.steps SET step = %s::json WHERE (mission_id, revision, id) = (%s, %s, %s)"
# The columns of type `json`. Each travels as a string, since `jsonb` refuses the NUL that a document may hold.
DOCUMENTS = {
    "budget",
    "hidden_failures",
    "sealed",
    "covers",
    "closing",
    "planning",
    "blocker",
    "evaluation",
    "request",
    "step",
}
DOCUMENTS |= {"notes", "outputs", "consumed", "report", "evidence"}
# Nearly every change to a task moves some of these. Writing them all makes for few kinds of statement to prepare.
TALLIES = {"status", "ready", "active", "waiting", "failed", "unfinished", "attempts", "served_at", "batch_size"}
# What each table's changed rows are known by in the parameter, and how they are found. Tasks are found one by one,
# as in `rows.NAMED`. They can't move meanwhile, as only the mission's lock lets one be written.
KEYS = {
    "missions": ("t.id", "id = ANY(%s::text[])"),
    "attempts": ("t.token", "token = ANY(%s::text[])"),
    "tasks": (
        "t.mission_id || ' ' || t.id",
        """ctid = ANY(ARRAY(SELECT (
            SELECT ctid FROM mission.tasks WHERE mission_id = split_part(name, ' ', 1) AND id = split_part(name, ' ', 2)
        ) FROM unnest(%s::text[]) name))""",
    ),
}

# A row's values, with the id of its mission.
Owned = tuple[str, Mapping[str, Any]]


def write(connection: LedgerSession, missions: Sequence[tuple[State, Rows]]) -> None:
    writer, states = _Writer(connection), [state for state, _ in missions]
    created = [s for s in states if any(e.type == Created.type for e in s.entries)]
    writer.add("requests", ((state.mission.id, {"request": state.request}) for state in created))
    writer.add("steps", (each for state in states for each in _steps(state)))
    writer.change("missions", [(s, *each) for s, rows in missions for each in rows.changed({s.mission.id: s.mission})])
    writer.change("tasks", [(s, *each) for s, rows in missions for each in rows.changed(s.task_rows)])
    writer.add("tasks", ((s.mission.id, row.__dict__) for s, rows in missions for row in rows.added(s.task_rows)))
    older = [(s, *each) for s, rows in missions for each in rows.changed(s.attempt_rows)]
    newer = [(s, row) for s, rows in missions for row in rows.added(s.attempt_rows)]
    writer.change("attempts", older)
    if {(s, row.task) for s, row in newer if row.task} & {(s, row.task) for s, row, _ in older}:
        # A task's old attempt has to have ended before its next one can exist.
        writer.flush()
    writer.add("attempts", ((state.mission.id, row.__dict__) for state, row in newer))
    writer.add("notices", (_notice(s) for s, rows in missions if s.mission.news not in (None, rows.news)))
    writer.add("events", ((state.mission.id, entry._asdict()) for state in states for entry in state.entries))
    writer.flush()
    for state in states:
        for step in state.steps(state.changed_steps):
            connection.execute(REPLACE_STEP, [canonical(step), state.mission.id, state.mission.revision, step.id])


def _steps(state: State) -> Iterator[Owned]:
    mission = state.mission
    return ((mission.id, {"revision": mission.revision, "id": s.id, "step": s}) for s in state.steps(state.new_steps))


def _notice(state: State) -> Owned:
    told = state.mission.model_dump(include={"seq", "status", "outcome", "revision"})
    return state.mission.id, told | {"at": state.now, "due": state.now, "tries": 0}


class _Shape(NamedTuple):
    table: str
    columns: tuple[str, ...]
    adds: bool


class _Writer:
    def __init__(self, connection: LedgerSession) -> None:
        self._connection = connection
        self._shapes: list[_Shape] = []
        self._parameters: list[object] = []
        self._rows = 0

    def add(self, table: str, rows: Iterable[Owned]) -> None:
        """They all have the same columns."""
        for some in _in_pieces(rows):
            given = [_flat(values) | {"mission_id": mission_id} for mission_id, values in some]
            self._queue(_Shape(table, ("mission_id", *some[0][1]), True), len(some), _json(given))

    def change(self, table: str, rows: Sequence[tuple[State, Row, set[str]]]) -> None:
        """Only changed columns are named, so each database role needs rights to no others."""
        columns = {name for _, _, names in rows for name in names}
        columns |= TALLIES if table == "missions" and columns & TALLIES else set()
        for some in _in_pieces(rows):
            given = {_key(table, s, row): _flat({name: row.__dict__[name] for name in columns}) for s, row, _ in some}
            self._queue(_Shape(table, tuple(sorted(columns)), False), len(some), _json(given), list(given))

    def flush(self) -> None:
        """What is written by one statement is written in no set order."""
        if self._shapes:
            run = self._connection.again if self._rows < ROWS_AT_ONCE else self._connection.execute
            run(_statement(tuple(self._shapes)), self._parameters)
        self._shapes, self._parameters, self._rows = [], [], 0

    def _queue(self, shape: _Shape, count: int, *parameters: object) -> None:
        self._shapes.append(shape)
        self._parameters += parameters
        self._rows += count
        if self._rows >= ROWS_AT_ONCE:
            self.flush()


def _key(table: str, state: State, row: Any) -> str:
    return f"{state.mission.id} {row.id}" if table == "tasks" else row.token if table == "attempts" else row.id


def _in_pieces(rows: Iterable[Any]) -> Iterator[list[Any]]:
    left = iter(rows)
    while some := list(islice(left, ROWS_AT_ONCE)):
        yield some


def _flat(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _document(v) if name in DOCUMENTS else v for name, v in values.items() if v is not None}


def _document(value: object) -> str:
    return json.dumps(jsonable(value)) if value else str(value)


def _json(rows: object) -> str:
    return json.dumps(
        rows, default=lambda v: canonical(v) if isinstance(v, Demand) else format_timestamp(v), check_circular=False
    )


@lru_cache(1024)
def _statement(shapes: tuple[_Shape, ...]) -> str:
    *first, last = map(_part, shapes)
    return "WITH " * bool(first) + ", ".join(f"w{n} AS ({part})" for n, part in enumerate(first)) + f" {last}"


def _part(shape: _Shape) -> str:
    table, columns = f"mission.{shape.table}", ", ".join(shape.columns)
    values = ", ".join(f"(r.{name} #>> '{{}}')::json" if name in DOCUMENTS else f"r.{name}" for name in shape.columns)
    if shape.adds:
        return (
            f"INSERT INTO {table} ({columns}) SELECT {values} FROM jsonb_populate_recordset(NULL::{table}, %s::jsonb) r"
        )
    # Each row looks its own values up. A join would leave the planner a way to read the whole mission.
    key, chosen = KEYS[shape.table]
    own = f"SELECT {values} FROM jsonb_populate_record(NULL::{table}, %s::jsonb -> ({key})) r"
    return f"UPDATE {table} t SET ({columns}) = ({own}) WHERE {chosen}"
