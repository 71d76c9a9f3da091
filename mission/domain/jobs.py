"""What workers and verifiers are handed. A job names stored bytes and nothing of the ledger."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from mission.domain.mission_file import Check, Task
from mission.domain.records import (
    Blob,
    Changed,
    Evaluation,
    Evidence,
    EvidenceKind,
    Files,
    Observation,
    PlannedTask,
    Request,
    Result,
    Step,
)
from mission.domain.rows import Adviser
from mission.domain.values import Level

Inserted = Literal["guard", "tests", "shown", "applied"]
INSERTED: dict[Inserted, str] = {
    "guard": "guard: scope, protected paths, secrets, links and size",
    "tests": "tests: those that passed at the base, and those of `must_pass`",
    "shown": "effect: something that fails at the base now passes",
    "applied": "applied: the repository has the verified commit",
}


@dataclass(frozen=True)
class MissionContext:
    """What is the same for every attempt and check of one revision."""

    mission: str
    revision: int
    created_at: datetime
    request: Request
    # Each `host:port` that a person has named.
    hosts: tuple[str, ...] = ()
    # Under a budget in dollars, a model with no known price may not be called.
    priced: bool = False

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
class Job:
    """One attempt at a task."""

    token: str
    name: str
    task: Task
    attempt: int
    authority: Level
    approved: bool
    files: Files
    feedback: str
    site: MissionContext
    # The output that its edits go in.
    patch: str | None = None
    # For an agent or a model: all that it is told.
    briefing: str = ""
    # For the task that merges: what that would change.
    merging: Changed | None = None
    sources: list[CitableSource] = field(default_factory=list)
    # For a request that changes something: the same in each attempt until one has passed.
    idempotency_key: str = ""


@dataclass(frozen=True)
class RequiredCheck:
    """One check that a verdict needs."""

    key: str
    check: Check
    deliverable: str | None
    file: str | None
    # A review that policy inserts. If it has a `confirm`, that is asked only where the verifier can't tell.
    inserted: Inserted | None = None
    # A symptom is met by a check that fails.
    symptom: bool = False

    @property
    def kind(self) -> EvidenceKind:
        """Of the evidence that the verifier gives for it."""
        return "observation" if self.check.http else "statement" if self.check.review else "check"

    @property
    def for_verifier(self) -> bool:
        return bool(self.inserted or not self.check.confirm)

    def evidence(self, result: Result | None, output: str = "", by_operator: bool = False) -> Evidence:
        on_file = f" ({self.file})" if self.check.reads_a_file else ""
        aim = "the symptom shows, as this fails: " if self.symptom else ""
        return Evidence(
            kind=self.kind if self.for_verifier and not by_operator else "confirmation",
            label=INSERTED[self.inserted] if self.inserted else aim + self.check.label + on_file,
            result=result,
            output=output,
            key=self.key,
            deliverable=self.deliverable,
            hidden=self.check.hidden,
        )


@dataclass(frozen=True)
class CheckJob:
    """A duty with all that it may see."""

    required: RequiredCheck
    files: Files
    cases: Blob | None


@dataclass(frozen=True)
class VerificationJob:
    """A verifier's turn at one reported attempt, or at the whole."""

    whole: bool
    check_jobs: list[CheckJob]
    # The job that made the outputs, if a `reproducible` check has to run it again.
    job: Job | None
    # The stored bytes that the verdict will be about.
    outputs: Files
    site: MissionContext
    step: Step | None
    sources: list[CitableSource] = field(default_factory=list)


@dataclass(frozen=True)
class Consultation:
    """A verifier's turn at asking a model for a plan, or for the order of the ready tasks."""

    token: str
    take: int
    adviser: Adviser
    site: MissionContext
    # The plan so far, or for a decider the tasks to be ordered.
    plan: dict[str, PlannedTask]
    # For a replan: how the last revision ended, what is done, and what each failed task was told.
    setback: Evaluation | None = None
    done: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    # Its last draft, with what was wrong.
    faults: str = ""
