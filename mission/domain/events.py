"""Everything that can happen to a mission, and the hash chain that holds it in order."""

import hashlib
import json
from collections.abc import Callable
from datetime import datetime
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import JsonValue

from mission.domain.mission_file import Budget
from mission.domain.plans import PlannedTask, Proposal, Request
from mission.domain.records import Author, Blob, Blocker, Evaluation, Evidence, Files, Outage, Report, Shortfall, Usage
from mission.domain.rows import Adviser
from mission.domain.values import Frozen, Level, canonical, format_timestamp

# Each class of event, by the `type` under which it is stored.
TYPES: dict[str, type["Event"]] = {}


class Event(Frozen):
    type: ClassVar[str]
    # The version of its payload. A change that a new optional field can't express takes the next, and an upgrade.
    version: ClassVar[int]

    def __init_subclass__(cls, type: str | None = None, version: int = 1) -> None:
        super().__init_subclass__()
        if type:
            cls.type, cls.version = type, version
            TYPES[type] = cls


class TaskEvent(Event):
    task: str


class AttemptEvent(TaskEvent):
    token: str


class Created(Event, type="mission/created", version=2):
    request: Request
    # The version of the rules that hold for the whole life of the mission.
    rules: int
    key: str | None = None
    # The calls that drafted it.
    usage: list[Usage] = []
    by: str


class PlanCommitted(Event, type="mission/plan-committed"):
    revision: int
    # Pairs, since the order of a plan matters and a JSON object's doesn't.
    tasks: list[tuple[str, PlannedTask]]
    redo: list[str] = []
    budget: Budget | None = None
    author: Author = "person"
    by: str
    # The operator's command that committed it, and why.
    command: Literal["retry", "replan"] | None = None
    reason: str = ""


class PlanProposed(Event, type="mission/plan-proposed"):
    proposal: Proposal
    by: str


class PlanApproved(Event, type="mission/plan-approved"):
    digest: str
    reason: str = ""
    by: str


class PlanRejected(Event, type="mission/plan-rejected"):
    digest: str | None = None
    reason: str = ""
    by: str


class ConsultationRequested(Event, type="mission/consultation-requested"):
    token: str
    adviser: Adviser


class Consulted(Event, type="mission/consulted"):
    token: str
    # `refused` is a draft that admission turned down. `failed` is a call that asking again would not mend.
    result: Literal["answered", "refused", "failed", "no_model"]
    reply: str = ""
    problem: str = ""
    order: list[str] = []
    usage: Usage | None = None
    shortfall: Shortfall | None = None
    verifier: str


class Deferred(Event, type="mission/deferred"):
    task: str | None = None
    token: str
    outage: Outage
    # The calls that were answered before it.
    usage: list[Usage] = []


class GroupExpanded(TaskEvent, type="mission/group-expanded"):
    """A group gets its items, and the members of their first part. Unlike a new revision, this stops no work."""

    # For `{from: FILE}`: that file, and the items read from it. Any other items follow from the plan and its files.
    source: Blob | None = None
    items: list[JsonValue] = []


class GroupExtended(TaskEvent, type="mission/group-extended"):
    """A large group gets the members of its next part."""


class GroupRefused(TaskEvent, type="mission/group-refused"):
    """A group fails, as its items can't be read or one of its members is not admitted."""

    problem: str


class GroupJoined(AttemptEvent, type="mission/group-joined"):
    """A group's members have ended, and what they made goes to a verifier."""


class TaskKept(AttemptEvent, type="mission/task-kept"):
    """A task's pass in an earlier revision carries over."""


class TaskRechecked(AttemptEvent, type="mission/task-rechecked"):
    """A replan has changed only a task's checks, so the outputs of the attempt `source` go to a verifier again."""

    source: str


class TaskTakenOver(AttemptEvent, type="mission/task-taken-over"):
    """The work that a task had made in the mission's predecessor goes to a verifier."""


class TaskBlocked(TaskEvent, type="mission/task-blocked"):
    blocker: Blocker


class TaskUnblocked(TaskEvent, type="mission/task-unblocked"):
    """The fleet now has what the task waited for."""


class TaskClaimed(AttemptEvent, type="mission/task-claimed"):
    attempt: int
    pool: str
    queue: str
    authority: Level
    # Whether the operator's policy demanded an approval at the time.
    policy_asks: bool = False
    consumed: Files = {}
    # In place of many files, the names of their sets. Earlier events hold the files themselves.
    consumed_sets: list[str] = []
    batch: str | None = None


class TaskReleased(AttemptEvent, type="mission/task-released"):
    # A worker had its batch, and overran or died. If it died, this task may have run without being recorded.
    cut: bool = False


class TaskStarted(AttemptEvent, type="mission/task-started"):
    worker: str


class TaskMetered(AttemptEvent, type="mission/task-metered"):
    """All that a running attempt has used so far."""

    usage: Usage


class TaskReported(AttemptEvent, type="mission/task-reported"):
    report: Report


class TaskLost(AttemptEvent, type="mission/task-lost"):
    lease_until: datetime


class TaskAsked(AttemptEvent, type="mission/task-asked"):
    question: str


class TaskVerified(AttemptEvent, type="mission/task-verified"):
    passed: bool
    evidence: list[Evidence]
    verifier: str


class ConfirmationAsked(Event, type="mission/confirmation-asked"):
    task: str | None = None
    token: str
    evidence: list[Evidence]
    blocker: Blocker
    verifier: str


class Approved(Event, type="mission/approved"):
    task: str | None = None
    digest: str
    reason: str = ""
    by: str


class Rejected(Event, type="mission/rejected"):
    task: str | None = None
    digest: str | None = None
    reason: str = ""
    by: str


class Answered(TaskEvent, type="mission/answered"):
    question: str | None = None
    text: str
    by: str


class EvaluationRequested(Event, type="mission/evaluation-requested"):
    token: str


class Evaluated(Event, type="mission/evaluated"):
    evaluation: Evaluation
    # Both are None when the revision ended before every task was done.
    token: str | None = None
    verifier: str | None = None


class Cancelled(Event, type="mission/cancelled"):
    by: str
    # The mission that goes on from its work.
    successor: str | None = None
    reason: str = ""


# The events that a mission's list of decisions is made from. The ledger has an index of just these.
DECIDING = tuple(
    each.type for each in (PlanCommitted, PlanApproved, PlanRejected, Approved, Rejected, Answered, Cancelled)
)

# How a stored payload, by its type and version, becomes one of the next version. History is never rewritten.
UPGRADES: dict[tuple[str, int], Callable[[dict[str, Any]], dict[str, Any]]] = {
    (Created.type, 1): lambda payload: {**payload, "rules": 1},
}


class StoredEvent(NamedTuple):
    """An event as it is stored. The hash covers `body` as text, so no later release has to spell it the same."""

    seq: int
    type: str
    version: int
    at: datetime
    task: str | None
    body: str
    hash: str

    def event(self) -> Event:
        """Read the payload, upgraded to today's version."""
        kind, payload = TYPES[self.type], json.loads(self.body)
        # What is no object can't be upgraded, and validation refuses it.
        for version in range(self.version, kind.version) if isinstance(payload, dict) else ():
            payload = UPGRADES[self.type, version](payload)
        return kind.model_validate(payload)

    def chain_hash(self, mission_id: str, previous: str) -> str:
        header = [previous, mission_id, self.seq, self.type, self.version, format_timestamp(self.at), self.task]
        return hashlib.sha256(f"{json.dumps(header)}\n{self.body}".encode()).hexdigest()


def chained(mission_id: str, seq: int, previous: str, at: datetime, event: Event) -> StoredEvent:
    """Put an event in its stored form, after the one whose hash is `previous`."""
    entry = StoredEvent(seq, event.type, event.version, at, getattr(event, "task", None), canonical(event), "")
    return StoredEvent(*entry[:-1], entry.chain_hash(mission_id, previous))
