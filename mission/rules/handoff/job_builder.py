"""Builds the job that a worker or a verifier is given with an attempt."""

from mission.domain.jobs import CitableSource, Consultation, Job, MissionContext, VerificationJob
from mission.domain.plans import Step
from mission.domain.rows import AttemptRow
from mission.domain.values import digest, has_side_effects
from mission.rules.handoff.briefing import briefing, feedback
from mission.rules.lifecycle.attempt_commands import verifier_retries_exhausted
from mission.rules.state import State
from mission.rules.verification import approval, required_checks, verdict, visibility

MOST_RANKED = 200


def job(state: State, attempt: AttemptRow) -> Job:
    assert attempt.task and attempt.authority
    task, step, request = state.task(attempt.task), state.step(attempt.task), state.request
    told, kind = feedback(state, task), step.task.kind
    same_request = [state.mission.id, task.id, kind.value, task.passed_token]
    return Job(
        token=attempt.token,
        name=task.id,
        task=step.task,
        attempt=attempt.number,
        authority=attempt.authority,
        approved=task.approved is not None and task.approved == approval.task_digest(state, task, attempt.authority),
        files=attempt.consumed | request.inputs,
        feedback=told,
        mission=_mission_context(state),
        patches={patch: attempt.consumed[patch.path] for patch in step.patches},
        patch=step.patch,
        briefing=briefing(request.specification, step, told) if kind.prompted else "",
        merging=approval.change_to_approve(state, step),
        sources=_sources(state, step),
        idempotency_key=digest(same_request)[:32] if has_side_effects(kind.authority) else "",
    )


def verifier_job(state: State, attempt: AttemptRow) -> VerificationJob | Consultation | None:
    """Build what a verifier has to do for a report. Return None if the verdict needs no more than the ledger holds."""
    report = attempt.report
    if verifier_retries_exhausted(attempt) or (report and (report.question or report.outage)):
        return None
    if attempt.is_consultation:
        return _consultation(state, attempt)
    if attempt.evidence or verdict.report_problems(state, attempt):
        return None
    required = [each for each in required_checks.of_attempt(state, attempt) if each.for_verifier]
    step = state.step(attempt.task) if attempt.task else None
    return VerificationJob(
        check_jobs=[visibility.check_job(state, attempt, each) for each in required],
        job=job(state, attempt) if any(each.check.kind.reruns_task for each in required) else None,
        outputs=visibility.produced(state, attempt),
        mission=_mission_context(state),
        step=step,
        sources=_sources(state, step) if step else [],
    )


def _consultation(state: State, attempt: AttemptRow) -> Consultation:
    tasks, plan, mission = state.all_tasks(), state.plan(), _mission_context(state)
    if attempt.kind == "decider":
        ready = [task.id for task in tasks if task.status == "ready" and task.id in plan][:MOST_RANKED]
        return Consultation(attempt.token, attempt.verifier_epoch, "decider", mission, {n: plan[n] for n in ready})
    return Consultation(
        token=attempt.token,
        epoch=attempt.verifier_epoch,
        adviser="planner",
        mission=mission,
        plan=plan,
        pending_failure=state.mission.planning.pending_failure,
        done=[task.id for task in tasks if task.status == "done"],
        failures={task.id: feedback(state, task) for task in tasks if task.status == "failed"},
        faults=state.mission.planning.faults,
    )


def _mission_context(state: State) -> MissionContext:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    return MissionContext(mission.id, mission.revision, mission.created_at, state.request, hosts, priced)


def _sources(state: State, step: Step) -> list[CitableSource]:
    found = []
    for need in state.tasks(step.sources):
        report = state.attempt(need.passed_token or "").report
        if report and report.observation:
            found += [CitableSource(path, blob, report.observation) for path, blob in need.outputs.items()]
    return found
