"""What operators have decided, as a mission's events record it, and whether a decision repeats an earlier one."""

from datetime import datetime
from typing import Literal

from mission.domain import events as e
from mission.domain.mission_file import Budget
from mission.domain.values import Frozen
from mission.errors import Refused
from mission.rules.state import State

Action = Literal["approve", "reject", "answer", "retry", "replan", "cancel"]
PAST: dict[Action, str] = {
    "approve": "approved",
    "reject": "rejected",
    "answer": "answered",
    "retry": "retried",
    "replan": "replanned",
    "cancel": "cancelled",
}


class Decision(Frozen):
    action: Action
    by: str
    at: datetime
    # That of its event.
    seq: int
    # The revision in which it was made, or that it started.
    revision: int
    # Why, or for an answer its text.
    reason: str = ""
    task: str | None = None
    # Whether it is on a proposed plan.
    plan: bool = False
    digest: str | None = None
    question: str | None = None
    redo: list[str] = []
    # The whole budget, if it was changed.
    budget: Budget | None = None

    @property
    def summary(self) -> str:
        """What was decided, as in "approved deploy"."""
        if self.action in ("retry", "replan"):
            redone = f", redoing {', '.join(self.redo)}" if self.redo else ""
            return f"{PAST[self.action]} as revision {self.revision}{' with a new budget' * bool(self.budget)}{redone}"
        whole = "the mission" if self.action == "cancel" else "the whole result"
        return f"{PAST[self.action]} {'the plan' if self.plan else self.task or whole}"


def made(state: State) -> list[Decision]:
    """List a mission's decisions, oldest first."""
    found, revision = [], 0
    for entry in state.decision_entries():
        event = entry.event()
        revision = event.revision if isinstance(event, e.PlanCommitted) else revision
        if action := _action(state, event):
            fields = {name: value for name, value in event if name in Decision.model_fields}
            fields |= {"at": entry.at, "seq": entry.seq, "revision": revision}
            if isinstance(event, e.Answered):
                fields["reason"] = event.text
            elif isinstance(event, e.Cancelled) and event.successor:
                fields["reason"] = f"mission {event.successor} goes on from it"
            found.append(Decision(action=action, plan=isinstance(event, e.PlanApproved | e.PlanRejected), **fields))
    return found


def _action(state: State, event: e.Event) -> Action | None:
    match event:
        case e.Approved() | e.PlanApproved():
            return "approve"
        case e.Rejected() | e.PlanRejected():
            return "reject"
        case e.Answered():
            return "answer"
        case e.Cancelled():
            return "cancel"
        # Release 0.1 didn't record the command. Under its rules, only an operator commits a person's later plans.
        case e.PlanCommitted(command=None, author="person") if event.revision > 1 and not state.rules.reuses:
            return "replan"
        case e.PlanCommitted():
            return event.command
    return None


def latest_on(state: State, task: str | None, plan: bool) -> list[Decision]:
    """List the decisions on a task, a group's members, the whole result or a proposed plan, newest first."""
    names = {task, *(each.id for each in state.members(task))} if task and task in state.mission.groups else {task}
    asked = (each for each in reversed(made(state)) if each.action in ("approve", "reject", "answer"))
    return [each for each in asked if each.task in names and each.plan == plan]


def require_same(earlier: Decision, action: Action, reason: str) -> None:
    """Refuse a decision on what has been decided, unless it adds nothing. Other words would be lost without a sign."""
    if earlier.action != action or reason not in ("", earlier.reason):
        words = f": {earlier.reason}" if earlier.reason else ""
        done = f"{earlier.by} has already {earlier.summary}{words}"
        raise Refused(f"this was not recorded, as the mission is not what you saw: {done}")
