"""Writing rows to several tables in as few statements as will do."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from mission.domain.records import Demand
from mission.domain.rows import Row
from mission.domain.values import format_timestamp, jsonable
from mission.ledger import hot_path
from mission.ledger.columns import Base, Document, format_demand
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Missions

T = TypeVar("T")
# A function of `hot_path` that builds a statement, with its table and columns.
_Statement = tuple[Callable[[str, Sequence[str], set[str]], str], str, tuple[str, ...]]

ROWS_AT_ONCE = 2000
# A cursor that is kept for the next time holds on to its parameters.
LARGEST_CACHED_BYTES = 2**17
# Nearly every change to a task moves some of these. Writing them all makes for few kinds of statement to prepare.
COUNTERS = {"status", "ready", "active", "waiting", "failed", "unfinished", "attempts", "served_at", "batch_size"}
COUNTERS |= {"judged_at"}
AS_TEXT: dict[type, Callable[[Any], str]] = {datetime: format_timestamp, Demand: format_demand}
DOCUMENTS = {
    table.name: {column.name for column in table.c if isinstance(column.type, Document)}
    for table in Base.metadata.tables.values()
}


class BulkWriter:
    """Collects inserts and updates until `flush`, or until it has `ROWS_AT_ONCE` rows."""

    def __init__(self, session: LedgerSession) -> None:
        self._session = session
        self._statements: list[_Statement] = []
        self._parameters: list[object] = []
        self._row_count = 0

    def insert(self, table: type[Base], rows: Iterable[tuple[str, Mapping[str, Any]]]) -> None:
        """Add rows, each given as its mission's id and its values. All have the same columns."""
        name = table.__table__.name
        for some in _batched(rows):
            given = [_encode(name, values) | {"mission_id": mission_id} for mission_id, values in some]
            self._add((hot_path.insert_rows, name, ("mission_id", *some[0][1])), len(some), _json(given))

    def update(self, table: type[Base], changes: Sequence[tuple[str, Row, set[str]]]) -> None:
        """Write rows, each given with its key and its changed columns. A database role needs rights to no others."""
        name, columns = table.__table__.name, {column for *_, changed in changes for column in changed}
        if table is Missions and columns & COUNTERS:
            columns |= COUNTERS
        for some in _batched(changes):
            given = {key: _encode(name, {each: row.__dict__[each] for each in columns}) for key, row, _ in some}
            self._add((hot_path.update_rows, name, tuple(sorted(columns))), len(some), _json(given), [*given])

    def flush(self) -> None:
        """Write what has been collected, in no set order."""
        if self._statements:
            sql = _combine(tuple(self._statements))
            size = sum(len(each) for each in self._parameters if isinstance(each, str))
            self._session.exec_tuned(sql, self._parameters, cache_cursor=size < LARGEST_CACHED_BYTES)
        self._statements, self._parameters, self._row_count = [], [], 0

    def _add(self, statement: _Statement, row_count: int, *parameters: object) -> None:
        self._statements.append(statement)
        self._parameters += parameters
        self._row_count += row_count
        if self._row_count >= ROWS_AT_ONCE:
            self.flush()


@lru_cache(1024)
def _combine(statements: tuple[_Statement, ...]) -> str:
    return hot_path.combine([build(table, columns, DOCUMENTS[table]) for build, table, columns in statements])


def _batched(rows: Iterable[T]) -> Iterator[list[T]]:
    left = iter(rows)
    while some := list(islice(left, ROWS_AT_ONCE)):
        yield some


def _encode(table: str, values: Mapping[str, Any]) -> dict[str, Any]:
    documents = DOCUMENTS[table]
    return {name: _document(v) if name in documents else v for name, v in values.items() if v is not None}


def _document(value: object) -> str:
    # Most are an empty list or dict, which Python spells as JSON does.
    return json.dumps(jsonable(value)) if value else str(value)


def _json(rows: object) -> str:
    return json.dumps(rows, default=lambda value: AS_TEXT[type(value)](value), check_circular=False)
