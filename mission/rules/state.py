"""One mission at one instant, as the rules see it."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Protocol

from mission.domain.events import StoredEvent
from mission.domain.records import Request, Step
from mission.domain.rows import LIVE, AttemptRow, MissionRow, TaskRow


class RowLoader(Protocol):
    """Where rows come from when a rule first asks for them. `None` asks for all."""

    def request(self) -> Request: ...
    def steps(self, names: Collection[str] | None) -> Iterable[Step]: ...
    def tasks(self, names: Collection[str] | None) -> Iterable[TaskRow]: ...
    def attempts(self, tokens: Collection[str]) -> Iterable[AttemptRow]: ...
    def live_attempts(self) -> Iterable[AttemptRow]: ...


class State:
    """With a source, it holds only the rows that were asked for. Without, it holds the whole mission."""

    def __init__(self, mission: MissionRow, now: datetime, source: RowLoader | None = None) -> None:
        self.mission = mission
        self.now = now
        self.source = source
        self.task_rows: dict[str, TaskRow] = {}
        self.attempt_rows: dict[str, AttemptRow] = {}
        self.step_rows: dict[str, Step] = {}
        self.stored_request: Request | None = None
        self.entries: list[StoredEvent] = []
        # Tasks that have become ready and may carry over from an earlier revision.
        self.woken: list[str] = []
        self._has_all_tasks = False

    @property
    def open(self) -> bool:
        return self.mission.status in ("running", "blocked")

    @property
    def overdue(self) -> bool:
        return self.mission.deadline is not None and self.now >= self.mission.deadline

    @property
    def request(self) -> Request:
        if self.stored_request is None:
            assert self.source
            self.stored_request = self.source.request()
        return self.stored_request

    def steps(self, names: Collection[str]) -> list[Step]:
        if self.source and (absent := [name for name in names if name not in self.step_rows]):
            self.step_rows.update((step.id, step) for step in self.source.steps(absent))
        return [self.step_rows[name] for name in names]

    def step(self, name: str) -> Step:
        return self.step_rows.get(name) or self.steps([name])[0]

    def tasks(self, names: Collection[str]) -> list[TaskRow]:
        """Those of the named tasks that are in the current plan."""
        if self.source and not self._has_all_tasks and (absent := [n for n in names if n not in self.task_rows]):
            self.task_rows.update((task.id, task) for task in self.source.tasks(absent))
        found = (self.task_rows.get(name) for name in names)
        return [task for task in found if task and task.revision == self.mission.revision]

    def task(self, name: str) -> TaskRow:
        task = self.task_rows.get(name)
        return task if task and task.revision == self.mission.revision else self.tasks([name])[0]

    def all_tasks(self) -> list[TaskRow]:
        """The current plan's tasks, in its order."""
        if self.source and not self._has_all_tasks:
            self.task_rows = {task.id: task for task in self.source.tasks(None)} | self.task_rows
            self._has_all_tasks = True
        return sorted(self.tasks(self.task_rows), key=lambda task: task.position)

    def attempts(self, tokens: Collection[str]) -> list[AttemptRow]:
        """Those of the tokens' attempts that exist."""
        if self.source and (absent := [token for token in tokens if token not in self.attempt_rows]):
            self.attempt_rows.update((each.token, each) for each in self.source.attempts(absent))
        return [self.attempt_rows[token] for token in tokens if token in self.attempt_rows]

    def attempt(self, token: str) -> AttemptRow:
        return self.attempt_rows.get(token) or self.attempts([token])[0]

    def live_attempts(self) -> list[AttemptRow]:
        if self.source:
            self.attempt_rows = {row.token: row for row in self.source.live_attempts()} | self.attempt_rows
        return [attempt for attempt in self.attempt_rows.values() if attempt.status in LIVE]
