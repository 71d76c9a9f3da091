"""What workers and verifiers are given. A job names stored bytes, and nothing of the ledger."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from mission.domain.mission_file import Task
from mission.domain.paths import is_plain, under_any, without_slash
from mission.domain.plans import Patch, PlannedTask, Request, RequiredCheck, Step
from mission.domain.records import Blob, Changed, Evaluation, Files, Lock, Observation, Shortfall, Usage
from mission.domain.rows import Adviser
from mission.domain.values import Level

# Patches with their bytes, in the order in which they apply.
Patches = dict[Patch, Blob]
# Stores what a running attempt's agent has used so far.
Recorder = Callable[[Usage], None]


@dataclass(frozen=True)
class MissionContext:
    """What is the same for every attempt and check of one revision."""

    id: str
    revision: int
    created_at: datetime
    request: Request
    # Each `host:port` that a person has named.
    hosts: tuple[str, ...] = ()
    # Under a budget in dollars, a model with no known price may not be called.
    priced: bool = False
    # The specification's, once it has been resolved.
    environment: Lock | None = None
    # Whether it has a budget of tokens or dollars.
    metered: bool = False
    unpriced: dict[str, Shortfall] = field(default_factory=dict)

    @property
    def private(self) -> list[str]:
        """The user's own folders, which a sandbox on the same host has to hide."""
        base = self.request.base
        return list(filter(None, [self.request.origin, *((base.location, base.git_folder) if base else ())]))


@dataclass(frozen=True)
class CitableSource:
    """Something that a task was given, and may cite."""

    path: str
    blob: Blob
    observation: Observation


@dataclass(frozen=True)
class Reuse:
    """Whose outputs a job may take: one mission's that the operator named, any mission's, or as yet nobody's."""

    mission: str | None = None
    any_mission: bool = False
    # Its briefing without its checks and feedback. Those say how its work is judged, and that is done afresh.
    prompt: str = ""

    @property
    def may_take(self) -> bool:
        return bool(self.mission or self.any_mission)


@dataclass(frozen=True)
class PriorWork:
    """What an earlier attempt left, with its patch among its outputs, and what it had been given."""

    # What a worker is told that it is.
    name: str
    outputs: Files
    consumed: Files

    def declared_by(self, task: Task) -> Files:
        """Select the outputs that a task still has. A worker named them, and a replan may have changed the task."""
        found = under_any(self.outputs, map(without_slash, task.outputs))
        return {path: blob for path, blob in found.items() if is_plain(path.removesuffix("/"))}


@dataclass(frozen=True)
class Job:
    """One attempt at a task. Its fields are part of its reuse key, except those that `workers/reuse.py` lists."""

    token: str
    name: str
    task: Task
    attempt: int
    authority: Level
    approved: bool
    files: Files
    feedback: str
    mission: MissionContext
    # The plain variables for its command: parameters, and `env`.
    variables: dict[str, str] = field(default_factory=dict)
    environment: Lock | None = None
    # A line of JSON for each member upstream whose failure was tolerated.
    failures: str = ""
    # Those of its files that are applied to the repository, and the output that its own edits go in.
    patches: Patches = field(default_factory=dict)
    patch: str | None = None
    # For an agent or a model: all that it is told.
    briefing: str = ""
    # For a task that is approved by what it changes: that change.
    merging: Changed | None = None
    sources: list[CitableSource] = field(default_factory=list)
    # For a request that changes something: the same in each attempt until one has passed.
    idempotency_key: str = ""
    # The trees on which the operator has let `setup` run.
    approved_setups: list[Patches] = field(default_factory=list)
    # None if its outputs can be neither taken nor given.
    reuse: Reuse | None = None
    # What it starts from, in place of a clean folder.
    prior: PriorWork | None = None


@dataclass(frozen=True)
class CheckJob:
    """One required check, with all that it may see."""

    required: RequiredCheck
    files: Mapping[str, Blob]
    # Those of its files that are applied to the repository.
    patches: Patches = field(default_factory=dict)
    sealed_file: Blob | None = None
    variables: dict[str, str] = field(default_factory=dict)
    # For a task's own check, the task's. Any other runs in the specification's.
    environment: Lock | None = None


@dataclass(frozen=True)
class VerificationJob:
    """The checks for one reported attempt, or for the whole result."""

    check_jobs: list[CheckJob]
    # The job that made the outputs, if a check has to run it again.
    job: Job | None
    # The stored bytes that the verdict will be about.
    outputs: Files
    mission: MissionContext
    # None for the whole result.
    step: Step | None
    sources: list[CitableSource] = field(default_factory=list)
    approved_setups: list[Patches] = field(default_factory=list)
    # For a step that combines patches: the exceptions found by checks that it doesn't run again.
    exceptions: list[str] = field(default_factory=list)
    # As for a job. For a group or the whole result, it has their own failures too.
    failures: str = ""
    # The `edits` of every task, if a person wrote the plan.
    edits: list[str] = field(default_factory=list)
    # Whether its step resolves an environment that no person wrote.
    untrusted: bool = False
    # Whether its outputs were stored for an earlier attempt, and may since have been lost.
    is_reused: bool = False
    # If one of its checks is the challenge.
    challenge: "ChallengeJob | None" = None


@dataclass(frozen=True)
class ChallengeTarget:
    """What is damaged as one: a deliverable's file or folder, or the patch that holds all of a mission's changes."""

    names: list[str]
    # None for the patch.
    file: str | None
    files: Files
    # A job for each check that is run on the copies, and why each of the others is not.
    checks: list[VerificationJob]
    left_out: list[str]


@dataclass(frozen=True)
class ChallengeJob:
    targets: list[ChallengeTarget]
    # No copy is started after this long.
    seconds: float
    # Whether what it finds is hidden from workers, as a hidden check's evidence is.
    hidden: bool


@dataclass(frozen=True)
class Consultation:
    """One call that asks a model for a plan, or for the order of the ready tasks."""

    token: str
    epoch: int
    adviser: Adviser
    mission: MissionContext
    # The plan so far, or for a decider the tasks to be ordered.
    plan: dict[str, PlannedTask]
    # For a replan: how the last revision ended, what is done, and what each failed task was told.
    pending_failure: Evaluation | None = None
    done: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    # Its last draft, with what was wrong.
    faults: str = ""
