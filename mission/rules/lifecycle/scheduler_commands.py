"""The scheduler's commands. Each is safe to repeat, and does nothing once it is out of date."""

from collections.abc import Collection

from mission.domain import events as e
from mission.domain.fleet import Contract, Policy
from mission.domain.records import Blocker, Demand
from mission.domain.values import Level
from mission.rules import consumed_files
from mission.rules.lifecycle import planning
from mission.rules.lifecycle.journal import new_token, record, settle
from mission.rules.state import State
from mission.rules.verification import approval


def may_claim(state: State) -> bool:
    return state.is_open and not state.mission.consulting and not state.mission.attempts_spent


def claim(
    state: State, name: str, demand: Demand, pool: Contract, authority: Level, policy: Policy, batch: str | None = None
) -> None:
    """Make an attempt, unless the task has moved on, is out of budget or has to be approved first.

    `demand` is what the pool was chosen for. A replan may have changed it since. `batch` is the same for all that
    are claimed to travel together.
    """
    if not may_claim(state) or not state.tasks([name]):
        return
    task, step = state.task(name), state.step(name)
    if not task.is_due(state.now) or task.demand != demand or (batch and not task.batchable):
        return
    merging = approval.change_to_approve(state, step)
    policy_asks = policy.asks(authority, merging) or pool.asks(authority, merging)
    is_required = approval.is_required(state, task, authority, policy_asks)
    if is_required and task.approved != approval.task_digest(state, task, authority):
        record(state, e.TaskBlocked(task=name, blocker=approval.for_task(state, task, authority)))
        return
    listed, sets = consumed_files.as_recorded(state, step)
    event = e.TaskClaimed(
        task=name,
        token=new_token(state),
        batch=batch,
        attempt=task.attempts + 1,
        pool=pool.pool,
        queue=pool.queue,
        authority=authority,
        policy_asks=policy_asks,
        consumed=listed,
        consumed_sets=list(sets),
    )
    record(state, event)


def wait_for_fleet(state: State, names: Collection[str], demand: Demand, blocker: Blocker | None) -> None:
    """Block tasks on what the fleet lacks, or with `None` free those that were."""
    for task in state.tasks(names) if state.is_open else []:
        if task.demand != demand:
            continue
        if blocker is None and task.on_fleet:
            record(state, e.TaskUnblocked(task=task.id))
        elif blocker and (task.status == "ready" or task.on_fleet) and task.blocker != blocker:
            record(state, e.TaskBlocked(task=task.id, blocker=blocker))
    settle(state)


def model_arrived(state: State) -> None:
    if state.mission.blocker == planning.NO_MODEL:
        record(state, e.ConsultationRequested(token=new_token(state), adviser="planner"))


def release(state: State, tokens: Collection[str]) -> None:
    """Take back claims that no worker has started, or holds. It costs no attempt."""
    for attempt in state.attempts(tokens):
        held = attempt.lease_until and attempt.lease_until > state.now
        if attempt.task and attempt.status == "claimed" and not held:
            record(state, e.TaskReleased(task=attempt.task, token=attempt.token, cut=attempt.lease_until is not None))
    settle(state)


def reclaim(state: State, tokens: Collection[str]) -> None:
    """Record as lost the running attempts whose leases have run out."""
    for attempt in state.attempts(tokens):
        if attempt.task and attempt.status == "running" and attempt.lease_until and attempt.lease_until <= state.now:
            record(state, e.TaskLost(task=attempt.task, token=attempt.token, lease_until=attempt.lease_until))
    settle(state)
