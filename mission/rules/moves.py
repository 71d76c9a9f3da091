"""How a task changes state, and what that does to the tasks after it."""

from datetime import timedelta

from mission.model import change
from mission.model.records import Blocker
from mission.model.rows import AttemptRow, AttemptStatus, Stop, TaskRow, TaskStatus
from mission.model.values import changes_things
from mission.rules import graph
from mission.rules.state import State

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 60


def count(state: State, task: TaskRow, sign: int) -> None:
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


def move(state: State, task: TaskRow, status: TaskStatus, blocker: Blocker | None = None) -> None:
    count(state, task, -1)
    task.status, task.blocker, task.on_fleet = status, blocker, bool(blocker and blocker.on_fleet)
    count(state, task, +1)


def wake(state: State, task: TaskRow) -> None:
    move(state, task, "ready")
    if task.id == change.REVIEW and state.step(task.id).inserted:
        # All of the plan's own work is done, and its budget doesn't stand in the way of judging and applying it.
        state.mission.max_attempts = None
    if task.fingerprint:
        state.woken.append(task.id)


def finish(state: State, task: TaskRow) -> None:
    move(state, task, "done")
    for dependent in state.tasks(state.step(task.id).dependents):
        dependent.unmet -= 1
        if dependent.unmet == 0:
            wake(state, dependent)


def fail(state: State, task: TaskRow, stopped_by: Stop) -> None:
    move(state, task, "failed")
    task.stopped_by = stopped_by
    layer = [task.id]
    while layer:
        below = state.tasks({name for step in state.steps(layer) for name in step.dependents})
        layer = [dependent.id for dependent in below if dependent.status == "pending"]
        for dependent in state.tasks(layer):
            move(state, dependent, "blocked")
            dependent.cause = task.id


def send_back(state: State, review: AttemptRow, repairers: list[TaskRow]) -> None:
    """Reopen done tasks, and all that comes after them. The review follows every task, so none is under way."""
    state.mission.max_attempts = state.mission.budget.attempts
    for task in repairers:
        task.failures, task.failed_token, task.fingerprint = task.failures + 1, review.token, None
    reopened = graph.reached((task.id for task in repairers), lambda name: state.step(name).dependents)
    undone = set(reopened)
    for task in state.tasks(reopened):
        task.unmet = len(undone.intersection(state.step(task.id).after))
        move(state, task, "pending") if task.unmet else wake(state, task)


def back_off(state: State, task: TaskRow) -> None:
    move(state, task, "ready")
    delay_seconds = min(FIRST_BACKOFF_SECONDS * 1.5 ** min(task.failures - 1, 20), LONGEST_BACKOFF_SECONDS)
    task.not_before = state.now + timedelta(seconds=delay_seconds)


def end(state: State, attempt: AttemptRow, status: AttemptStatus) -> None:
    """Close an attempt, after which its token is worth nothing."""
    attempt.status, attempt.ended_at, attempt.lease_until = status, state.now, None
    if attempt.task is None:
        state.mission.token = state.mission.blocker = None
        return
    if usage := attempt.report and attempt.report.usage:
        state.mission.tokens += usage.tokens or 0
        state.mission.usd += usage.usd or 0
    task = state.task(attempt.task)
    task.token = None
    if attempt.started_at is None:
        task.attempts -= 1
        state.mission.attempts -= 1
    elif attempt.authority and changes_things(attempt.authority):
        unseen = status in ("lost", "fenced")
        if not (unseen and state.step(task.id).task.idempotent):
            task.approved, task.in_doubt = None, unseen
