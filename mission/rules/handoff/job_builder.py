"""What a worker or a verifier is handed with an attempt. Nothing here changes a mission."""

from mission.domain.jobs import Consultation, Job, MissionContext, VerificationJob
from mission.domain.rows import AttemptRow
from mission.domain.values import digest
from mission.rules.handoff.briefing import briefing, feedback
from mission.rules.lifecycle import consultations
from mission.rules.lifecycle.guards import approval_digest
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict

MOST_TAKES = 5


def verifier_retries_exhausted(attempt: AttemptRow) -> bool:
    return attempt.takes - attempt.excused > MOST_TAKES


def job(state: State, attempt: AttemptRow) -> Job:
    assert attempt.task and attempt.authority
    task, step, request = state.task(attempt.task), state.step(attempt.task), state.request
    told, call = feedback(state, task), step.task.http
    return Job(
        token=attempt.token,
        name=task.id,
        task=step.task,
        attempt=attempt.number,
        authority=attempt.authority,
        approved=task.approved is not None and task.approved == approval_digest(state, task, attempt.authority),
        files=attempt.consumed | request.inputs,
        feedback=told,
        site=_site(state),
        patch=step.patch,
        briefing=briefing(request.specification, step, told) if step.task.agent or step.task.model else "",
        merging=required_checks.merging(state, step),
        sources=required_checks.sources(state, step),
        idempotency_key=digest([state.mission.id, task.id, call, task.passed_token])[:32] if call else "",
    )


def verifier_job(state: State, attempt: AttemptRow) -> VerificationJob | Consultation | None:
    """None if the verdict needs no more than the ledger holds."""
    report = attempt.report
    if verifier_retries_exhausted(attempt) or (report and (report.question or report.outage)):
        return None
    if attempt.consults:
        return consultations.consultation(state, attempt, _site(state))
    return None if attempt.evidence or verdict.shortfall(state, attempt) else _review(state, attempt)


def _site(state: State) -> MissionContext:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    return MissionContext(mission.id, mission.revision, mission.created_at, state.request, hosts, priced)


def _review(state: State, attempt: AttemptRow) -> VerificationJob:
    check_jobs = [
        required_checks.check_job(state, attempt, required)
        for required in required_checks.duties(state, attempt)
        if required.for_verifier
    ]
    step = state.step(attempt.task) if attempt.task else None
    return VerificationJob(
        whole=attempt.task is None,
        check_jobs=check_jobs,
        job=job(state, attempt) if any(check_job.required.check.reproducible for check_job in check_jobs) else None,
        outputs=required_checks.produced(state, attempt),
        site=_site(state),
        step=step,
        sources=required_checks.sources(state, step) if step else [],
    )
