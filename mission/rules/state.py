"""One mission at one instant, as the rules see it."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Protocol

from mission.domain.events import DECIDING, GroupExpanded, StoredEvent
from mission.domain.groups import MOST_LISTED, MemberResult
from mission.domain.plans import PlannedTask, Request, Step
from mission.domain.records import Blob, Files
from mission.domain.rows import LIVE, AttemptRow, MissionRow, TaskRow
from mission.errors import Refused, Unreadable
from mission.rules.rule_set import RuleSet


class RowLoader(Protocol):
    """Loads rows when a rule first asks for them. `None` asks for all."""

    def request(self) -> Request: ...
    def steps(self, names: Collection[str] | None) -> Iterable[Step]: ...
    def tasks(self, names: Collection[str] | None) -> Iterable[TaskRow]: ...
    def tasks_but_done_of(self, groups: Collection[str]) -> Iterable[TaskRow]: ...
    def members(self, group: str) -> Iterable[TaskRow]: ...
    def member_results(self, group: str) -> Iterable[MemberResult]: ...
    def attempts(self, tokens: Collection[str]) -> Iterable[AttemptRow]: ...
    def live_attempts(self) -> Iterable[AttemptRow]: ...
    def file_sets(self, names: Collection[str]) -> Mapping[str, Files]: ...

    def decision_entries(self) -> Iterable[StoredEvent]:
        """Return the events in `DECIDING`, oldest first. A plan may come without its tasks."""

    def read_artifact(self, blob: Blob) -> bytes:
        """Return stored bytes. Only a command may ask, as the audit applies events without them."""

    def expect_long_work(self) -> None:
        """Keep the transaction from being taken for a stalled one."""


class State:
    """A mission's rows. With a loader it holds only those that were asked for, and without one it holds them all."""

    def __init__(
        self, mission: MissionRow, now: datetime, rule_sets: Mapping[int, RuleSet], loader: RowLoader | None = None
    ) -> None:
        self.mission = mission
        self.now = now
        self.rule_sets = rule_sets
        self.loader = self._artifacts = loader
        self.task_rows: dict[str, TaskRow] = {}
        self.attempt_rows: dict[str, AttemptRow] = {}
        self.step_rows: dict[str, Step] = {}
        self.file_sets: dict[str, Files] = {}
        self.stored_request: Request | None = None
        # What this transaction has recorded, and the steps and sets of files that it has made.
        self.entries: list[StoredEvent] = []
        self.new_steps: list[str] = []
        self.new_file_sets: list[str] = []
        # Tasks that have become ready and may carry over from an earlier revision.
        self.reusable: list[str] = []
        # Groups that may be able to get their members, or whose members have all ended.
        self.due_groups: list[str] = []
        # The parts that the last such event gives, which take long to admit.
        self.expansion: tuple[GroupExpanded, list[Step]] | None = None
        # Whether it has recorded a verifier's or the operator's event. No other database role may add a step.
        self.may_extend = False
        # Selections of files that many checks of one verdict share.
        self.shared_files: dict[object, Files] = {}
        self._has_all_tasks = False
        self._loaded_groups: set[str] = set()

    @property
    def is_open(self) -> bool:
        return self.mission.status in ("running", "blocked")

    @property
    def overdue(self) -> bool:
        return self.mission.deadline is not None and self.now >= self.mission.deadline

    @property
    def rules(self) -> RuleSet:
        """The version of the rules that the mission was created under."""
        if (rules := self.rule_sets.get(self.mission.rules_version)) is None:
            raise Refused(f"mission {self.mission.id} has the rules of a newer release; upgrade Mission here")
        return rules

    @property
    def request(self) -> Request:
        if self.stored_request is None:
            assert self.loader
            self.stored_request = self.loader.request()
        return self.stored_request

    def steps(self, names: Collection[str]) -> list[Step]:
        if self.loader and (absent := _absent(names, self.step_rows)):
            self.step_rows.update((step.id, step) for step in self.loader.steps(absent))
        return [self.step_rows[name] for name in names]

    def step(self, name: str) -> Step:
        return self.step_rows.get(name) or self.steps([name])[0]

    def tasks(self, names: Collection[str]) -> list[TaskRow]:
        """Return those of the named tasks that are in the current plan."""
        if self.loader and not self._has_all_tasks and (absent := _absent(names, self.task_rows)):
            self.task_rows.update((task.id, task) for task in self.loader.tasks(absent))
        found = (self.task_rows.get(name) for name in names)
        return [task for task in found if task and task.revision == self.mission.revision]

    def task(self, name: str) -> TaskRow:
        task = self.task_rows.get(name)
        return task if task and task.revision == self.mission.revision else self.tasks([name])[0]

    def all_tasks(self) -> list[TaskRow]:
        """Return the current plan's tasks, in its order."""
        if self.loader and not self._has_all_tasks:
            self.task_rows = {task.id: task for task in self.loader.tasks(None)} | self.task_rows
            self._has_all_tasks = True
        return sorted(self.tasks(self.task_rows), key=lambda task: task.position)

    def all_with_earlier_members(self) -> list[TaskRow]:
        """As `all_tasks`, with the members that its groups had in earlier revisions, and may be yet to get again."""
        current, mission = self.all_tasks(), self.mission
        earlier = (task for task in self.task_rows.values() if task.revision != mission.revision)
        return [*current, *(task for task in earlier if task.member_of in mission.groups)]

    def all_but_done_members(self, groups: Collection[str] | None = None) -> list[TaskRow]:
        """As `all_tasks`, without the members that are done, of these groups or else of all."""
        if not (groups := self.mission.groups if groups is None else groups):
            return self.all_tasks()
        if self.loader and not self._has_all_tasks:
            self.task_rows = {task.id: task for task in self.loader.tasks_but_done_of(groups)} | self.task_rows
        left = (task for task in self.tasks(self.task_rows) if task.status != "done" or task.member_of not in groups)
        return sorted(left, key=lambda task: task.position)

    def listed_tasks(self) -> list[TaskRow]:
        """Return the tasks that a view shows. A very large group's members that are done are only counted."""
        return self.all_but_done_members([n for n, each in self.mission.groups.items() if each.added > MOST_LISTED])

    def member_results(self, group: str) -> Iterator[MemberResult]:
        """Yield how each of a group's members stands, in order, without holding all their rows."""
        rows = (task for task in self.tasks(self.task_rows) if task.member_of == group)
        held = sorted(MemberResult(*attrgetter(*MemberResult._fields)(task)) for task in rows)
        stored = self.loader.member_results(group) if self.loader else ()
        return heapq.merge(held, (each for each in stored if each.id not in self.task_rows))

    def members(self, group: str, any_revision: bool = False) -> list[TaskRow]:
        """Return a group's members, in order."""
        if self.loader and not self._has_all_tasks and group not in self._loaded_groups:
            self.task_rows = {task.id: task for task in self.loader.members(group)} | self.task_rows
            self._loaded_groups.add(group)
        own = (task for task in self.task_rows.values() if task.member_of == group)
        current = (task for task in own if any_revision or task.revision == self.mission.revision)
        return sorted(current, key=lambda task: task.position)

    def read_artifact(self, blob: Blob) -> bytes:
        assert self._artifacts
        return self._artifacts.read_artifact(blob)

    def decision_entries(self) -> list[StoredEvent]:
        stored = self.loader.decision_entries() if self.loader else ()
        return [*stored, *(entry for entry in self.entries if entry.type in DECIDING)]

    def plan(self) -> dict[str, PlannedTask]:
        """Return the current plan, without groups' members or the steps that Mission added."""
        steps = self.steps([task.id for task in self.all_but_done_members() if not task.member_of])
        return {s.id: PlannedTask(task=s.task, files=s.files, blind=s.blind) for s in steps if not s.inserted}

    def attempts(self, tokens: Collection[str]) -> list[AttemptRow]:
        """Return those of the tokens' attempts that exist."""
        if self.loader and (absent := _absent(tokens, self.attempt_rows)):
            self.attempt_rows.update((each.token, each) for each in self.loader.attempts(absent))
        return [self.attempt_rows[token] for token in tokens if token in self.attempt_rows]

    def attempt(self, token: str) -> AttemptRow:
        return self.attempt_rows.get(token) or self.attempts([token])[0]

    def live_attempts(self) -> list[AttemptRow]:
        if self.loader:
            self.attempt_rows = {row.token: row for row in self.loader.live_attempts()} | self.attempt_rows
        return [attempt for attempt in self.attempt_rows.values() if attempt.status in LIVE]

    def consumed(self, attempt: AttemptRow) -> Files:
        """Return all that an attempt was given, beside the mission's inputs."""
        if missing := self._load_file_sets(attempt.consumed_sets):
            raise Unreadable("a set of files", ValueError(f"{missing[0]} is missing"))
        return attempt.consumed or dict(each for name in attempt.consumed_sets for each in self.file_sets[name].items())

    def add_file_sets(self, sets: Mapping[str, Files]) -> list[str]:
        """Store those that the mission lacks, and return the names of all."""
        self.new_file_sets += (new := self._load_file_sets(sets))
        self.file_sets.update((name, sets[name]) for name in new)
        return list(sets)

    def _load_file_sets(self, names: Collection[str]) -> list[str]:
        """Load these, and list those that are not stored."""
        if self.loader and (absent := _absent(names, self.file_sets)):
            self.file_sets.update(self.loader.file_sets(absent))
        return _absent(names, self.file_sets)


def _absent(keys: Iterable[str], loaded: Mapping[str, object]) -> list[str]:
    """List each key once. One task may be named for each of its thousand deliverables, and its row is then large."""
    return [key for key in dict.fromkeys(keys) if key not in loaded]
