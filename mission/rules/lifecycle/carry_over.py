"""What a new revision keeps of a task: its pass, or else its outputs, which are then checked again."""

from mission.domain.events import AttemptEvent, TaskRechecked, TaskTakenOver
from mission.domain.records import Report
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.values import Level
from mission.rules import resuming, reuse
from mission.rules.lifecycle import transitions
from mission.rules.state import State
from mission.rules.verification import visibility


def keeps_pass(state: State, task: TaskRow) -> bool:
    """Whether a task last passed with the same work, checks and bytes."""
    has_passed = task.passed_token and not task.failed_token
    return bool(has_passed and task.fingerprint == visibility.fingerprint(state, task.id))


def to_recheck(state: State, task: TaskRow) -> AttemptRow | None:
    """Return a task's last attempt if that did the same work to its end, and is worth checking again.

    It is if only the checks have changed since, or if all that it lacked was a review that the budget couldn't pay for.
    """
    step, token = state.step(task.id), task.failed_token or task.passed_token
    if not (state.rules.reuses and token and task.fingerprint) or step.inserted or step.task.each:
        return None
    now = visibility.fingerprint(state, task.id)
    if not visibility.is_same_work(now, task.fingerprint):
        return None
    last = state.attempt(token)
    if (faults := [item for item in last.evidence if item.against]) and all(item.shortfall for item in faults):
        return last
    if now == task.fingerprint:
        return None
    # No plan can change a deliverable's check, so those bytes would only fail it again.
    return None if any(item.deliverable for item in faults) else last


def recheck(state: State, event: TaskRechecked) -> None:
    """Hand the outputs of an earlier revision to a verifier, as the report of an attempt that no worker has."""
    source = state.attempt(event.source)
    _hand_in(state, event, reuse.taken(state.mission.id, source), source.authority)


def take_over(state: State, event: TaskTakenOver) -> None:
    """As `recheck`, for the work that an earlier mission made."""
    work = resuming.earlier_work(state, event.task)
    assert work
    report = Report(outputs=work.outputs, reused=work.origin)
    _hand_in(state, event, report, state.step(event.task).task.least_authority)


def _hand_in(state: State, event: AttemptEvent, report: Report, authority: Level | None) -> None:
    task, adapter = state.task(event.task), state.step(event.task).task.adapter
    state.mission.attempts += 1
    transitions.add_reported_attempt(state, task, event.token, report, adapter=adapter, authority=authority)
