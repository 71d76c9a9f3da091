"""One mission's rows in one transaction. Each is read when a rule asks, and remembered as it was."""

import json
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from mission.domain.plans import Request, Step
from mission.domain.records import demand_of
from mission.domain.rows import AttemptRow, MissionRow, Row, TaskRow
from mission.domain.values import share_empty_values
from mission.ledger.connection import LedgerSession, value

R = TypeVar("R", bound=Row)

CACHED_REQUESTS = 1024
LONGEST_CACHED_TEXT = 4000

# A row comes as one JSON text, which is much quicker to take in than its columns are.
TASKS = "SELECT to_json(t)::text FROM mission.tasks t WHERE mission_id = {mission}"
STEPS = "SELECT step::text FROM mission.steps WHERE mission_id = {mission} AND revision = {revision}"
ATTEMPTS = "SELECT to_json(a)::text FROM mission.attempts a WHERE mission_id = {mission}"
# One lookup for each name. Given `id = ANY(...)`, the planner reads the whole mission and filters it.
NAMED = "SELECT ({} AND id = name) FROM unnest(%(names)s::text[]) name"
BY_TOKEN = """
    SELECT to_json(a)::text FROM (SELECT * FROM mission.attempts WHERE token = ANY(%(names)s::text[]) OFFSET 0) a
    WHERE mission_id = {mission}
"""
REQUEST = "SELECT request::text FROM mission.requests WHERE mission_id = %s"


class Rows:
    def __init__(self, connection: LedgerSession, mission: str) -> None:
        self._connection = connection
        self._read: dict[type[Row], dict[str, tuple[Any, ...]]] = {MissionRow: {}, TaskRow: {}, AttemptRow: {}}
        self.mission = self.remember(MissionRow, "id", mission)
        self.news = self.mission.news

    def request(self) -> Request:
        known = self._connection.requests
        if self.mission.id not in known:
            if len(known) >= CACHED_REQUESTS:
                known.clear()
            known[self.mission.id] = parsed(Request, value(self._connection, REQUEST, [self.mission.id]))
        return known[self.mission.id]

    def steps(self, names: Collection[str] | None) -> list[Step]:
        return [parsed(Step, text) for text in self._texts(STEPS if names is None else NAMED.format(STEPS), names)]

    def tasks(self, names: Collection[str] | None) -> list[TaskRow]:
        texts = self._texts(TASKS if names is None else NAMED.format(TASKS), names)
        return [self.remember(TaskRow, "id", text) for text in texts]

    def attempts(self, tokens: Collection[str] | None) -> list[AttemptRow]:
        texts = self._texts(ATTEMPTS if tokens is None else BY_TOKEN, tokens)
        return [self.remember(AttemptRow, "token", text) for text in texts]

    def live_attempts(self) -> list[AttemptRow]:
        return [self.remember(AttemptRow, "token", text) for text in self._texts(f"{ATTEMPTS} AND ended_at IS NULL")]

    def _texts(self, query: str, names: Collection[str] | None = None) -> Iterator[str]:
        """A few at a time, so that a large plan is not in memory twice."""
        given = {"mission": self.mission.id, "revision": self.mission.revision, "names": list(names or ())}
        cursor = self._connection.again(query.format(mission="%(mission)s", revision="%(revision)s"), given)
        while some := cursor.fetchmany(1000):
            yield from (text for (text,) in some if text)

    def remember(self, kind: type[R], key: str, text: str) -> R:
        values = json.loads(text)
        if kind is TaskRow:
            values["demand"] = demand_of(values["demand"])
        row = share_empty_values(kind.model_validate(values))
        self._read[kind].setdefault(row.__dict__[key], tuple(row.__dict__.values()))
        return row

    def added(self, rows: Mapping[str, R]) -> list[R]:
        return [row for key, row in rows.items() if key not in self._read[type(row)]]

    def changed(self, rows: Mapping[str, R]) -> Iterator[tuple[R, set[str]]]:
        """Each with the columns in which it differs."""
        for key, row in rows.items():
            before = self._read[type(row)].get(key)
            if before is not None and before != tuple(row.__dict__.values()):
                yield row, {name for (name, now), then in zip(row.__dict__.items(), before, strict=True) if now != then}


V = TypeVar("V", Step, Request)


def parsed(kind: type[V], text: str) -> V:
    """A verifier reads the same step to claim a task, to take its report and to judge it."""
    found: V = (_cached if len(text) < LONGEST_CACHED_TEXT else _cached.__wrapped__)(kind, text)
    return found


@lru_cache(4096)
def _cached(kind: Any, text: str) -> Any:
    return kind.model_validate(json.loads(text))
