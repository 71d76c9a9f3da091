"""A mission as people and programs see it. `status_builder` fills these models."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from mission.domain.challenge import Challenge
from mission.domain.mission_file import Intent, Prove
from mission.domain.records import Author, Evidence, Observation, Outcome
from mission.domain.rows import MissionRow, MissionStatus
from mission.domain.text import one_line
from mission.domain.values import Frozen
from mission.rules import decisions
from mission.views.blockers import BlockerView
from mission.views.spent_budgets import SpentBudget

AUTHORS: dict[Author, str] = {
    "person": "a person",
    "model": "a model",
    "mcp": "an MCP client",
    "submitter": "a submitter",
}


class TaskView(Frozen):
    status: str
    attempts: int
    pool: str | None
    # How long its last judged attempt ran.
    seconds: float | None
    # The mission whose outputs it took, once they have passed.
    reused_from: str | None
    # A likely cause of its failure.
    hint: str | None
    # The failed task upstream, if that is what blocks it.
    blocked_by: str | None
    # Why it will not be tried again.
    stopped_by: str | None
    # That of its last failed attempt, until one passes.
    evidence: list[Evidence]
    # What a `fetch` or an `inspect` that is done saw.
    observation: Observation | None
    # From its last judged attempt: each `host:port` that it was not let reach, and any doubt about its cost.
    refused_hosts: list[str]
    warning: str | None
    # The group that it is a member of, and whether it has failed without failing that.
    group: str | None
    tolerated: bool


class GroupView(Frozen):
    # None until its items are known.
    size: int | None
    done: int
    failed: int
    tolerated: int
    skipped: int
    stopped: int
    # Why it has no members, if its items were refused.
    problem: str | None
    keeps_first: bool
    summary: str


class DeliverableView(Frozen):
    status: str
    description: str | None
    file: str | None
    task: str | None
    tries: int
    # Each of its checks. One that has not been run has no result.
    checks: list[Evidence]


class RepositoryView(Frozen):
    path: str
    base: str
    # What has to have failed at the base.
    prove: Prove
    # The combined tree, once it has passed its review.
    tree: str | None
    # The branch that has the change, once it has been applied.
    branch: str | None
    # Whether it is of `mission check`.
    existing_change: bool = False
    # Whether it is of `mission fix`.
    requested_change: bool = False


class PredecessorView(Frozen):
    mission: str
    command: Literal["revise", "rebase"]
    # The text of each `revise` that led here, the oldest first.
    feedback: list[str]
    # Whether every task that was to revise its work has passed with the same bytes.
    unchanged: bool

    @property
    def summary(self) -> str:
        if self.command == "rebase":
            return f"rebased from mission {self.mission}"
        return f"revised from mission {self.mission}: {one_line(self.feedback[-1], 200)}"


class Summary(Frozen):
    id: str
    objective: str
    params: dict[str, JsonValue]
    # The schedule that started it, and the time that it is for.
    schedule: str | None
    scheduled_at: datetime | None
    status: MissionStatus
    outcome: Outcome | None
    revision: int
    created_at: datetime | None
    ended_at: datetime | None
    # How many members have failed without failing their groups.
    tolerated: int


class Status(Summary):
    reason: str | None
    # Who wrote the checks, and so what `verified` rests on.
    author: Author
    # The name of the submitter's token, if that is who.
    submitter: str | None
    # What those checks caught of damaged copies, once the verifier has tried.
    challenge: Challenge | None
    planned_by: Author | None
    intent: Intent
    tasks: dict[str, TaskView]
    groups: dict[str, GroupView]
    deliverables: dict[str, DeliverableView]
    checks: list[Evidence]
    blockers: list[BlockerView]
    # Oldest first.
    decisions: list[decisions.Decision]
    # That of its latest event. A decision that names it as `seen` is bound to this status.
    seq: int
    repository: RepositoryView | None
    # The mission that `revise` or `rebase` made it from.
    predecessor: PredecessorView | None
    # Why work that needs a model is being put off.
    outage: str | None
    # Of the calls to models, and as agents report theirs.
    tokens: int
    usd: float
    # The budget that lets nothing more start: `attempts`, `tokens` or `usd`.
    spent: str | None
    # The budgets that a retry, or any other new revision, has to raise.
    to_raise: list[SpentBudget]

    @property
    def checks_written_by(self) -> str:
        """Who wrote the checks, and what they are known to be worth."""
        who = AUTHORS[self.author] + (f", {self.submitter}" if self.submitter else "")
        return who + (f" (challenge: {self.challenge.figure})" if self.challenge else "")


def outcome(mission: MissionRow) -> str:
    """Name a mission's outcome or else its status, and count the failures that it tolerated."""
    return (mission.outcome or mission.status) + (f", {mission.tolerated:,} tolerated" if mission.tolerated else "")


def build_summary(mission: MissionRow) -> Summary:
    return Summary(**{name: getattr(mission, name) for name in Summary.model_fields})
