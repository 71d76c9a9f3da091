"""Facts that never change once they are stored. Events carry them and rows hold them."""

from typing import Annotated, Literal

from pydantic import Field

from mission.model.file import Specification, Task
from mission.model.values import Frozen, Level

Outcome = Literal["verified", "objective_failed", "task_failed", "budget_exhausted", "timed_out", "cancelled"]
Missing = Literal["capability", "information", "approval", "adapter", "authority"]
Result = Literal["passed", "failed", "error"]
Author = Literal["person", "model", "mcp"]


class Blob(Frozen):
    """A file's bytes, by their hash."""

    sha256: str
    size: int
    executable: bool = False


Files = dict[str, Blob]
# Each path that a change touches, with its lines added and removed. A binary file or a link has None.
Changed = dict[str, int | None]


class Base(Frozen):
    """A repository's `ref` as it stood at intake."""

    commit: str
    # A git pack of that one commit, with none of its history.
    pack: Blob
    location: str
    # The local branch that `ref` named, as `refs/heads/...`.
    branch: str | None = None
    # Committed files that are in no tree: the fixtures and the mission file.
    private: list[str] = []
    # The repository's own git folder, where it lies outside `location`.
    git_folder: str | None = None
    author: tuple[str, str]


class Request(Frozen):
    """A specification with the bytes that it names."""

    specification: Specification
    inputs: Files = {}
    fixtures: Files = {}
    author: Author = "person"
    # The folder that the file came from, which a sandbox on the same host has to hide.
    origin: str | None = None
    base: Base | None = None

    @property
    def given(self) -> list[Blob]:
        return [*self.inputs.values(), *self.fixtures.values(), *([self.base.pack] if self.base else [])]


class Planned(Frozen):
    """A task with the bytes of its `files`."""

    task: Task
    files: Files = {}


class Step(Frozen):
    """A planned task in its place in the graph."""

    id: str
    task: Task
    files: Files = {}
    deliverables: list[str] = []
    # The deliverables that its deliverables' checks read, each with the task that makes it.
    reads: dict[str, str] = {}
    dependents: list[str] = []

    # The rest is for a mission that changes a repository.
    inserted: bool = False
    # Tasks that come first, though it takes nothing from them.
    follows: list[str] = []
    # The output that holds its edits, and the tasks upstream whose edits it starts from.
    patch: str | None = None
    editors: list[str] = []
    # Whether its tree holds every edit of the mission.
    complete: bool = False
    # The tasks that its failure goes back to.
    repairers: list[str] = []

    @property
    def after(self) -> list[str]:
        before = dict.fromkeys([*self.task.needs, *self.reads.values(), *self.follows])
        return [name for name in before if name != self.id]

    @property
    def outputs(self) -> list[str]:
        return [*self.task.outputs, self.patch] if self.patch else self.task.outputs


class Demand(Frozen):
    """All that routing may know of a task."""

    adapter: str
    requires: tuple[str, ...] = ()
    authority: Level
    ceiling: Level
    # A repository that the worker has to reach.
    repository: str | None = None


class Blocker(Frozen):
    missing: Missing
    name: str
    detail: str = ""
    # For an approval: the hash of exactly what is being approved.
    digest: str | None = None
    # For authority: whose ceiling is too low.
    limit: Literal["mission", "policy", "pool"] | None = None

    @property
    def on_fleet(self) -> bool:
        return self.missing in ("capability", "adapter", "authority")


class Usage(Frozen):
    """Which agent did an attempt, and what it says that it used."""

    agent: str
    version: str | None = None
    model: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**12)] | None = None
    usd: Annotated[float, Field(ge=0, le=10**9)] | None = None

    def __str__(self) -> str:
        tokens = None if self.tokens is None else f"{self.tokens:,} tokens"
        usd = None if self.usd is None else f"${self.usd:.4f}"
        return ", ".join(filter(None, [f"{self.agent} {self.version or ''}".strip(), self.model, tokens, usd]))


class Report(Frozen):
    """A worker's account of an attempt. It can fail a task and never pass one."""

    outputs: Files = {}
    exit_code: int | None = None
    seconds: float = 0
    error: str | None = None
    question: str | None = None
    # The end of what the work printed or returned. The whole is in `log`.
    statement: str = ""
    log: Blob | None = None
    usage: Usage | None = None


class Evidence(Frozen):
    kind: Literal["check", "observation", "confirmation", "statement", "receipt"]
    label: str
    result: Result | None = None
    output: str = ""
    # Which of the mission's checks this answers.
    key: str | None = None
    deliverable: str | None = None
    hidden: bool = False
    # With a repository: the git tree that was checked, which is the base commit with the patches applied.
    tree: str | None = None
    changed: Changed | None = None

    @property
    def against(self) -> bool:
        return self.result in ("failed", "error")


class Delivered(Frozen):
    status: Literal["verified", "failed", "missing"]
    task: str | None = None
    token: str | None = None
    files: Files = {}


class Evaluation(Frozen):
    """How one revision ended. Every view shows this and none computes its own."""

    outcome: Outcome
    reason: str = ""
    deliverables: dict[str, Delivered] = {}
    evidence: list[Evidence] = []
