"""The commands of workers and verifiers. A message may be late or come twice, so a stale token is ignored."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from mission.domain import events as e
from mission.domain.records import Evidence, Outage, Report, Usage
from mission.domain.rows import AttemptRow
from mission.errors import Invalid
from mission.rules import budget
from mission.rules.lifecycle import operator_commands, stale_outputs
from mission.rules.lifecycle.journal import record, settle
from mission.rules.rule_set import Plan
from mission.rules.state import State
from mission.rules.verification import approval, evaluation, verdict

MOST_VERIFIERS = 5


def start(state: State, tokens: Collection[str], worker: str, lease_seconds: float) -> list[AttemptRow]:
    """Start those of the attempts that are still only claimed, and return them."""
    free = [each for each in state.attempts(tokens) if each.task and each.status == "claimed" and not each.lease_until]
    for attempt in free:
        mark_started(state, attempt.token, worker, lease_seconds)
    return free


def mark_started(state: State, token: str, worker: str, lease_seconds: float) -> None:
    """Record that an attempt has started. For one of a batch, that is when it has turned slow or is reported."""
    attempt = state.attempt(token)
    if attempt.task and attempt.status == "claimed":
        record(state, e.TaskStarted(task=attempt.task, token=token, worker=worker))
        attempt.lease_until = state.now + timedelta(seconds=lease_seconds)


def release_leases(state: State, tokens: Collection[str]) -> None:
    """End the leases of those that wait in a batch behind a slow one."""
    for attempt in state.attempts(tokens):
        if attempt.status == "claimed":
            attempt.lease_until = state.now


def meter(state: State, token: str, usage: Usage) -> None:
    """Record what a running attempt has used so far."""
    attempt = state.attempt(token)
    if attempt.task and attempt.status == "running":
        record(state, e.TaskMetered(task=attempt.task, token=token, usage=usage))


def report(state: State, token: str, said: Report, worker: str) -> None:
    attempt = state.attempt(token)
    if attempt.batch:
        mark_started(state, token, worker, 0)
    if attempt.task and attempt.status == "running":
        record(state, e.TaskReported(task=attempt.task, token=token, report=said))


def verifier_retries_exhausted(attempt: AttemptRow) -> bool:
    """Whether so many verifiers died or stalled on it that the next records an error and runs nothing."""
    return attempt.verifier_epoch - attempt.epoch_floor > MOST_VERIFIERS


def _held(state: State, token: str, epoch: int) -> AttemptRow | None:
    """Return the attempt if the verifier with this epoch is the one that took it last."""
    attempt = state.attempt(token)
    return attempt if attempt.status == "reported" and attempt.verifier_epoch == epoch else None


def extend_lease(state: State, token: str, epoch: int, lease_seconds: float) -> None:
    """Give a full lease to the report of a verifier's batch that has turned slow."""
    if attempt := _held(state, token, epoch):
        attempt.lease_until = state.now + timedelta(seconds=lease_seconds)


def requeue(state: State, token: str, epoch: int) -> None:
    """Send a report that waited behind a slow one to the next verifier, alone."""
    if attempt := _held(state, token, epoch):
        attempt.lease_until, attempt.sent_at = None, state.now
        # This verifier has neither died nor stalled on it.
        attempt.epoch_floor = epoch


def defer(state: State, token: str, epoch: int, outage: Outage, usage: Sequence[Usage] = ()) -> None:
    """Postpone whatever met an outage: the work, its checks or the planning. It counts against nothing."""
    if attempt := _held(state, token, epoch):
        record(state, e.Deferred(task=attempt.task, token=token, outage=outage, usage=list(usage)))
        settle(state)


def judge(state: State, token: str, epoch: int, findings: list[Evidence], verifier: str) -> None:
    """Record what follows from a report and a verifier's evidence: a verdict, or a question for the operator."""
    if (attempt := _held(state, token, epoch)) is None:
        return
    said, died = attempt.report, f"{MOST_VERIFIERS} verifiers in a row died or stalled while"
    if attempt.task and said and said.question:
        record(state, e.TaskAsked(task=attempt.task, token=token, question=said.question))
    elif said and said.outage:
        defer(state, token, epoch, said.outage)
    elif attempt.is_consultation:
        event = e.Consulted(token=token, result="failed", problem=f"{died} asking the model", verifier=verifier)
        conclude(state, epoch, event)
    elif verifier_retries_exhausted(attempt):
        error = Evidence(kind="check", label="verification", result="error", output=f"{died} checking this")
        record(state, _verdict(state, attempt, [error], verifier))
    else:
        record(state, _verdict(state, attempt, findings, verifier))
    settle(state)
    stale_outputs.redo(state, verifier)


def _verdict(state: State, attempt: AttemptRow, findings: list[Evidence], verifier: str) -> e.Event:
    task, token = attempt.task, attempt.token
    evidence = [*(attempt.evidence or verdict.report_evidence(state, attempt)), *findings]
    if blocker := approval.next_confirmation(state, attempt, evidence):
        return e.ConfirmationAsked(task=task, token=token, evidence=evidence, blocker=blocker, verifier=verifier)
    if task:
        passed = verdict.passes(state, attempt, evidence)
        return e.TaskVerified(task=task, token=token, passed=passed, evidence=evidence, verifier=verifier)
    return e.Evaluated(evaluation=evaluation.evaluate(state, attempt, evidence), token=token, verifier=verifier)


def conclude(state: State, epoch: int, event: e.Consulted, plan: Plan | None = None, policy_asks: bool = False) -> None:
    """Record a model's answer, and commit or propose its plan, which meets the same gates as a person's."""
    if not _held(state, event.token, epoch):
        return
    if plan is not None:
        try:
            plan = operator_commands.adopt_untrusted(state, plan, "model")
        except Invalid as invalid:
            plan, event = None, event.model_copy(update={"result": "refused", "problem": str(invalid)})
    ready = [task.id for task in state.tasks(event.order) if task.status == "ready"]
    record(state, event.model_copy(update={"order": ready}))
    # The call itself may have used up what was left of the budget.
    if plan is not None and not budget.spent(state.mission) and not state.overdue:
        operator_commands.propose(state, plan, state.mission.revision + 1, "model", event.verifier, policy_asks)
    settle(state)
