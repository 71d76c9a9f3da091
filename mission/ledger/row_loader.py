"""One mission's rows in one transaction: read when a rule first asks, and compared at the end with what was read."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import Executable, FromClause, Select
from sqlmodel import ARRAY, Text, all_, any_, bindparam, case, cast, col, func, literal_column, or_, select

from mission.domain import file_sets
from mission.domain.events import PlanCommitted, StoredEvent
from mission.domain.groups import MemberResult
from mission.domain.plans import Request, Step
from mission.domain.records import Blob, Files
from mission.domain.rows import AttemptRow, MissionRow, Row, TaskRow
from mission.domain.values import share_empty_values
from mission.errors import Unreadable
from mission.ledger import artifact_store, hot_path
from mission.ledger.columns import parse_demand
from mission.ledger.sized_cache import SizedCache
from mission.ledger.sql_session import LedgerSession, select_many
from mission.ledger.tables import IS_DECIDING, Attempts, Events, FileSets, Requests, Steps, Tasks

R = TypeVar("R", bound=Row)

KEYS: dict[type[Row], str] = {MissionRow: "id", TaskRow: "id", AttemptRow: "token"}
# For each connection. A request's size in memory is estimated from the length of its JSON.
CACHED_REQUEST_BYTES = 8 * 2**20
EMPTY_REQUEST_BYTES, BYTES_PER_CHARACTER = 16_000, 7
LONGEST_CACHED_STEP = 4000
# Rows are fetched a few at a time, so that a large plan is not in memory twice.
ROWS_AT_ONCE = 1000
LONG_WORK = "10min"


def _of_mission(rows: FromClause) -> Select[*tuple[Any, ...]]:
    return select_many(rows).where(rows.c.mission_id == bindparam("mission_id"))


_length = func.length(cast(Requests.request, Text))
REQUEST = select(col(Requests.request), _length).where(Requests.mission_id == bindparam("mission_id"))
STEPS = select(col(Steps.step)).filter_by(mission_id=bindparam("mission_id"), revision=bindparam("revision"))
TASKS, ATTEMPTS = _of_mission(Tasks.__table__), _of_mission(Attempts.__table__)
MEMBERS = TASKS.filter_by(member_of=bindparam("group"))
_task = Tasks.__table__.c
_of_other_group = _task.member_of != all_(bindparam("groups", type_=ARRAY(Text)))
BUT_DONE_MEMBERS = TASKS.where(or_(_task.status != "done", _task.member_of.is_(None), _of_other_group))
MEMBER_RESULTS = (
    MEMBERS.filter_by(revision=bindparam("revision"))
    .with_only_columns(*(_task[name] for name in MemberResult._fields))
    .order_by(_task.position)
    .execution_options(yield_per=ROWS_AT_ONCE)
)
LIVE_ATTEMPTS = ATTEMPTS.filter_by(ended_at=None)
_named = select_many(Attempts.__table__).filter_by(token=any_(bindparam("tokens", type_=ARRAY(Text))))
# `OFFSET 0` keeps the planner to the tokens' index, where it might read all the mission's attempts.
NAMED_ATTEMPTS = _of_mission(_named.offset(literal_column("0")).subquery())
FILE_SETS = _of_mission(FileSets.__table__)
NAMED_FILE_SETS = FILE_SETS.filter_by(name=any_(bindparam("names", type_=ARRAY(Text))))
_event = Events.__table__.c
# A plan's tasks can take megabytes. Keys are stored in order, so they come last.
_without_tasks = func.split_part(_event.body, ',"tasks":[', 1, type_=Text) + ',"tasks":[]}'
_has_tasks = (_event.type == PlanCommitted.type) & (func.strpos(_event.body, ',"tasks":[') > 0)
_body = case((_has_tasks, _without_tasks), else_=_event.body).label("body")
_entries = select_many(*(_body if name == "body" else _event[name] for name in StoredEvent._fields))
DECISIONS = _entries.where(_event.mission_id == bindparam("mission_id"), IS_DECIDING).order_by(_event.seq)


class SqlRowLoader:
    """The `RowLoader` of a `State`. It also finds what the rules have changed, by comparing rows with copies.

    The ORM could track changes, but setting a field of its objects takes 15 times as long, and a task sets some fifty.
    """

    def __init__(self, session: LedgerSession, mission_json: str) -> None:
        self._session = session
        self._as_read: dict[type[Row], dict[str, tuple[Any, ...]]] = {kind: {} for kind in KEYS}
        self.mission = self.load(MissionRow, mission_json)
        self.notice_key_as_read = self.mission.notice_key

    def request(self) -> Request:
        # A request never changes once it is committed.
        cached = self._session.cache("requests", lambda: SizedCache[Request](CACHED_REQUEST_BYTES))
        if (request := cached.get(self.mission.id)) is None:
            request, length = self._session.exec(REQUEST, params={"mission_id": self.mission.id}).one()
            cached.add(self.mission.id, request, EMPTY_REQUEST_BYTES + BYTES_PER_CHARACTER * length)
        return request

    def steps(self, names: Collection[str] | None) -> list[Step]:
        if names is None:
            return [row["step"] for row in self._select(STEPS, revision=self.mission.revision)]
        return list(map(parse_step, self._by_name(hot_path.READ_STEPS, names)))

    def tasks(self, names: Collection[str] | None) -> list[TaskRow]:
        if names is None:
            return [self._track(TaskRow, row) for row in self._select(TASKS)]
        return [self.load(TaskRow, text) for text in self._by_name(hot_path.READ_TASKS, names)]

    def members(self, group: str) -> list[TaskRow]:
        return [self._track(TaskRow, row) for row in self._select(MEMBERS, group=group)]

    def decision_entries(self) -> list[StoredEvent]:
        return [StoredEvent(**row) for row in self._select(DECISIONS)]

    def tasks_but_done_of(self, groups: Collection[str]) -> list[TaskRow]:
        return [self._track(TaskRow, row) for row in self._select(BUT_DONE_MEMBERS, groups=list(groups))]

    def member_results(self, group: str) -> Iterator[MemberResult]:
        parameters = {"mission_id": self.mission.id, "revision": self.mission.revision, "group": group}
        with self._session.connection().execute(MEMBER_RESULTS, parameters) as result:
            yield from map(MemberResult._make, result)

    def read_artifact(self, blob: Blob) -> bytes:
        return artifact_store.read_whole(self._session, blob)

    def expect_long_work(self) -> None:
        self._session.set_stall_limit(LONG_WORK)

    def attempts(self, tokens: Collection[str] | None) -> list[AttemptRow]:
        found = self._select(ATTEMPTS) if tokens is None else self._select(NAMED_ATTEMPTS, tokens=list(tokens))
        return [self._track(AttemptRow, row) for row in found]

    def live_attempts(self) -> list[AttemptRow]:
        return [self._track(AttemptRow, row) for row in self._select(LIVE_ATTEMPTS)]

    def file_sets(self, names: Collection[str] | None) -> dict[str, Files]:
        rows = self._select(FILE_SETS) if names is None else self._select(NAMED_FILE_SETS, names=list(names))
        found = {row["name"]: row["files"] for row in rows}
        if damaged := [name for name, files in found.items() if file_sets.name_of(files) != name]:
            raise Unreadable("a set of files", ValueError(f"{damaged[0]} does not match its hash"))
        return found

    def _select(self, query: Executable, **parameters: object) -> Iterator[dict[str, Any]]:
        result = self._session.connection().execute(query, parameters | {"mission_id": self.mission.id})
        names = list(result.keys())
        return (dict(zip(names, row, strict=True)) for some in result.partitions(ROWS_AT_ONCE) for row in some)

    def _by_name(self, statement: str, names: Collection[str]) -> Iterator[str]:
        cursor = self._session.exec_tuned(statement, [self.mission.id, self.mission.revision, list(names)])
        while some := cursor.fetchmany(ROWS_AT_ONCE):
            yield from (text for (text,) in some if text)

    def load(self, kind: type[R], row_json: str) -> R:
        """Make a row from the JSON that a statement of the hot path gives."""
        values = json.loads(row_json)
        if kind is TaskRow:
            values["demand"] = parse_demand(values["demand"])
        return self._track(kind, values)

    def _track(self, kind: type[R], values: Mapping[str, Any]) -> R:
        try:
            row = share_empty_values(kind.model_validate(values))
        except ValueError as error:
            raise Unreadable("a row", error) from None
        self._as_read[kind].setdefault(values[KEYS[kind]], tuple(row.__dict__.values()))
        return row

    def added(self, rows: Mapping[str, R]) -> list[R]:
        return [row for key, row in rows.items() if key not in self._as_read[type(row)]]

    def changed(self, rows: Mapping[str, R]) -> Iterator[tuple[R, set[str]]]:
        """Yield each row that differs from what was read, with the columns in which it does."""
        for key, row in rows.items():
            before = self._as_read[type(row)].get(key)
            if before is not None and before != tuple(row.__dict__.values()):
                yield row, {name for (name, now), then in zip(row.__dict__.items(), before, strict=True) if now != then}


def parse_step(text: str) -> Step:
    """Parse a step through a cache, as a verifier reads the same one to claim, to lease and to judge a task."""
    return (_cached_step if len(text) < LONGEST_CACHED_STEP else _cached_step.__wrapped__)(text)


@lru_cache(1024)
def _cached_step(text: str) -> Step:
    try:
        return Step.model_validate(json.loads(text))
    except ValueError as error:
        raise Unreadable("a step", error) from None
