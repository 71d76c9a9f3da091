"""What workers and verifiers do. A message may be late or come twice, so a stale token is passed over in silence."""

from collections.abc import Collection, Mapping
from datetime import timedelta

from mission.model import events as e
from mission.model.jobs import Job, Review, Site, Trial
from mission.model.records import Evidence, Report
from mission.model.rows import AttemptRow, TaskRow
from mission.rules import duties, verdict
from mission.rules.briefing import briefing
from mission.rules.guards import approval_digest
from mission.rules.journal import record, settle
from mission.rules.state import State

MOST_TAKES = 5


def start(state: State, tokens: Collection[str], worker: str, lease_seconds: float) -> list[Job]:
    jobs = []
    for attempt in state.attempts(tokens):
        if attempt.task and attempt.status == "claimed":
            record(state, e.TaskStarted(task=attempt.task, token=attempt.token, worker=worker))
            attempt.lease_until = state.now + timedelta(seconds=lease_seconds)
            jobs.append(_job(state, attempt))
    return jobs


def report(state: State, reports: Mapping[str, Report]) -> None:
    for attempt in state.attempts(reports):
        if attempt.task and attempt.status == "running":
            record(state, e.TaskReported(task=attempt.task, token=attempt.token, report=reports[attempt.token]))


def take(state: State, tokens: Collection[str], verifier: str, lease_seconds: float) -> list[Review]:
    """Lease reported attempts to a verifier. One that has nothing left to check gets its verdict here."""
    reviews = []
    for attempt in state.attempts(tokens):
        if attempt.status != "reported" or (attempt.lease_until and attempt.lease_until > state.now):
            continue
        attempt.takes += 1
        attempt.lease_until = state.now + timedelta(seconds=lease_seconds)
        if attempt.task and attempt.report and attempt.report.question:
            record(state, e.TaskAsked(task=attempt.task, token=attempt.token, question=attempt.report.question))
            settle(state)
        elif attempt.takes > MOST_TAKES:
            died = f"{MOST_TAKES} verifiers in a row died or stalled while checking this"
            error = Evidence(kind="check", label="verification", result="error", output=died)
            judge(state, attempt.token, attempt.takes, [error], verifier)
        elif attempt.evidence or verdict.shortfall(state, attempt):
            judge(state, attempt.token, attempt.takes, [], verifier)
        else:
            reviews.append(_review(state, attempt))
    return reviews


def judge(state: State, token: str, take: int, findings: list[Evidence], verifier: str) -> None:
    attempt = state.attempt(token)
    if attempt.status != "reported" or attempt.takes != take:
        return
    evidence = [*(attempt.evidence or verdict.account(state, attempt)), *findings]
    event: e.Event
    if blocker := verdict.confirmation(state, attempt, evidence):
        event = e.ConfirmationAsked(
            task=attempt.task, token=token, evidence=evidence, blocker=blocker, verifier=verifier
        )
    elif attempt.task:
        passed = verdict.passes(state, attempt, evidence)
        event = e.TaskVerified(task=attempt.task, token=token, passed=passed, evidence=evidence, verifier=verifier)
    else:
        event = e.Evaluated(evaluation=verdict.evaluation(state, attempt, evidence), token=token, verifier=verifier)
    record(state, event)
    settle(state)


def feedback(state: State, task: TaskRow) -> str:
    """All that a worker is told. Of a hidden check, that is only that one failed."""
    lines = []
    if task.failed_token:
        last = state.attempt(task.failed_token)
        own = last.task == task.id
        lines.append(f"Attempt {last.number} failed." if own else "The change failed its review on the combined tree.")
        for item in last.evidence:
            if item.against and not item.hidden:
                lines += [
                    f"{item.label}: {'could not be checked' if item.result == 'error' else 'failed'}",
                    item.output,
                ]
                if item.kind == "receipt" and last.report:
                    lines.append(last.report.statement)
        if any(item.against and item.hidden for item in last.evidence):
            lines.append("A hidden check failed.")
    for question, answer in task.notes:
        lines += [f"You asked: {question}", f"The operator answered: {answer}"]
    return "".join(f"{line.rstrip()}\n" for line in lines if line)


def _job(state: State, attempt: AttemptRow) -> Job:
    assert attempt.task and attempt.authority
    task, step, request = state.task(attempt.task), state.step(attempt.task), state.request
    told = feedback(state, task)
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
        briefing=briefing(request.specification, step, told) if step.task.agent else "",
        merging=duties.merging(state, step),
    )


def _site(state: State) -> Site:
    mission = state.mission
    assert mission.created_at
    return Site(mission.id, mission.revision, mission.created_at, state.request)


def _review(state: State, attempt: AttemptRow) -> Review:
    trials = [
        Trial(
            duty=duty,
            files=duties.check_folder(state, attempt, duty),
            cases=state.request.fixtures.get(duty.check.cases.file) if duty.check.cases else None,
        )
        for duty in duties.duties(state, attempt)
        if duty.for_verifier
    ]
    return Review(
        token=attempt.token,
        take=attempt.takes,
        whole=attempt.task is None,
        trials=trials,
        job=_job(state, attempt) if any(trial.duty.check.reproducible for trial in trials) else None,
        outputs=duties.produced(state, attempt),
        site=_site(state),
        step=state.step(attempt.task) if attempt.task else None,
    )
