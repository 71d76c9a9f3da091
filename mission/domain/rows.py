"""A mission's changing state, one class a table. Replaying its events rebuilds every row.

A field is always given a new value and never changed in place: that is how the ledger sees what to write.
"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, get_args

from pydantic import JsonValue

from mission.domain.groups import Tally
from mission.domain.mission_file import Budget
from mission.domain.plans import Planning, Proposal
from mission.domain.records import (
    Blocker,
    Demand,
    Evaluation,
    Evidence,
    Files,
    Origin,
    Outcome,
    Report,
    Spending,
    Usage,
)
from mission.domain.values import Level, Value

MissionStatus = Literal["created", "running", "blocked", "completed", "failed", "cancelled"]
TaskStatus = Literal["pending", "ready", "blocked", "claimed", "done", "failed", "cancelled"]
LiveStatus = Literal["claimed", "running", "reported", "held"]
AttemptStatus = Literal[LiveStatus, "passed", "failed", "asked", "lost", "released", "fenced", "deferred", "consulted"]
Adviser = Literal["planner", "decider"]
# An attempt at a task, the evaluation of the whole result, or a consultation of a model.
AttemptKind = Literal["work", "evaluation", "planner", "decider"]
Stop = Literal[
    "attempts", "repeats", "losses", "hidden", "rejected", "broken", "items", "members", "environment", "budget"
]
# Marks an integer whose column has 64 bits, and not 32.
INT64 = "int64"
Int64 = Annotated[int, INT64]

LIVE: tuple[AttemptStatus, ...] = get_args(LiveStatus)


class Row(Value):
    # What the audit does not compare: leases and deliveries, which change without an event, and tuning.
    unaudited: ClassVar[set[str]] = set()

    if not TYPE_CHECKING:
        # Pydantic's own tracks which fields were set. Nothing reads that, and each task sets some fifty.
        __setattr__ = object.__setattr__


class MissionRow(Row):
    unaudited = {"served_at", "judged_at", "first_ended_at", "batch_size"}

    id: str
    key: str | None = None
    objective: str = ""
    params: dict[str, JsonValue] = {}
    schedule: str | None = None
    scheduled_at: datetime | None = None
    rules_version: int = 0
    status: MissionStatus = "created"
    outcome: Outcome | None = None
    revision: int = 0
    seq: int = 0
    head: str = ""
    created_at: datetime | None = None
    ended_at: datetime | None = None
    # A new revision doesn't take this back, so a metric that counts endings never falls.
    first_ended_at: datetime | None = None

    # Counts of tasks, kept so that no rule has to read the whole graph.
    ready: int = 0
    active: int = 0
    waiting: int = 0
    failed: int = 0
    unfinished: int = 0

    budget: Budget = Budget()
    attempts: int = 0
    # The budget's, or 0 once its tokens or dollars are spent.
    max_attempts: int | None = None
    deadline: datetime | None = None
    tokens: Int64 = 0
    usd: float = 0
    hidden_failures: dict[str, int] = {}
    # Every sealed file that any plan has named, such as one of `cases`. No check of a task sees one.
    sealed: list[str] = []
    # Each deliverable, and the task that makes it.
    covers: dict[str, str] = {}
    # Its closing steps, in order.
    closing: list[str] = []
    groups: dict[str, Tally] = {}

    # How many of its tasks may travel together. It is 0 until they are known to be short.
    batch_size: int = 0
    # Whether any of its tasks has a `priority`.
    ranked: bool = False
    planning: Planning = Planning()
    # The attempt in which a model is being asked for a plan or an order. Nothing is claimed meanwhile.
    consulting: str | None = None
    # Why the model's provider last gave no answer, and since when it has given none.
    outage: str | None = None
    outage_since: datetime | None = None

    # The attempt that evaluates the whole, and what that or the first plan waits for.
    token: str | None = None
    blocker: Blocker | None = None
    evaluation: Evaluation | None = None
    # When it last got a worker's slot, and a verdict.
    served_at: datetime | None = None
    judged_at: datetime | None = None

    @property
    def tolerated(self) -> int:
        """How many members have failed without failing their groups."""
        return sum(tally.tolerated for tally in self.groups.values())

    @property
    def attempts_spent(self) -> bool:
        return self.max_attempts is not None and self.attempts >= self.max_attempts

    @property
    def hidden_spent(self) -> bool:
        """Whether a hidden check has failed as often as the budget allows."""
        return max(self.hidden_failures.values(), default=0) >= self.budget.hidden

    @property
    def notice_key(self) -> tuple[MissionStatus, int, Proposal | None] | None:
        """Its state if it has ended or is blocked. The operator's webhook is told each time this changes."""
        # An MCP client sends its plan a moment after its specification.
        unplanned = self.status == "created" and self.blocker and not (self.seq == 1 and self.planning.author == "mcp")
        stands = self.outcome or self.status == "blocked" or self.planning.proposal or unplanned
        return (self.status, self.revision, self.planning.proposal) if stands else None


class TaskRow(Row):
    unaudited = {"batchable", "seconds"}

    id: str
    # The last revision that planned it. A task that a replan dropped keeps its row.
    revision: int
    member_of: str | None = None
    position: int = 0
    status: TaskStatus = "pending"
    # How many of the tasks that come before it are not done. A group also counts its members that have not ended.
    unmet: int = 0
    priority: int = 0
    demand: Demand
    # Whether it may be claimed as part of a batch.
    batchable: bool = False
    not_before: datetime | None = None
    blocker: Blocker | None = None
    on_fleet: bool = False
    # The failed task upstream that blocks it.
    cause: str | None = None

    token: str | None = None
    pool: str | None = None
    attempts: int = 0
    failures: int = 0
    losses: int = 0
    repeats: int = 0
    last_failure: str | None = None
    failed_token: str | None = None
    # Its last attempt that left work to go on from.
    resume_token: str | None = None
    stopped_by: Stop | None = None
    # How long its last judged attempt ran. It is only shown, and tasks from before schema 0004 lack it.
    seconds: float | None = None
    # Each question that it asked, with the operator's answer.
    notes: list[tuple[str, str]] = []

    approved: str | None = None
    # An attempt that changes things ended unseen, so only the operator can say whether to run it again.
    in_doubt: bool = False

    # Its last pass, which carries over to a later revision while the fingerprint is the same. After a failure, the
    # fingerprint is that of the failed attempt, if only its checks were against it.
    passed_token: str | None = None
    fingerprint: str | None = None
    outputs: Files = {}
    # The mission whose outputs that pass took.
    reused_from: str | None = None
    # It takes no outputs any more, as the operator has asked for it to be redone or those that it took have failed.
    must_run: bool = False

    @property
    def verifier_requires(self) -> str | None:
        return " ".join(self.demand.verifier) or None

    def is_due(self, now: datetime) -> bool:
        return self.status == "ready" and not (self.not_before and self.not_before > now)


class AttemptRow(Row):
    unaudited = {"lease_until", "sent_at", "not_before", "verifier_epoch", "epoch_floor", "spending", "priority"}

    token: str
    kind: AttemptKind
    # Set for `work` alone.
    task: str | None = None
    revision: int
    number: int
    status: AttemptStatus
    pool: str | None = None
    queue: str | None = None
    # The same for those that were claimed to travel together.
    batch: str | None = None
    adapter: str | None = None
    authority: Level | None = None
    worker: str | None = None
    verifier: str | None = None
    claimed_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None

    # Beside the mission's inputs, which are the same for every attempt. One is empty, so ask `State.consumed`.
    consumed: Files = {}
    consumed_sets: list[str] = []
    fingerprint: str | None = None
    # What its agent has used so far. The mission is charged this if no report comes.
    usage: Usage | None = None
    report: Report | None = None
    evidence: list[Evidence] = []
    # Its report's key, once a verifier has found that any mission may take its outputs.
    reuse_key: str | None = None

    # Its place in the line for a verifier, and the capabilities which that has to have, with spaces between them.
    priority: int = 0
    requires: str | None = None

    lease_until: datetime | None = None
    sent_at: datetime | None = None
    # After a model's outage, no verifier takes it before this.
    not_before: datetime | None = None
    # A fencing token, raised each time a verifier takes it. Only the latest holder may give the verdict. A report is
    # fresh while this is 0, and may then share a verifier's batch.
    verifier_epoch: int = 0
    # The epoch when it last waited for the operator or a model. Earlier verifiers don't count as failures.
    epoch_floor: int = 0
    # Kept only under a budget of tokens or dollars, so that the mission's other attempts can allow for it.
    spending: Spending | None = None

    def fence_verifiers(self) -> None:
        """Keep every verifier that has had it from judging. An epoch is never reused, as a stalled one may wake."""
        self.epoch_floor = self.verifier_epoch = self.verifier_epoch + 1

    @property
    def reused(self) -> Origin | None:
        return self.report.reused if self.report else None

    @property
    def work_usage(self) -> Usage | None:
        """What its agent or model used, as the mission is charged for it."""
        return (self.report.usage if self.report else None) or self.usage

    @property
    def is_consultation(self) -> bool:
        return self.kind in ("planner", "decider")
