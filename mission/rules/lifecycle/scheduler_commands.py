"""What the scheduler does to one mission. Each step is safe to repeat, and does nothing once it is out of date."""

from collections.abc import Collection

from mission.domain import change
from mission.domain import events as e
from mission.domain.fleet import Contract, Policy
from mission.domain.records import Blocker, Step
from mission.domain.values import Level
from mission.rules.lifecycle import planning
from mission.rules.lifecycle.guards import approval_digest, needs_approval
from mission.rules.lifecycle.journal import new_token, record, settle
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict


def may_claim(state: State) -> bool:
    return state.open and not state.mission.consulting and not state.mission.tried_out


def claim(
    state: State,
    name: str,
    demand: str,
    pool: Contract,
    authority: Level,
    policy: Policy,
    batch: str | None = None,
) -> None:
    """Make an attempt, unless the task has moved on, is out of budget or has to be approved first.

    `demand` is what the pool was chosen for. A replan may have changed it since. `batch` is the same for all that
    are claimed to travel together.
    """
    if not may_claim(state) or not state.tasks([name]):
        return
    task, step = state.task(name), state.step(name)
    if not task.is_due(state.now) or task.demand != demand:
        return
    merging = required_checks.merging(state, step)
    policy_asks = policy.asks(authority, merging) or pool.asks(authority, merging)
    if needs_approval(state, task, policy_asks) and task.approved != (shown := approval_digest(state, task, authority)):
        doubt = ["Its last attempt was cut off and may already have had its effect."] if task.in_doubt else []
        detail = "\n".join([*doubt, *_proposal(state, step, authority)])
        blocker = Blocker(missing="approval", name=name, detail=detail, digest=shown)
        record(state, e.TaskBlocked(task=name, blocker=blocker))
        return
    event = e.TaskClaimed(
        task=name,
        token=new_token(state),
        batch=batch,
        attempt=task.attempts + 1,
        pool=pool.pool,
        queue=pool.queue,
        authority=authority,
        policy_asks=policy_asks,
        consumed=required_checks.consumed(state, step),
    )
    record(state, event)


def _proposal(state: State, step: Step, authority: Level) -> list[str]:
    """What the operator is asked to approve."""
    base = state.request.base
    if base and step.inserted and step.id == change.APPLY:
        where = f"commit to `{change.branch(state.request, state.mission.id)}` in {base.location}, on {base.commit}"
        return [where, verdict.dossier(required_checks.reviewed(state))]
    return [step.task.label, f"authority: {authority}", *verdict.hashes(required_checks.consumed(state, step))]


def wait_for_fleet(state: State, names: Collection[str], demand: str, blocker: Blocker | None) -> None:
    """Block tasks on what the fleet lacks, or with `None` free those that were."""
    for task in state.tasks(names) if state.open else []:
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
    for attempt in state.attempts(tokens):
        if attempt.task and attempt.status == "running" and attempt.lease_until and attempt.lease_until <= state.now:
            record(state, e.TaskLost(task=attempt.task, token=attempt.token, lease_until=attempt.lease_until))
    settle(state)
