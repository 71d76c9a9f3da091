"""The commands by which an operator decides. Each can be bound to what was shown, and is then safe to repeat.

`shown` is the digest or the question that the operator saw. `seen` is the `seq` of the status that showed it, which
tells one wait from a later one for the very same thing.
"""

from collections.abc import Sequence

from mission.domain import events as e
from mission.domain.mission_file import Budget
from mission.domain.records import Blocker
from mission.errors import Refused
from mission.rules import decisions
from mission.rules.lifecycle import planning
from mission.rules.lifecycle.guards import known_task, waiting_on, waiting_plan
from mission.rules.lifecycle.journal import record, settle
from mission.rules.lifecycle.operator_commands import replan
from mission.rules.state import State


def approve(
    state: State, task: str | None, by: str, shown: str | None = None, reason: str = "", seen: int | None = None
) -> None:
    _decide(state, "approve", task, by, shown, reason, seen)


def reject(
    state: State, task: str | None, by: str, shown: str | None = None, reason: str = "", seen: int | None = None
) -> None:
    _decide(state, "reject", task, by, shown, reason, seen)


def _decide(
    state: State, action: decisions.Action, task: str | None, by: str, shown: str | None, reason: str, seen: int | None
) -> None:
    if _is_repeat(state, action, task, shown, reason, seen):
        return
    event = e.Approved if action == "approve" else e.Rejected
    for name in [task] if shown else _waiting_members(state, task):
        digest = _digest_shown(waiting_on(state, name, "approval"), shown)
        record(state, event(task=name, digest=digest, reason=reason, by=by))
    settle(state)


def approve_plan(state: State, by: str, shown: str | None = None, reason: str = "", seen: int | None = None) -> None:
    if _is_repeat(state, "approve", None, shown, reason, seen, plan=True):
        return
    record(state, e.PlanApproved(digest=_digest_shown(waiting_plan(state), shown), reason=reason, by=by))
    proposal = state.mission.planning.proposal
    assert proposal
    replan(state, dict(proposal.tasks), state.mission.revision + 1, by, author=proposal.author)


def reject_plan(state: State, by: str, shown: str | None = None, reason: str = "", seen: int | None = None) -> None:
    if not _is_repeat(state, "reject", None, shown, reason, seen, plan=True):
        record(state, e.PlanRejected(digest=_digest_shown(waiting_plan(state), shown), reason=reason, by=by))
        settle(state)


def answer(state: State, task: str, text: str, by: str, shown: str | None = None, seen: int | None = None) -> None:
    if not _is_repeat(state, "answer", task, shown, text, seen):
        question = waiting_on(state, task, "information").name if shown is None else shown
        record(state, e.Answered(task=task, question=question, text=text, by=by))
        settle(state)


def cancel(state: State, by: str, reason: str = "", seen: int | None = None) -> None:
    mission = state.mission
    if mission.status == "cancelled":
        if reason:
            decisions.require_same(decisions.made(state)[-1], "cancel", reason)
        return
    _require_same_plan(state, seen)
    record(state, e.Cancelled(by=by, reason=reason))


def is_retried(state: State, redo: Sequence[str], budget: Budget | None, reason: str, seen: int | None) -> bool:
    """Whether this very retry has been made since `seen`. Refuse if the mission has had any other plan since then."""
    since = [] if seen is None else [each for each in decisions.made(state) if each.seq > seen]
    for each in since:
        if (each.action, each.redo, each.budget) == ("retry", list(redo), budget):
            decisions.require_same(each, "retry", reason)
            return True
    _require_same_plan(state, seen)
    return False


def _require_same_plan(state: State, seen: int | None) -> None:
    entries = () if seen is None else (each for each in state.decision_entries() if each.seq > seen)
    if any(each.type == e.PlanCommitted.type for each in entries):
        raise Refused(f"it has a newer plan than you saw; look again with `mission status {state.mission.id}`")


def _is_repeat(
    state: State,
    action: decisions.Action,
    task: str | None,
    shown: str | None,
    reason: str,
    seen: int | None,
    plan: bool = False,
) -> bool:
    """Whether what the operator saw has since been decided in the same way. Refuse if it was decided otherwise."""

    def is_shown(digest: str | None, question: str | None) -> bool:
        return not shown or (question == shown if action == "answer" else (digest or "").startswith(shown))

    if seen is None:
        if not shown:
            return False
        if (waiting := _blocker(state, task, plan)) and is_shown(waiting.digest, waiting.name):
            return False
    earlier = [each for each in decisions.latest_on(state, task, plan) if each.seq > (seen or 0)]
    if same := [each for each in earlier if is_shown(each.digest, each.question)]:
        decisions.require_same(same[0 if seen is None else -1], action, reason)
    elif not shown and seen != state.mission.seq:
        # With nothing else to go by, any event since may have changed what waits.
        raise Refused(f"the mission is not what you saw; look again with `mission status {state.mission.id}`")
    return bool(same)


def _blocker(state: State, task: str | None, plan: bool) -> Blocker | None:
    if plan:
        return planning.proposal_blocker(state.mission)
    return state.mission.blocker if task is None else known_task(state, task).blocker


def _waiting_members(state: State, task: str | None) -> Sequence[str | None]:
    """Let a group's id stand for those of its members that wait for approval, if there are any."""
    members = state.members(task) if task in state.mission.groups and task else []
    return [each.id for each in members if each.blocker and each.blocker.missing == "approval"] or [task]


def _digest_shown(waiting: Blocker, shown: str | None) -> str:
    """Expand the digest that the operator saw, or the start of it. Without one, it is that of what waits now."""
    now = waiting.digest or ""
    return now if now.startswith(shown or "") else shown or ""
