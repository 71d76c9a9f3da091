"""Facts that never change once they are stored. Events carry them and rows hold them."""

from datetime import datetime
from functools import lru_cache
from typing import Annotated, Literal

from pydantic import Field

from mission.domain.mission_file import Specification, Task
from mission.domain.values import Frozen, Level

Outcome = Literal["verified", "objective_failed", "task_failed", "budget_exhausted", "timed_out", "cancelled"]
Missing = Literal["capability", "information", "approval", "adapter", "authority"]
Result = Literal["passed", "failed", "error"]
Author = Literal["person", "model", "mcp"]
EvidenceKind = Literal["check", "observation", "confirmation", "statement", "receipt"]


class Blob(Frozen):
    """A file's bytes, by their hash."""

    sha256: str
    size: int
    executable: bool = False


Files = dict[str, Blob]
# Each path that a change touches, with its lines added and removed. A binary file or a link has None.
Changed = dict[str, int | None]


class BaseCommit(Frozen):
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
    base: BaseCommit | None = None

    @property
    def given(self) -> list[Blob]:
        return [*self.inputs.values(), *self.fixtures.values(), *([self.base.pack] if self.base else [])]


class PlannedTask(Frozen):
    """A task with the bytes of its `files`."""

    task: Task
    files: Files = {}
    # Its checks that a model or an MCP client added, by index. They see no fixture, which they could print back.
    blind: list[int] = []


class Step(Frozen):
    """A planned task in its place in the graph."""

    id: str
    task: Task
    files: Files = {}
    blind: list[int] = []
    deliverables: list[str] = []
    # The deliverables that its deliverables' checks read, each with the task that makes it.
    reads: dict[str, str] = {}
    dependents: list[str] = []
    # Those of its needs that observe something, each with the name by which that is cited.
    sources: dict[str, str] = {}
    inserted: bool = False
    # Tasks that come first, though it takes nothing from them.
    follows: list[str] = []

    # The rest is for a mission that changes a repository.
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
    # Whether its verdict needs a verifier that has a model.
    reviewed: bool = False
    # Whether it may be part of a batch.
    joins: bool = False


@lru_cache(1024)
def demand_of(text: str) -> Demand:
    """A task's row holds it as text, which is the same for most of a plan's tasks."""
    return Demand.model_validate_json(text)


class Blocker(Frozen):
    missing: Missing
    name: str
    detail: str = ""
    # For an approval: the hash of exactly what is being approved.
    digest: str | None = None
    # For authority: whose ceiling is too low.
    limit: Literal["mission", "policy", "pool"] | None = None
    # Whether it is the plan that is missing, or waits for approval.
    plan: bool = False

    @property
    def on_fleet(self) -> bool:
        return self.missing in ("capability", "adapter", "authority")


class Usage(Frozen):
    """What one call to a model used, or what an agent says that one of its runs did."""

    agent: str | None = None
    version: str | None = None
    provider: str | None = None
    model: str | None = None
    prompt_sha256: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**12)] | None = None
    usd: Annotated[float, Field(ge=0, le=10**9)] | None = None

    def __str__(self) -> str:
        tokens = None if self.tokens is None else f"{self.tokens:,} tokens"
        usd = None if self.usd is None else f"${self.usd:.4f}"
        who = self.provider or f"{self.agent} {self.version or ''}".strip()
        prompt = self.prompt_sha256 and f"prompt sha256:{self.prompt_sha256[:12]}"
        return ", ".join(filter(None, [who, self.model, tokens, usd, prompt]))


class Observation(Frozen):
    """What the runtime itself saw of something outside."""

    url: str
    # Where redirects led, if anywhere.
    final_url: str | None = None
    at: datetime
    sha256: str
    status: int | None = None
    content_type: str = ""

    def __str__(self) -> str:
        place = f"{self.url} -> {self.final_url}" if self.final_url else self.url
        return f"{place}{f' gave {self.status}' if self.status else ''} at {self.at:%F %T} UTC, sha256:{self.sha256}"


class Outage(Frozen):
    """A model's provider gave no answer. That says nothing of the work."""

    reason: str
    # How long it asked to be left alone.
    retry_seconds: Annotated[float, Field(ge=0, le=3600)] = 0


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
    observation: Observation | None = None
    # What a request that changes something was answered.
    receipt: str | None = None
    outage: Outage | None = None


class Evidence(Frozen):
    kind: EvidenceKind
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
    observation: Observation | None = None
    usage: Usage | None = None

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


class Proposal(Frozen):
    """A plan that waits for the operator."""

    tasks: list[tuple[str, PlannedTask]]
    author: Author
    reasons: list[str]


class Planning(Frozen):
    """Where a mission stands with those who plan it."""

    # Who wrote the plan that is in force.
    author: Author = "person"
    # Each `host:port` that a person has named in this mission.
    hosts: list[str] = []
    # The revisions that a model has drawn up after a failure.
    replans: int = 0
    # Its refused drafts of the next one, and what was wrong with the last.
    drafts: int = 0
    faults: str = ""
    # Tasks that have become ready since a model last ordered them.
    unranked: int = 0
    # How the revision ended. The mission stays open while another may follow, and ends like this if none does.
    setback: Evaluation | None = None
    proposal: Proposal | None = None
    approved: bool = False
