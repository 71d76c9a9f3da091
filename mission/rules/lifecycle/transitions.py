"""How a task changes state, and what that does to the tasks after it."""

from datetime import timedelta

from mission.domain import change
from mission.domain.records import Blocker, Outage
from mission.domain.rows import AttemptRow, AttemptStatus, Stop, TaskRow, TaskStatus
from mission.domain.values import has_side_effects
from mission.rules import graph
from mission.rules.lifecycle import planning
from mission.rules.state import State

FIRST_BACKOFF_SECONDS = 0.5
LONGEST_BACKOFF_SECONDS = 60
LONGEST_OUTAGE_WAIT_SECONDS = 300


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
    if state.request.specification.decider:
        planning.note(state, unranked=state.mission.planning.unranked + 1)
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
    planning.limit_attempts(state.mission)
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


def put_off(state: State, attempt: AttemptRow, outage: Outage) -> None:
    """Each wait is half as long as the outage has lasted, so it grows alike for one task or a thousand."""
    mission = state.mission
    mission.outage, mission.outage_since = outage.reason.replace("\0", ""), mission.outage_since or state.now
    backoff_seconds = min(max((state.now - mission.outage_since).total_seconds() / 2, 1), LONGEST_OUTAGE_WAIT_SECONDS)
    until = state.now + timedelta(seconds=max(backoff_seconds, outage.retry_seconds))
    if attempt.task and attempt.report and attempt.report.outage:
        end(state, attempt, "deferred")
        task = state.task(attempt.task)
        move(state, task, "ready")
        task.not_before = until
    else:
        # No verifier takes it, or is sent it again, while it seems to be leased.
        attempt.lease_until = until
        attempt.start_over()


def reorder(state: State, order: list[str]) -> None:
    """The tasks swap places among themselves. `priority` still comes first, and no other mission is passed."""
    tasks = state.tasks(order)
    for task, position in zip(tasks, sorted(task.position for task in tasks), strict=True):
        task.position = position


def end(state: State, attempt: AttemptRow, status: AttemptStatus) -> None:
    """Close an attempt, after which its token is worth nothing."""
    attempt.status, attempt.ended_at, attempt.lease_until = status, state.now, None
    planning.spend(
        state, [attempt.report.usage if attempt.report else None, *(item.usage for item in attempt.evidence)]
    )
    if attempt.consults:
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
