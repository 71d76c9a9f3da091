"""What each event does to the rows."""

from datetime import timedelta
from functools import cache, singledispatch

from mission.domain import change, urls
from mission.domain import events as e
from mission.domain.mission_file import Budget
from mission.domain.records import Blocker, Demand, Evaluation, Evidence, Planning, Result
from mission.domain.rows import Adviser, AttemptRow, TaskRow
from mission.domain.values import canonical, digest, rank, share_empty_values
from mission.rules import batching, graph
from mission.rules.coding import closing_steps
from mission.rules.lifecycle import planning, transitions
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict

MOST_LOSSES = 5
MOST_REPEATS = 3
# What a task keeps of an earlier revision.
CARRIED = ("pool", "attempts", "failed_token", "notes", "in_doubt", "passed_token", "fingerprint", "outputs")


def apply(state: State, event: e.Event) -> None:
    _effect(event, state)
    mission = state.mission
    if state.open:
        held = mission.planning.setback and mission.planning.proposal
        stuck = held or mission.blocker or (mission.waiting and not mission.ready and not mission.active)
        mission.status = "blocked" if stuck else "running"


@singledispatch
def _effect(event: e.Event, state: State) -> None:
    raise TypeError(f"{event.type} has no effect")


@_effect.register
def _created(event: e.Created, state: State) -> None:
    state.stored_request = event.request
    mission = state.mission
    mission.key, mission.objective, mission.created_at = event.key, event.request.specification.objective, state.now
    request = event.request
    _set_budget(state, request.specification.budget)
    planning.spend(state, event.usage)
    planning.note(state, author=request.author, hosts=planning.first_hosts(request))
    if request.author == "mcp":
        planning.give_up(state, "the MCP client has not sent one yet")


def _set_budget(state: State, budget: Budget) -> None:
    mission = state.mission
    assert mission.created_at
    mission.budget = budget
    planning.limit_attempts(mission)
    mission.deadline = mission.created_at + timedelta(seconds=budget.time) if budget.time else None


@_effect.register
def _plan_committed(event: e.PlanCommitted, state: State) -> None:
    mission, specification = state.mission, state.request.specification
    _stop(state)
    _set_budget(state, event.budget or mission.budget)
    steps = state.step_rows = closing_steps.completed(specification, graph.steps(specification, dict(event.tasks)))
    named = (url for _, planned in event.tasks for url in planned.task.urls if event.author == "person")
    hosts = sorted({*mission.planning.hosts, *urls.endpoints(named)})
    mission.batch_size, mission.ranked = 0, any(step.task.priority for step in steps.values())
    mission.planning = Planning(author=event.author, hosts=hosts, replans=mission.planning.replans)
    mission.blocker = mission.outage = mission.outage_since = None
    base = state.request.base
    mission.revision, mission.status = event.revision, "running"
    mission.outcome = mission.ended_at = mission.evaluation = None
    mission.ready = mission.active = mission.waiting = mission.failed = mission.unfinished = 0
    mission.covers = {deliverable: step.id for step in steps.values() for deliverable in step.deliverables}
    checks = (check for step in steps.values() for check in step.task.checks)
    mission.sealed = sorted({*mission.sealed, *(check.cases.file for check in checks if check.cases)})
    state.woken = []
    redo, spelt = set(event.redo), cache(canonical)
    for position, step in enumerate(steps.values()):
        demand = Demand(
            adapter=step.task.adapter,
            requires=tuple(sorted(set(step.task.requires))),
            authority=step.task.least_authority,
            ceiling=specification.ceiling,
            repository=base.location if base and step.task.uses == change.APPLY_ADAPTER else None,
            reviewed=(reviewed := required_checks.needs_a_model(specification, step)),
            joins=not reviewed and batching.may_join(specification, step),
        )
        before = state.task_rows.get(step.id)
        task = state.task_rows[step.id] = TaskRow(
            id=step.id,
            revision=event.revision,
            position=position,
            unmet=len(step.after),
            priority=step.task.priority,
            demand=spelt(demand),
            **({name: getattr(before, name) for name in CARRIED} if before else {}),
        )
        if step.id in redo or (before and before.revision != event.revision - 1):
            task.fingerprint = None
        transitions.count(state, share_empty_values(task), +1)
        if not task.unmet:
            transitions.wake(state, task)


@_effect.register
def _plan_proposed(event: e.PlanProposed, state: State) -> None:
    mission = state.mission
    if mission.consulting:
        transitions.end(state, state.attempt(mission.consulting), "fenced")
    planning.note(state, proposal=event.proposal, approved=False)
    if mission.status == "failed":
        planning.note(state, setback=mission.evaluation)
        mission.status, mission.outcome, mission.ended_at, mission.evaluation = "blocked", None, None, None
    elif mission.status == "created":
        mission.blocker = None


@_effect.register
def _plan_approved(event: e.PlanApproved, state: State) -> None:
    planning.note(state, approved=True)


@_effect.register
def _plan_rejected(event: e.PlanRejected, state: State) -> None:
    planning.note(state, proposal=None)
    planning.give_up(state, f"the operator rejected the proposed plan: {event.reason}".removesuffix(": "))


@_effect.register
def _consultation_requested(event: e.ConsultationRequested, state: State) -> None:
    state.mission.consulting = event.token
    planning.note(state, unranked=0)
    if state.mission.status == "created":
        state.mission.blocker = None
    _hand_to_a_verifier(state, event.token, event.adviser)


@_effect.register
def _consulted(event: e.Consulted, state: State) -> None:
    attempt = state.attempt(event.token)
    attempt.verifier = event.verifier
    transitions.end(state, attempt, "consulted")
    planning.spend(state, [event.usage])
    if attempt.adapter == "decider":
        transitions.reorder(state, event.order)
    else:
        planning.hear(state, event)


@_effect.register
def _deferred(event: e.Deferred, state: State) -> None:
    # Some calls getting through doesn't end an outage that stops the rest, so the waits go on growing.
    since = state.mission.outage_since
    planning.spend(state, event.usage)
    state.mission.outage_since = since
    transitions.put_off(state, state.attempt(event.token), event.outage)


@_effect.register
def _kept(event: e.TaskKept, state: State) -> None:
    transitions.finish(state, state.task(event.task))


@_effect.register
def _blocked(event: e.TaskBlocked, state: State) -> None:
    transitions.move(state, state.task(event.task), "blocked", event.blocker)


@_effect.register
def _unblocked(event: e.TaskUnblocked, state: State) -> None:
    transitions.move(state, state.task(event.task), "ready")


@_effect.register
def _claimed(event: e.TaskClaimed, state: State) -> None:
    task, step = state.task(event.task), state.step(event.task)
    transitions.move(state, task, "claimed")
    task.token, task.pool, task.attempts, task.not_before = event.token, event.pool, event.attempt, None
    # This attempt may undo what its last pass brought about.
    task.fingerprint = None
    state.mission.attempts += 1
    state.mission.served_at = state.now
    state.attempt_rows[event.token] = AttemptRow(
        token=event.token,
        task=task.id,
        revision=task.revision,
        number=event.attempt,
        status="claimed",
        pool=event.pool,
        queue=event.queue,
        batch=event.batch,
        adapter=step.task.adapter,
        authority=event.authority,
        claimed_at=state.now,
        sent_at=state.now,
        consumed=event.consumed,
        fingerprint=required_checks.fingerprint(state, step),
    )


@_effect.register
def _released(event: e.TaskReleased, state: State) -> None:
    transitions.end(state, state.attempt(event.token), "released")
    task = state.task(event.task)
    task.pool = None
    if event.cut:
        batching.set_apart(state.mission, task)
    transitions.move(state, task, "ready")


# A worker's two events touch its attempt alone, so that its database role needs no more.
@_effect.register
def _started(event: e.TaskStarted, state: State) -> None:
    attempt = state.attempt(event.token)
    attempt.status, attempt.worker, attempt.started_at = "running", event.worker, state.now


@_effect.register
def _reported(event: e.TaskReported, state: State) -> None:
    attempt = state.attempt(event.token)
    attempt.status, attempt.report, attempt.lease_until, attempt.sent_at = "reported", event.report, None, state.now


@_effect.register
def _lost(event: e.TaskLost, state: State) -> None:
    transitions.end(state, state.attempt(event.token), "lost")
    task = state.task(event.task)
    task.losses += 1
    if task.losses >= MOST_LOSSES:
        transitions.fail(state, task, "losses")
    else:
        transitions.move(state, task, "ready")


@_effect.register
def _asked(event: e.TaskAsked, state: State) -> None:
    transitions.end(state, state.attempt(event.token), "asked")
    transitions.move(state, state.task(event.task), "blocked", Blocker(missing="information", name=event.question))


@_effect.register
def _answered(event: e.Answered, state: State) -> None:
    task = state.task(event.task)
    assert task.blocker
    task.notes = [*task.notes, (task.blocker.name, event.text)]
    transitions.move(state, task, "ready")


def _spend_hidden(state: State, attempt: AttemptRow) -> bool:
    """Count this attempt's failures at hidden checks, and say whether one has had its last."""
    failed = {item.key for item in attempt.evidence if item.hidden and item.against}
    keys = {
        required_checks.hidden_key(required)
        for required in required_checks.duties(state, attempt)
        if required.key in failed
    }
    mission = state.mission
    mission.hidden_failures = mission.hidden_failures | {key: mission.hidden_failures.get(key, 0) + 1 for key in keys}
    return any(mission.hidden_failures[key] >= mission.budget.hidden for key in keys)


@_effect.register
def _verified(event: e.TaskVerified, state: State) -> None:
    attempt, task, step = state.attempt(event.token), state.task(event.task), state.step(event.task)
    assert attempt.report
    attempt.evidence, attempt.verifier = event.evidence, event.verifier
    transitions.end(state, attempt, "passed" if event.passed else "failed")
    batching.learn(state.mission, attempt.report.seconds, event.passed)
    if event.passed:
        task.passed_token, task.fingerprint, task.outputs = attempt.token, attempt.fingerprint, attempt.report.outputs
        task.failed_token = None
        if step.task.delivers or rank(attempt.authority or "observe") >= rank("create"):
            # What comes after it may depend on its effect, which no bytes show to be the same.
            for dependent in state.tasks(step.dependents):
                dependent.fingerprint = None
        transitions.finish(state, task)
        return
    failure = digest([event.evidence, attempt.report.outputs])
    task.repeats = task.repeats + 1 if failure == task.last_failure else 1
    task.failures, task.last_failure, task.failed_token = task.failures + 1, failure, attempt.token
    able = [each for each in state.tasks(step.repairers) if each.failures + 1 < state.step(each.id).task.tries]
    if _spend_hidden(state, attempt):
        transitions.fail(state, task, "hidden")
    elif able and task.repeats < MOST_REPEATS:
        transitions.send_back(state, attempt, able)
    elif task.failures >= step.task.tries:
        transitions.fail(state, task, "attempts")
    elif task.repeats >= MOST_REPEATS:
        transitions.fail(state, task, "repeats")
    else:
        transitions.back_off(state, task)


@_effect.register
def _confirmation_asked(event: e.ConfirmationAsked, state: State) -> None:
    attempt = state.attempt(event.token)
    attempt.status, attempt.evidence, attempt.lease_until = "held", event.evidence, None
    if event.task is None:
        state.mission.blocker = event.blocker
    else:
        transitions.move(state, state.task(event.task), "blocked", event.blocker)


def _confirm(state: State, task: TaskRow | None, result: Result, words: str) -> None:
    """The operator's word is evidence. The verdict is still the verifier's."""
    attempt = state.attempt((task or state.mission).token or "")
    said: Evidence = verdict.owed(state, attempt, attempt.evidence)[0].evidence(result, words, by_operator=True)
    said = said.model_copy(update={"tree": next((item.tree for item in attempt.evidence if item.tree), None)})
    attempt.status, attempt.evidence = "reported", [*attempt.evidence, said]
    attempt.sent_at = state.now
    attempt.start_over()
    if task:
        transitions.move(state, task, "claimed")
    else:
        state.mission.blocker = None


@_effect.register
def _approved(event: e.Approved, state: State) -> None:
    task = state.task(event.task) if event.task else None
    if task is None or task.token:
        _confirm(state, task, "passed", f"confirmed by {event.by}")
    else:
        task.approved, task.in_doubt = event.digest, False
        transitions.move(state, task, "ready")


@_effect.register
def _rejected(event: e.Rejected, state: State) -> None:
    task = state.task(event.task) if event.task else None
    if task is None or task.token:
        _confirm(state, task, "failed", f"rejected by {event.by}: {event.reason}".removesuffix(": "))
    else:
        transitions.fail(state, task, "rejected")


@_effect.register
def _evaluation_requested(event: e.EvaluationRequested, state: State) -> None:
    state.mission.token = event.token
    _hand_to_a_verifier(state, event.token)


def _hand_to_a_verifier(state: State, token: str, adviser: Adviser | None = None) -> None:
    state.attempt_rows[token] = AttemptRow(
        token=token,
        task=None,
        adapter=adviser,
        revision=state.mission.revision,
        number=state.mission.revision,
        status="reported",
        claimed_at=state.now,
        sent_at=state.now,
    )


@_effect.register
def _evaluated(event: e.Evaluated, state: State) -> None:
    verified = event.evaluation.outcome == "verified"
    if event.token:
        attempt = state.attempt(event.token)
        attempt.evidence, attempt.verifier = event.evaluation.evidence, event.verifier
        _spend_hidden(state, attempt)
        transitions.end(state, attempt, "passed" if verified else "failed")
    else:
        _stop(state)
    planning.end_revision(state, event.evaluation)


@_effect.register
def _cancelled(event: e.Cancelled, state: State) -> None:
    _stop(state)
    planning.close(state, Evaluation(outcome="cancelled", deliverables=verdict.delivered(state)))


def _stop(state: State) -> None:
    tasks = state.all_tasks()
    for attempt in state.live_attempts():
        transitions.end(state, attempt, "fenced")
    for task in tasks:
        if task.status not in ("done", "failed") and not task.cause:
            transitions.move(state, task, "cancelled")
