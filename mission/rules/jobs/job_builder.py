"""Builds the job that a worker or a verifier is given."""

from dataclasses import replace

from mission.domain.jobs import CitableSource, Consultation, Job, MissionContext, Reuse, VerificationJob
from mission.domain.plans import PlannedTask, RequiredCheck, Step
from mission.domain.rows import AttemptRow
from mission.domain.values import digest, has_side_effects
from mission.rules import environments, groups, resuming, reuse
from mission.rules.coding import change_evidence
from mission.rules.jobs import challenge_job, prompts
from mission.rules.lifecycle.attempt_commands import verifier_retries_exhausted
from mission.rules.state import State
from mission.rules.verification import approval, challenge, required_checks, verdict, visibility

MOST_RANKED = 200


def job(state: State, attempt: AttemptRow) -> Job:
    assert attempt.task and attempt.authority
    task, step, request = state.task(attempt.task), groups.step(state, attempt.task), state.request
    told, kind = prompts.feedback(state, task), step.task.kind
    consumed = state.consumed(attempt)
    files = consumed | visibility.inputs(request, step)
    failures = prompts.tolerated_failures(state, groups.tolerated(state, step.tolerant))
    if step.member and kind.requires == "model" and step.member.listed_in not in (step.task.inputs or ()):
        # Each of n calls would otherwise be sent all n items.
        files.pop(step.member.listed_in or "", None)
    if (prior := resuming.prior_work(state, task, step)) and kind.requires == "model":
        files |= prior.declared_by(step.task)
    same_request = [state.mission.id, task.id, kind.value, task.passed_token]
    return Job(
        token=attempt.token,
        name=task.id,
        task=step.task,
        attempt=attempt.number,
        authority=attempt.authority,
        approved=task.approved is not None and task.approved == approval.task_digest(state, task, attempt.authority),
        files=files,
        failures=failures,
        variables=visibility.variables(request, step),
        environment=environments.lock(state, step),
        feedback=told,
        mission=_mission_context(state),
        patches={patch: consumed[patch.path] for patch in step.patches},
        patch=step.patch,
        briefing=prompts.briefing(request.specification, step, told, failures, prior) if kind.prompted else "",
        merging=approval.change_to_approve(state, step),
        sources=_sources(state, step),
        idempotency_key=digest(same_request)[:32] if has_side_effects(kind.authority) else "",
        approved_setups=change_evidence.approved_setups(state, attempt),
        reuse=_reuse(state, attempt, step) if reuse.is_reusable(state, attempt) else None,
        prior=prior,
    )


def _reuse(state: State, attempt: AttemptRow, step: Step) -> Reuse:
    prompt = (
        prompts.briefing(state.request.specification, step, "", "", with_checks=False)
        if step.task.kind.prompted
        else ""
    )
    return Reuse(*reuse.sources(state, attempt), prompt)


def verification_or_consultation(state: State, attempt: AttemptRow) -> VerificationJob | Consultation | None:
    """Build what a verifier has to do for a report. Return None if the verdict needs no more than the ledger holds."""
    report = attempt.report
    if verifier_retries_exhausted(attempt) or (report and (report.question or report.outage)):
        return None
    if attempt.is_consultation:
        return _consultation(state, attempt)
    # After the operator has answered a gate, the checks behind it are still to be run.
    tried = {item.key for item in attempt.evidence}
    required = [each for each in required_checks.of_attempt(state, attempt) if each.for_verifier]
    required = [each for each in required if each.key not in tried]
    if (attempt.evidence and not required) or not verdict.is_clean(state, attempt, attempt.evidence):
        return None
    if attempt.task in state.mission.groups and not required:
        return None
    found = verification_job(state, attempt, required)
    if any(each.key == challenge.KEY for each in required):
        return replace(found, challenge=challenge_job.build(state, attempt, verification_job))
    return found


def verification_job(state: State, attempt: AttemptRow, required: list[RequiredCheck]) -> VerificationJob:
    """Build the job that runs these checks on an attempt's stored bytes."""
    step = groups.step(state, attempt.task) if attempt.task else None
    lost = groups.tolerated(state, step.tolerant if step else sorted(state.mission.groups))
    lost += attempt.report.tolerated if step and step.task.each and attempt.report else []
    return VerificationJob(
        check_jobs=[visibility.check_job(state, attempt, each) for each in required],
        job=job(state, attempt) if any(each.check.kind.reruns_task for each in required) else None,
        outputs=visibility.produced(state, attempt),
        mission=_mission_context(state),
        step=step,
        sources=_sources(state, step) if step else [],
        approved_setups=change_evidence.approved_setups(state, attempt),
        exceptions=change_evidence.earlier_exceptions(state, attempt),
        failures=prompts.tolerated_failures(state, lost),
        edits=change_evidence.edits_by_a_person(state, attempt),
        untrusted=bool(step and environments.is_untrusted(state, step)),
        is_reused=bool(attempt.reused),
    )


def _consultation(state: State, attempt: AttemptRow) -> Consultation:
    tasks, plan, mission = state.all_tasks(), state.plan(), _mission_context(state)
    if attempt.kind == "decider":
        ready = [task.id for task in tasks if task.status == "ready" and (task.member_of or task.id) in plan]
        ranked: dict[str, PlannedTask] = {step.id: step for step in state.steps(ready[:MOST_RANKED])}
        return Consultation(attempt.token, attempt.verifier_epoch, "decider", mission, ranked)
    return Consultation(
        token=attempt.token,
        epoch=attempt.verifier_epoch,
        adviser="planner",
        mission=mission,
        plan=plan,
        pending_failure=state.mission.planning.pending_failure,
        done=[task.id for task in tasks if task.status == "done"],
        failures={task.id: prompts.feedback(state, task) for task in tasks if task.status == "failed"},
        faults=state.mission.planning.faults,
    )


def _mission_context(state: State) -> MissionContext:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    lock = environments.lock(state, None)
    metered = priced or mission.budget.tokens is not None
    known = (mission.id, mission.revision, mission.created_at, state.request)
    return MissionContext(*known, hosts, priced, lock, metered, mission.planning.unpriced)


def _sources(state: State, step: Step) -> list[CitableSource]:
    found = []
    several = {name for name in step.sources if name in state.mission.groups}
    for need in [
        *state.tasks([n for n in step.sources if n not in several]),
        *(m for n in sorted(several) for m in groups.passed(state, n)),
    ]:
        report = state.attempt(need.passed_token or "").report
        if report and report.observation:
            found += [CitableSource(path, blob, report.observation) for path, blob in need.outputs.items()]
    return found
