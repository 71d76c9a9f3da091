"""How a task changes state, and what that does to the tasks after it."""

from collections import Counter
from datetime import timedelta
from typing import Any

from mission.domain.records import Blocker, Outage, Report
from mission.domain.rows import AttemptRow, AttemptStatus, Stop, TaskRow, TaskStatus
from mission.domain.values import Level, has_side_effects, rank
from mission.rules import budget, consumed_files, graph, resuming
from mission.rules.lifecycle import planning
from mission.rules.state import State
from mission.rules.verification import visibility

# The field of its group's tally that counts a member which has ended.
MEMBER_ENDINGS = {"done": "done", "failed": "failed", "blocked": "skipped", "cancelled": "stopped"}


def update_tally(state: State, group: str, **changes: object) -> None:
    tallies = state.mission.groups
    state.mission.groups = tallies | {group: tallies[group].model_copy(update=changes)}


def count(state: State, task: TaskRow, sign: int) -> None:
    """Add a task to the mission's counts, or with -1 take it out."""
    mission = state.mission
    if task.member_of and not task.blocker and (ending := MEMBER_ENDINGS.get(task.status)):
        # Its group answers for it from now on.
        update_tally(state, task.member_of, **{ending: getattr(mission.groups[task.member_of], ending) + sign})
        return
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
    if task.fingerprint or resuming.earlier_work(state, task.id):
        state.reusable.append(task.id)


def finish(state: State, task: TaskRow) -> None:
    set_status(state, task, "done")
    for dependent in state.tasks(state.step(task.id).dependents):
        dependent.unmet -= 1
        if dependent.id in state.mission.groups:
            advance_group(state, dependent, task)
        elif dependent.unmet == 0:
            make_ready(state, dependent)


def advance_group(state: State, group: TaskRow, ended: TaskRow | None = None) -> None:
    """Move a group on, after one of its members or needs has `ended`."""
    tally = state.mission.groups[group.id]
    if group.status != "pending":
        return
    if tally.size is None:
        state.due_groups.append(group.id)
    elif tally.keeps_first and ended and ended.status == "done":
        _keep_first(state, group, ended)
    elif tally.keeps_first and ended and (not group.unmet or ended.stopped_by == "hidden"):
        # Each further competitor would be one more guess at a hidden check.
        _stop_members(state, group)
        # A competitor had the deliverables' checks, so its evidence is the group's.
        group.failed_token, group.failures = ended.failed_token, min(ended.failures, 1)
        fail(state, group, "hidden" if ended.stopped_by == "hidden" else "members")
    elif tally.failed > tally.allowed or (ended and ended.stopped_by == "budget" and not tally.keeps_first):
        fail(state, group, "members")
    elif not group.unmet:
        if tally.failed or tally.skipped:
            # A lost worker can end the last member. If that let the group carry over, the scheduler would have to add
            # the members of the groups after it, and its database role may write no step.
            group.fingerprint = None
        make_ready(state, group)
        state.due_groups.append(group.id)


def _stop_members(state: State, group: TaskRow) -> None:
    for member in state.members(group.id):
        if member.token:
            end_attempt(state, state.attempt(member.token), "fenced")
        if member.status not in ("done", "failed"):
            set_status(state, member, "cancelled")


def _keep_first(state: State, group: TaskRow, winner: TaskRow) -> None:
    """Make a member's pass its group's, and stop the others."""
    _stop_members(state, group)
    if winner.passed_token != group.passed_token:
        forget_after_effect(state, group, state.attempt(winner.passed_token or "").authority)
    group.passed_token, group.outputs, group.attempts = winner.passed_token, winner.outputs, winner.attempts
    group.unmet, group.failed_token, group.reused_from = 0, None, winner.reused_from
    finish(state, group)


def forget_after_effect(state: State, task: TaskRow, authority: Level | None) -> None:
    """Keep what follows a task that had an effect from carrying over. No bytes show an effect to be the same."""
    step = state.step(task.id)
    if not (step.task.delivers or rank(authority or "observe") >= rank("create")):
        return
    state.tasks(step.dependents)
    # A member may so far have only the row of an earlier revision.
    rows = [state.task_rows[name] for name in step.dependents if name in state.task_rows]
    for name in state.mission.groups.keys() & {*step.dependents} - {task.member_of, *step.followers}:
        rows += state.members(name, any_revision=True)
    for row in rows:
        row.fingerprint = None


def skip(state: State, member: TaskRow, cause: str) -> None:
    """End a member without running it, as its item has failed in a group before this one."""
    set_status(state, member, "blocked")
    member.cause = cause
    _lose_member(state, member, cause)


def _lose_member(state: State, member: TaskRow, cause: str) -> None:
    group, *twins = state.tasks(state.step(member.id).dependents)
    for twin in twins:
        skip(state, twin, cause)
    group.unmet -= 1
    advance_group(state, group, member)


def fail(state: State, task: TaskRow, stopped_by: Stop) -> None:
    """Fail a task for this revision, and block all that comes after it."""
    set_status(state, task, "failed")
    task.stopped_by = stopped_by
    if task.member_of:
        _lose_member(state, task, task.id)
        return
    layer = [task.id]
    while layer:
        below = state.tasks({name for step in state.steps(layer) for name in step.dependents})
        layer = [dependent.id for dependent in below if dependent.status == "pending"]
        for dependent in state.tasks(layer):
            set_status(state, dependent, "blocked")
            dependent.cause = task.id


def may_repair(state: State, task: TaskRow) -> bool:
    """Whether a done task has an attempt left. Outputs that it only took have cost it none."""
    return bool(task.reused_from) or task.failures + 1 < state.step(task.id).task.max_attempts


def send_back(state: State, review: AttemptRow, repairers: list[TaskRow]) -> None:
    """Reopen done tasks, and all that comes after them. A closing step follows every task, so none is under way."""
    budget.limit_attempts(state.mission)
    for task in repairers:
        task.failures += not task.reused_from
        task.failed_token, task.fingerprint = review.token, None
        task.resume_token = task.passed_token if state.rules.reuses else None
    reopened = graph.reachable((task.id for task in repairers), lambda name: state.step(name).dependents)
    undone = set(reopened)
    members = Counter(task.member_of for task in repairers)
    for task in state.tasks(reopened):
        task.unmet = len(undone.intersection(state.step(task.id).after)) + members[task.id]
        set_status(state, task, "pending") if task.unmet else make_ready(state, task)


def back_off(state: State, task: TaskRow) -> None:
    set_status(state, task, "ready")
    rules = state.rules
    delay_seconds = min(rules.first_backoff_seconds * 1.5 ** min(task.failures - 1, 20), rules.longest_backoff_seconds)
    task.not_before = state.now + timedelta(seconds=delay_seconds)


def defer(state: State, attempt: AttemptRow, outage: Outage) -> None:
    """Wait out an outage, for half as long as it has lasted. That grows alike for one task or a thousand."""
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
        may_have_acted = outage.cut_off and attempt.authority and has_side_effects(attempt.authority)
        if may_have_acted and not state.step(task.id).task.idempotent:
            task.approved, task.in_doubt = None, True
    else:
        attempt.lease_until, attempt.not_before = None, until
        attempt.fence_verifiers()
    # Last, since charging for a reply that broke off would count as the outage's end.
    mission.outage, mission.outage_since = outage.reason.replace("\0", ""), since
    planning.update(state, outage_of_host=outage.of_host)


def reorder(state: State, order: list[str]) -> None:
    """Swap the tasks' places among themselves. `priority` still comes first, and no other mission is passed."""
    tasks = state.tasks(order)
    for task, position in zip(tasks, sorted(task.position for task in tasks), strict=True):
        task.position = position


def add_attempt(state: State, task: TaskRow, token: str, **fields: Any) -> None:
    """Give a task its next attempt, whose row has `fields` beside what follows from the task."""
    set_status(state, task, "claimed")
    task.token, task.attempts = token, task.attempts + 1
    state.attempt_rows[token] = AttemptRow(
        token=token,
        kind="work",
        task=task.id,
        revision=task.revision,
        number=task.attempts,
        priority=task.priority,
        requires=task.verifier_requires,
        claimed_at=state.now,
        sent_at=state.now,
        fingerprint=visibility.fingerprint(state, task.id),
        **fields,
    )


def add_reported_attempt(state: State, task: TaskRow, token: str, report: Report, **fields: Any) -> None:
    """Give a task an attempt that no worker has a part in, and that goes straight to a verifier."""
    listed, sets = consumed_files.as_recorded(state, state.step(task.id))
    fields |= {"consumed": listed, "consumed_sets": state.add_file_sets(sets)}
    add_attempt(state, task, token, status="reported", started_at=state.now, report=report, **fields)


def end_attempt(state: State, attempt: AttemptRow, status: AttemptStatus) -> None:
    """Close an attempt, after which its token is worth nothing."""
    attempt.status, attempt.ended_at, attempt.lease_until = status, state.now, None
    report = attempt.report
    if report and report.shortfall and (agent := report.shortfall.unpriced):
        planning.update(state, unpriced=state.mission.planning.unpriced | {agent: report.shortfall})
    budget.charge(state, [attempt.work_usage, *(item.usage for item in attempt.evidence)])
    if attempt.is_consultation:
        state.mission.consulting = None
        return
    if attempt.task is None:
        state.mission.token = state.mission.blocker = None
        return
    task = state.task(attempt.task)
    task.token = None
    resuming.note_ending(state, task, attempt)
    if attempt.started_at is None or status == "deferred" or attempt.reused:
        task.attempts -= 1
        state.mission.attempts -= 1
    elif attempt.authority and has_side_effects(attempt.authority):
        unseen = status in ("lost", "fenced")
        if not (unseen and state.step(task.id).task.idempotent):
            task.approved, task.in_doubt = None, unseen
