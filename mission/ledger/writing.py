"""Writing a transaction's rows in as few statements as will do. Each table's rows travel as one JSON parameter."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from mission.ledger.connection import Connection
from mission.model.values import jsonable, stamp

ROWS_AT_ONCE = 2000
# The columns of type `json`. Each travels as a string, since `jsonb` refuses the NUL that a document may hold.
DOCUMENTS = {"budget", "hidden_failures", "sealed", "covers", "planning", "blocker", "evaluation", "request", "step"}
DOCUMENTS |= {"notes", "outputs", "consumed", "report", "evidence"}
KEYS = {"missions": "id", "tasks": "id", "attempts": "token"}
# Found one by one, as in `store.NAMED`. They can't move meanwhile, as only the mission's lock lets one be written.
NAMED_TASKS = """ctid = ANY(ARRAY(
    SELECT (SELECT ctid FROM mission.tasks WHERE mission_id = %s AND id = name) FROM unnest(%s::text[]) name))"""

Values = Mapping[str, Any]


class Shape(NamedTuple):
    table: str
    columns: tuple[str, ...]
    adds: bool


class Writer:
    def __init__(self, connection: Connection, mission_id: str) -> None:
        self._connection, self._mission_id = connection, mission_id
        self._shapes: list[Shape] = []
        self._parameters: list[object] = []
        self._rows = 0

    def add(self, table: str, rows: Iterable[Values]) -> None:
        """They all have the same columns."""
        for some in _in_pieces(rows):
            self._queue(Shape(table, tuple(some[0]), True), len(some), self._mission_id, _json(list(map(_flat, some))))

    def change(self, table: str, rows: Iterable[tuple[str, Values]]) -> None:
        """Each is a key, and the same columns as the others."""
        for some in _in_pieces(rows):
            given = {key: _flat(values) for key, values in some}
            owner = [self._mission_id] if table == "tasks" else []
            self._queue(Shape(table, tuple(some[0][1]), False), len(some), _json(given), *owner, list(given))

    def flush(self) -> None:
        """What is written by one statement is written in no set order."""
        if self._shapes:
            run = self._connection.again if self._rows < ROWS_AT_ONCE else self._connection.execute
            run(_statement(tuple(self._shapes)), self._parameters)
        self._shapes, self._parameters, self._rows = [], [], 0

    def _queue(self, shape: Shape, count: int, *parameters: object) -> None:
        self._shapes.append(shape)
        self._parameters += parameters
        self._rows += count
        if self._rows >= ROWS_AT_ONCE:
            self.flush()


def _in_pieces(rows: Iterable[Any]) -> Iterator[list[Any]]:
    left = iter(rows)
    while some := list(islice(left, ROWS_AT_ONCE)):
        yield some


def _flat(values: Values) -> dict[str, Any]:
    return {name: _document(v) if name in DOCUMENTS else v for name, v in values.items() if v is not None}


def _document(value: object) -> str:
    return json.dumps(jsonable(value)) if value else str(value)


def _json(rows: object) -> str:
    return json.dumps(rows, default=stamp, check_circular=False)


@lru_cache(1024)
def _statement(shapes: tuple[Shape, ...]) -> str:
    *first, last = map(_part, shapes)
    return "WITH " * bool(first) + ", ".join(f"w{n} AS ({part})" for n, part in enumerate(first)) + f" {last}"


def _part(shape: Shape) -> str:
    table, columns = f"mission.{shape.table}", ", ".join(shape.columns)
    values = ", ".join(f"(r.{name} #>> '{{}}')::json" if name in DOCUMENTS else f"r.{name}" for name in shape.columns)
    if shape.adds:
        rows = f"jsonb_populate_recordset(NULL::{table}, %s::jsonb) r"
        return f"INSERT INTO {table} (mission_id, {columns}) SELECT %s, {values} FROM {rows}"
    # Each row looks its own values up. A join would leave the planner a way to read the whole mission.
    key = KEYS[shape.table]
    own = f"SELECT {values} FROM jsonb_populate_record(NULL::{table}, %s::jsonb -> t.{key}) r"
    chosen = NAMED_TASKS if shape.table == "tasks" else f"{key} = ANY(%s::text[])"
    return f"UPDATE {table} t SET ({columns}) = ({own}) WHERE {chosen}"
