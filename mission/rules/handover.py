"""What a worker or a verifier is handed with an attempt. Nothing here changes a mission."""

from mission.model.jobs import Consultation, Job, Review, Site
from mission.model.rows import AttemptRow
from mission.model.values import digest
from mission.rules import consulting, duties, verdict
from mission.rules.briefing import briefing, feedback
from mission.rules.guards import approval_digest
from mission.rules.state import State

MOST_TAKES = 5


def is_deadly(attempt: AttemptRow) -> bool:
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
        merging=duties.merging(state, step),
        sources=duties.sources(state, step),
        idempotency_key=digest([state.mission.id, task.id, call, task.passed_token])[:32] if call else "",
    )


def errand(state: State, attempt: AttemptRow) -> Review | Consultation | None:
    """None if the verdict needs no more than the ledger holds."""
    report = attempt.report
    if is_deadly(attempt) or (report and (report.question or report.outage)):
        return None
    if attempt.consults:
        return consulting.consultation(state, attempt, _site(state))
    return None if attempt.evidence or verdict.shortfall(state, attempt) else _review(state, attempt)


def _site(state: State) -> Site:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    return Site(mission.id, mission.revision, mission.created_at, state.request, hosts, priced)


def _review(state: State, attempt: AttemptRow) -> Review:
    trials = [duties.trial(state, attempt, duty) for duty in duties.duties(state, attempt) if duty.for_verifier]
    step = state.step(attempt.task) if attempt.task else None
    return Review(
        whole=attempt.task is None,
        trials=trials,
        job=job(state, attempt) if any(trial.duty.check.reproducible for trial in trials) else None,
        outputs=duties.produced(state, attempt),
        site=_site(state),
        step=step,
        sources=duties.sources(state, step) if step else [],
    )
