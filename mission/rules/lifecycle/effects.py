"""What each event does to the rows."""

from datetime import datetime, timedelta
from itertools import chain

from mission.domain import events as e
from mission.domain import file_sets
from mission.domain.hosts import addresses
from mission.domain.mission_file import Budget
from mission.domain.network import endpoints
from mission.domain.plans import Planning
from mission.domain.records import Blocker, Evaluation, Result
from mission.domain.rows import AttemptKind, AttemptRow
from mission.domain.values import digest
from mission.rules import batching, budget, groups, resuming, reuse
from mission.rules.lifecycle import carry_over, growth, planning, transitions
from mission.rules.state import State
from mission.rules.verification import approval, evaluation, required_checks, verdict, visibility


def apply(state: State, event: e.Event) -> None:
    mission = state.mission
    # The events of every task come first, as the cases are tried in turn.
    match event:
        case e.TaskClaimed():
            _claimed(state, event)
        case e.TaskStarted():
            # A worker's events touch its attempt alone, so that its database role needs no more.
            attempt = state.attempt(event.token)
            attempt.status, attempt.worker, attempt.started_at = "running", event.worker, state.now
        case e.TaskReported():
            attempt = state.attempt(event.token)
            attempt.status, attempt.report = "reported", event.report
            attempt.lease_until, attempt.sent_at = None, state.now
        case e.TaskVerified():
            _verified(state, event)
        case e.TaskMetered():
            state.attempt(event.token).usage = event.usage
        case e.Created():
            _created(state, event)
        case e.PlanCommitted():
            _plan_committed(state, event)
        case e.GroupExpanded():
            growth.expand(state, event)
        case e.GroupExtended():
            growth.extend(state, event.task)
        case e.GroupRefused():
            transitions.update_tally(state, event.task, problem=event.problem)
            transitions.fail(state, state.task(event.task), "items")
        case e.GroupJoined():
            growth.join(state, event)
        case e.PlanProposed():
            _plan_proposed(state, event)
        case e.PlanApproved():
            planning.update(state, approved=True)
        case e.PlanRejected():
            planning.update(state, proposal=None)
            planning.give_up(state, f"the operator rejected the proposed plan: {event.reason}".removesuffix(": "))
        case e.ConsultationRequested():
            mission.consulting = event.token
            planning.update(state, unranked=0)
            if mission.status == "created":
                mission.blocker = None
            _add_verifier_attempt(state, event.token, event.adviser)
            # A call to a model is slow, so it must not count as a fresh report and share a verifier's batch.
            state.attempt(event.token).fence_verifiers()
        case e.Consulted():
            attempt = state.attempt(event.token)
            attempt.verifier = event.verifier
            transitions.end_attempt(state, attempt, "consulted")
            budget.charge(state, [event.usage])
            if attempt.kind == "decider":
                transitions.reorder(state, event.order)
            else:
                planning.take_answer(state, event)
        case e.Deferred():
            # Some calls getting through doesn't end an outage that stops the rest, so the waits go on growing.
            since = mission.outage_since
            budget.charge(state, event.usage)
            mission.outage_since = since
            transitions.defer(state, state.attempt(event.token), event.outage)
        case e.TaskKept():
            transitions.finish(state, state.task(event.task))
        case e.TaskRechecked():
            carry_over.recheck(state, event)
        case e.TaskTakenOver():
            carry_over.take_over(state, event)
        case e.TaskBlocked():
            transitions.set_status(state, state.task(event.task), "blocked", event.blocker)
        case e.TaskUnblocked():
            transitions.set_status(state, state.task(event.task), "ready")
        case e.TaskReleased():
            transitions.end_attempt(state, state.attempt(event.token), "released")
            task = state.task(event.task)
            task.pool = None
            if event.cut:
                batching.exclude(mission, task)
            transitions.set_status(state, task, "ready")
        case e.TaskLost():
            transitions.end_attempt(state, state.attempt(event.token), "lost")
            task = state.task(event.task)
            task.losses += 1
            if task.losses >= state.rules.most_losses:
                transitions.fail(state, task, "losses")
            else:
                transitions.set_status(state, task, "ready")
        case e.TaskAsked():
            transitions.end_attempt(state, attempt := state.attempt(event.token), "asked")
            assert attempt.report
            question = Blocker(missing="information", name=event.question, outdated=attempt.report.outdated)
            transitions.set_status(state, state.task(event.task), "blocked", question)
        case e.Answered():
            task = state.task(event.task)
            assert task.blocker
            task.notes = [*task.notes, (task.blocker.name, event.text)]
            transitions.set_status(state, task, "ready")
        case e.ConfirmationAsked():
            attempt = state.attempt(event.token)
            attempt.status, attempt.evidence, attempt.lease_until = "held", event.evidence, None
            if event.task is None:
                mission.blocker = event.blocker
            else:
                transitions.set_status(state, state.task(event.task), "blocked", event.blocker)
        case e.Approved(task=str(name)) if not (task := state.task(name)).token:
            task.approved, task.in_doubt = event.digest, False
            transitions.set_status(state, task, "ready")
        case e.Rejected(task=str(name)) if not (task := state.task(name)).token:
            state.may_extend = True
            transitions.fail(state, task, "rejected")
        case e.Approved():
            _confirm(state, event.task, "passed", f"confirmed by {event.by}")
        case e.Rejected():
            _confirm(state, event.task, "failed", f"rejected by {event.by}: {event.reason}".removesuffix(": "))
        case e.EvaluationRequested():
            mission.token = event.token
            _add_verifier_attempt(state, event.token, "evaluation")
        case e.Evaluated():
            _evaluated(state, event)
        case e.Cancelled():
            _stop(state)
            reason = f"mission {event.successor} goes on from it" if event.successor else ""
            ending = Evaluation(outcome="cancelled", reason=reason, deliverables=evaluation.delivered(state))
            planning.end_mission(state, ending)
        case _:
            raise TypeError(f"{event.type} has no effect")
    if state.is_open:
        held = mission.planning.pending_failure and mission.planning.proposal
        stuck = held or mission.blocker or (mission.waiting and not mission.ready and not mission.active)
        mission.status = "blocked" if stuck else "running"


def _created(state: State, event: e.Created) -> None:
    state.stored_request = event.request
    mission = state.mission
    mission.key, mission.objective, mission.created_at = event.key, event.request.specification.objective, state.now
    mission.rules_version, request = event.rules, event.request
    mission.params = request.specification.params
    if request.schedule:
        mission.schedule, mission.scheduled_at = request.schedule.name, datetime.fromisoformat(request.schedule.at)
    _set_budget(state, request.specification.budget)
    budget.charge(state, event.usage)
    planning.update(state, author=request.author, hosts=request.named_hosts)
    if request.author == "mcp":
        planning.give_up(state, "the MCP client has not sent one yet")


def _set_budget(state: State, limits: Budget) -> None:
    mission = state.mission
    assert mission.created_at
    mission.budget = limits
    budget.limit_attempts(mission)
    mission.deadline = mission.created_at + timedelta(seconds=limits.time) if limits.time else None


def _plan_committed(state: State, event: e.PlanCommitted) -> None:
    mission = state.mission
    # The new revision keeps some of each row.
    state.all_tasks()
    _stop(state)
    own = [planned.task for _, planned in event.tasks if event.author == "person"]
    named = {
        *endpoints(url for task in own for url in task.urls),
        *(a for task in own for a in addresses(task.network)),
    }
    hosts = sorted({*mission.planning.hosts, *named})
    mission.planning = Planning(author=event.author, hosts=hosts, replans=mission.planning.replans)
    _set_budget(state, event.budget or mission.budget)
    mission.blocker = mission.outage = mission.outage_since = None
    mission.revision, mission.status = event.revision, "running"
    mission.outcome = mission.ended_at = mission.evaluation = None
    mission.ready = mission.active = mission.waiting = mission.failed = mission.unfinished = mission.batch_size = 0
    state.step_rows, state.new_steps, state.reusable, state.due_groups = {}, [], [], []
    growth.add_plan(state, state.rules.compile(mission.id, state.request, dict(event.tasks)), set(event.redo))


def _plan_proposed(state: State, event: e.PlanProposed) -> None:
    mission = state.mission
    if mission.consulting:
        transitions.end_attempt(state, state.attempt(mission.consulting), "fenced")
    planning.update(state, proposal=event.proposal, approved=False)
    if mission.status == "failed":
        planning.update(state, pending_failure=mission.evaluation)
        mission.status, mission.outcome, mission.ended_at, mission.evaluation = "blocked", None, None, None
    elif mission.status == "created":
        mission.blocker = None


def _claimed(state: State, event: e.TaskClaimed) -> None:
    task, step = state.task(event.task), state.step(event.task)
    task.pool, task.not_before = event.pool, None
    # This attempt may undo what its last pass brought about.
    task.fingerprint = task.reused_from = None
    state.mission.attempts += 1
    state.mission.served_at = state.now
    if event.consumed_sets:
        state.add_file_sets(file_sets.split(visibility.consumed(state, step)))
    transitions.add_attempt(
        state,
        task,
        event.token,
        status="claimed",
        pool=event.pool,
        queue=event.queue,
        batch=event.batch,
        adapter=step.task.adapter,
        authority=event.authority,
        consumed=event.consumed,
        consumed_sets=event.consumed_sets,
    )


def _count_hidden_failures(state: State, attempt: AttemptRow) -> bool:
    """Count this attempt's failures at hidden checks, and say whether one has had its last."""
    failed = {item.key for item in attempt.evidence if item.hidden and item.against and not item.shortfall}
    # A check is counted by its content, so that renaming a task or reordering checks buys no more guesses.
    checks = (each for each in required_checks.of_attempt(state, attempt) if each.key in failed)
    keys = {f"{each.deliverable or ''}:{digest(each.check)[:16]}" for each in checks}
    mission = state.mission
    mission.hidden_failures = mission.hidden_failures | {key: mission.hidden_failures.get(key, 0) + 1 for key in keys}
    return any(mission.hidden_failures[key] >= mission.budget.hidden for key in keys)


def _verified(state: State, event: e.TaskVerified) -> None:
    attempt, task, step = state.attempt(event.token), state.task(event.task), state.step(event.task)
    assert attempt.report
    state.may_extend = True
    if state.mission.planning.outage_of_host:
        state.mission.outage = state.mission.outage_since = None
    attempt.evidence, attempt.verifier, state.mission.judged_at = event.evidence, event.verifier, state.now
    attempt.reuse_key, origin = reuse.shared_key(state, attempt), attempt.reused
    transitions.end_attempt(state, attempt, "passed" if event.passed else "failed")
    if not step.task.each:
        # A step that Mission adds, such as `environment`, may do no work, and says nothing of how long the others take.
        batching.resize(state.mission, attempt.report.seconds, event.passed and not step.inserted)
        task.seconds = attempt.report.seconds
    if event.passed:
        task.passed_token, task.fingerprint, task.outputs = attempt.token, attempt.fingerprint, attempt.report.outputs
        # Its last pass, checked again, has had no new effect.
        is_new = not origin or attempt.pool or task.failed_token
        task.failed_token, task.reused_from = None, origin.other_mission(state.mission.id) if origin else None
        # A group's members all have the same authority.
        doer = groups.first_pass(state, task.id) if step.task.each else None
        if is_new:
            transitions.forget_after_effect(state, task, (state.attempt(doer) if doer else attempt).authority)
        transitions.finish(state, task)
        return
    hidden_spent = _count_hidden_failures(state, attempt)
    broken = state.rules.stops_at_broken_check and any(item.broken for item in event.evidence)
    short = verdict.shortfall(event.evidence)
    if origin and not (hidden_spent or broken or short):
        # It now runs just as if there had been nothing to take. If it goes on from this work, it is told what failed.
        task.must_run, task.fingerprint = True, None
        if resuming.earlier_work(state, task.id):
            task.failed_token = attempt.token
        transitions.set_status(state, task, "ready")
        return
    if state.rules.reuses and not (step.inserted or step.task.each):
        task.fingerprint = attempt.fingerprint if reuse.has_clean_receipt(attempt) else None
    failure = digest([event.evidence, attempt.report.outputs])
    task.repeats = task.repeats + 1 if failure == task.last_failure else 1
    task.failures, task.last_failure, task.failed_token = task.failures + 1, failure, attempt.token
    repairers = (groups.passed(state, n) if n in state.mission.groups else state.tasks([n]) for n in step.repairers)
    able = [each for each in chain(*repairers) if transitions.may_repair(state, each)]
    if hidden_spent:
        transitions.fail(state, task, "hidden")
    elif broken:
        transitions.fail(state, task, "environment" if step.resolves else "broken")
    elif short:
        transitions.fail(state, task, "budget")
    elif able and task.repeats < state.rules.most_repeats:
        transitions.send_back(state, attempt, able)
    elif step.task.each or task.failures >= step.task.max_attempts:
        transitions.fail(state, task, "attempts")
    elif task.repeats >= state.rules.most_repeats:
        transitions.fail(state, task, "repeats")
    else:
        transitions.back_off(state, task)


def _confirm(state: State, name: str | None, result: Result, words: str) -> None:
    """Add the operator's answer to the evidence, and send the attempt back to a verifier for its verdict."""
    task = state.task(name) if name else None
    attempt = state.attempt((task or state.mission).token or "")
    attempt.status, attempt.evidence = "reported", [*attempt.evidence, *approval.answers(state, attempt, result, words)]
    attempt.sent_at = state.now
    attempt.fence_verifiers()
    if task:
        transitions.set_status(state, task, "claimed")
    else:
        state.mission.blocker = None


def _add_verifier_attempt(state: State, token: str, kind: AttemptKind) -> None:
    mission = state.mission
    makers = state.tasks(mission.covers.values()) if mission.ranked else []
    requires = required_checks.capabilities_of_whole(state) if kind == "evaluation" else ()
    state.attempt_rows[token] = AttemptRow(
        token=token,
        kind=kind,
        revision=state.mission.revision,
        number=state.mission.revision,
        priority=max((task.priority for task in makers), default=0),
        requires=" ".join(requires) or None,
        status="reported",
        claimed_at=state.now,
        sent_at=state.now,
    )


def _evaluated(state: State, event: e.Evaluated) -> None:
    verified = event.evaluation.outcome == "verified"
    if event.token:
        attempt = state.attempt(event.token)
        attempt.evidence, attempt.verifier = event.evaluation.evidence, event.verifier
        _count_hidden_failures(state, attempt)
        transitions.end_attempt(state, attempt, "passed" if verified else "failed")
    else:
        _stop(state)
    planning.end_revision(state, event.evaluation)


def _stop(state: State) -> None:
    """Fence every live attempt, and cancel every task that has not ended."""
    tasks = state.all_but_done_members()
    for attempt in state.live_attempts():
        transitions.end_attempt(state, attempt, "fenced")
    for task in tasks:
        if task.status not in ("done", "failed") and not task.cause:
            transitions.set_status(state, task, "cancelled")
    for name, tally in state.mission.groups.items():
        if tally.unadded:
            transitions.update_tally(state, name, added=tally.size, stopped=tally.stopped + tally.unadded)
