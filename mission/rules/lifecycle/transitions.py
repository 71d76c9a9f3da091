"""How a task changes state, and what that does to the tasks after it."""

from datetime import timedelta

from mission.domain.records import Blocker, Outage
from mission.domain.rows import AttemptRow, AttemptStatus, Stop, TaskRow, TaskStatus
from mission.domain.values import has_side_effects
from mission.rules import budget, graph
from mission.rules.lifecycle import planning
from mission.rules.state import State


def count(state: State, task: TaskRow, sign: int) -> None:
    """Add a task to the mission's counts, or with -1 take it out."""
    mission = state.mission
    if task.status != "done":
        mission.unfinished += sign
    if task.status == "ready":
        mission.ready += sign
    elif task.status == "claimed":
        mission.active += sign
    elif task.status == "failed":
        mission.failed += sign
    elif task.blocker:
        mission.waiting += sign


def set_status(state: State, task: TaskRow, status: TaskStatus, blocker: Blocker | None = None) -> None:
    count(state, task, -1)
    task.status, task.blocker, task.on_fleet = status, blocker, bool(blocker and blocker.on_fleet)
    count(state, task, +1)


def make_ready(state: State, task: TaskRow) -> None:
    set_status(state, task, "ready")
    if task.id in state.mission.closing[:1]:
        # The planned work is done, and the budget doesn't stand in the way of the closing steps.
        state.mission.max_attempts = None
    if state.request.specification.decider:
        planning.update(state, unranked=state.mission.planning.unranked + 1)
    if task.fingerprint:
        state.reusable.append(task.id)


def finish(state: State, task: TaskRow) -> None:
    set_status(state, task, "done")
    for dependent in state.tasks(state.step(task.id).dependents):
        dependent.unmet -= 1
        if dependent.unmet == 0:
            make_ready(state, dependent)


def fail(state: State, task: TaskRow, stopped_by: Stop) -> None:
    """Fail a task for this revision, and block all that comes after it."""
    set_status(state, task, "failed")
    task.stopped_by = stopped_by
    layer = [task.id]
    while layer:
        below = state.tasks({name for step in state.steps(layer) for name in step.dependents})
        layer = [dependent.id for dependent in below if dependent.status == "pending"]
        for dependent in state.tasks(layer):
            set_status(state, dependent, "blocked")
            dependent.cause = task.id


def send_back(state: State, review: AttemptRow, repairers: list[TaskRow]) -> None:
    """Reopen done tasks, and all that comes after them. A closing step follows every task, so none is under way."""
    budget.limit_attempts(state.mission)
    for task in repairers:
        task.failures, task.failed_token, task.fingerprint = task.failures + 1, review.token, None
    reopened = graph.reachable((task.id for task in repairers), lambda name: state.step(name).dependents)
    undone = set(reopened)
    for task in state.tasks(reopened):
        task.unmet = len(undone.intersection(state.step(task.id).after))
        set_status(state, task, "pending") if task.unmet else make_ready(state, task)


def back_off(state: State, task: TaskRow) -> None:
    set_status(state, task, "ready")
    rules = state.rules
    delay_seconds = min(rules.first_backoff_seconds * 1.5 ** min(task.failures - 1, 20), rules.longest_backoff_seconds)
    task.not_before = state.now + timedelta(seconds=delay_seconds)


def defer(state: State, attempt: AttemptRow, outage: Outage) -> None:
    """Wait out a model's outage, for half as long as it has lasted. That grows alike for one task or a thousand."""
    mission = state.mission
    since = mission.outage_since or state.now
    lasted_seconds = (state.now - since).total_seconds()
    backoff_seconds = min(max(lasted_seconds / 2, 1), state.rules.longest_outage_wait_seconds)
    until = state.now + timedelta(seconds=max(backoff_seconds, outage.retry_seconds))
    if attempt.task and attempt.report and attempt.report.outage:
        end_attempt(state, attempt, "deferred")
        task = state.task(attempt.task)
        set_status(state, task, "ready")
        task.not_before = until
    else:
        attempt.lease_until, attempt.not_before = None, until
        attempt.fence_verifiers()
    # Last, since charging for a reply that broke off would count as the outage's end.
    mission.outage, mission.outage_since = outage.reason.replace("\0", ""), since


def reorder(state: State, order: list[str]) -> None:
    """Swap the tasks' places among themselves. `priority` still comes first, and no other mission is passed."""
    tasks = state.tasks(order)
    for task, position in zip(tasks, sorted(task.position for task in tasks), strict=True):
        task.position = position


def end_attempt(state: State, attempt: AttemptRow, status: AttemptStatus) -> None:
    """Close an attempt, after which its token is worth nothing."""
    attempt.status, attempt.ended_at, attempt.lease_until = status, state.now, None
    budget.charge(state, [attempt.report.usage if attempt.report else None, *(item.usage for item in attempt.evidence)])
    if attempt.is_consultation:
        state.mission.consulting = None
        return
    if attempt.task is None:
        state.mission.token = state.mission.blocker = None
        return
    task = state.task(attempt.task)
    task.token = None
    if attempt.started_at is None or status == "deferred":
        task.attempts -= 1
        state.mission.attempts -= 1
    elif attempt.authority and has_side_effects(attempt.authority):
        unseen = status in ("lost", "fenced")
        if not (unseen and state.step(task.id).task.idempotent):
            task.approved, task.in_doubt = None, unseen
