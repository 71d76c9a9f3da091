"""What workers and verifiers do. A message may be late or come twice, so a stale token is passed over in silence."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta

from mission.model import events as e
from mission.model.jobs import Consultation, Job, Review, Site
from mission.model.records import Evidence, Outage, Report, Usage
from mission.model.rows import AttemptRow
from mission.model.values import digest
from mission.rules import consulting, duties, verdict
from mission.rules.briefing import briefing, feedback
from mission.rules.guards import approval_digest
from mission.rules.journal import record, settle
from mission.rules.state import State

MOST_TAKES = 5
LONGEST_BRIEF_LEASE_SECONDS = 3


def brief_lease_seconds(lease_seconds: float) -> float:
    """For a batch, so that one whose process dies holds its tasks up only this long."""
    return min(lease_seconds, LONGEST_BRIEF_LEASE_SECONDS)


def start(state: State, tokens: Collection[str], worker: str, lease_seconds: float) -> list[Job]:
    """One of a batch is only leased. It is recorded as started once it has, so the rest can be handed back unspent."""
    found = state.attempts(tokens, with_work=True)
    free = [each for each in found if each.task and each.status == "claimed" and not each.lease_until]
    state.gather([attempt.task or "" for attempt in free])
    for attempt in free:
        if attempt.batch:
            attempt.lease_until = state.now + timedelta(seconds=brief_lease_seconds(lease_seconds))
        else:
            _begin(state, attempt, worker, lease_seconds)
    return [_job(state, attempt) for attempt in free]


def _begin(state: State, attempt: AttemptRow, worker: str, lease_seconds: float) -> None:
    if attempt.task and attempt.status == "claimed":
        record(state, e.TaskStarted(task=attempt.task, token=attempt.token, worker=worker))
        attempt.lease_until = state.now + timedelta(seconds=lease_seconds)


def report(state: State, reports: Mapping[str, Report], worker: str = "") -> None:
    for attempt in state.attempts(reports):
        if attempt.batch:
            _begin(state, attempt, worker, 0)
        if attempt.task and attempt.status == "running":
            record(state, e.TaskReported(task=attempt.task, token=attempt.token, report=reports[attempt.token]))


def go_on(state: State, token: str, rest: Collection[str], worker: str, lease_seconds: float) -> None:
    """A worker keeps the one of its batch that has turned slow, and lets the leases of those behind it end."""
    for attempt in state.attempts([token, *rest]):
        if attempt.token == token:
            _begin(state, attempt, worker, lease_seconds)
        elif attempt.status == "claimed":
            attempt.lease_until = state.now


def check_on(state: State, token: str, takes: Mapping[str, int], lease_seconds: float) -> None:
    """A verifier keeps the one of its batch that has turned slow, and sends the others on, each by itself."""
    for attempt in state.attempts(takes):
        if attempt.status != "reported" or attempt.takes != takes[attempt.token]:
            continue
        if attempt.token == token:
            attempt.lease_until = state.now + timedelta(seconds=lease_seconds)
        else:
            attempt.lease_until, attempt.sent_at = None, state.now


def take(state: State, tokens: Collection[str], verifier: str, lease_seconds: float) -> list[Review | Consultation]:
    """Lease reported attempts to a verifier. One that has nothing left to check gets its verdict here."""
    reviews: list[Review | Consultation] = []
    brief = len(tokens) > 1
    lease_seconds = brief_lease_seconds(lease_seconds) if brief else lease_seconds
    for attempt in state.attempts(tokens, with_work=True):
        if attempt.status != "reported" or (attempt.lease_until and attempt.lease_until > state.now):
            continue
        attempt.takes += 1
        attempt.lease_until = state.now + timedelta(seconds=lease_seconds)
        if attempt.task and attempt.report and attempt.report.question:
            record(state, e.TaskAsked(task=attempt.task, token=attempt.token, question=attempt.report.question))
            settle(state)
        elif attempt.report and attempt.report.outage:
            defer(state, attempt.token, attempt.takes, attempt.report.outage)
        elif attempt.consults and attempt.takes > MOST_TAKES:
            died = f"{MOST_TAKES} verifiers in a row died or stalled while asking the model"
            event = e.Consulted(token=attempt.token, result="failed", problem=died, verifier=verifier)
            consulting.conclude(state, attempt.takes, event)
        elif attempt.consults:
            reviews.append(consulting.consultation(state, attempt, _site(state)))
        elif attempt.takes > MOST_TAKES:
            died = f"{MOST_TAKES} verifiers in a row died or stalled while checking this"
            error = Evidence(kind="check", label="verification", result="error", output=died)
            judge(state, attempt.token, attempt.takes, [error], verifier)
        elif attempt.evidence or verdict.shortfall(state, attempt):
            judge(state, attempt.token, attempt.takes, [], verifier)
        else:
            reviews.append(_review(state, attempt, brief))
    return reviews


def defer(state: State, token: str, take: int, outage: Outage, usage: Sequence[Usage] = ()) -> None:
    """Put off whatever needed the model: the work, its review or the planning. It counts against nothing."""
    attempt = state.attempt(token)
    if attempt.status == "reported" and attempt.takes == take:
        record(state, e.Deferred(task=attempt.task, token=token, outage=outage, usage=list(usage)))
        settle(state)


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


def _job(state: State, attempt: AttemptRow) -> Job:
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
        brief=attempt.status == "claimed",
        briefing=briefing(request.specification, step, told) if step.task.agent or step.task.model else "",
        merging=duties.merging(state, step),
        sources=duties.sources(state, step),
        idempotency_key=digest([state.mission.id, task.id, call, task.passed_token])[:32] if call else "",
    )


def _site(state: State) -> Site:
    mission = state.mission
    assert mission.created_at
    hosts, priced = tuple(mission.planning.hosts), mission.budget.usd is not None
    return Site(mission.id, mission.revision, mission.created_at, state.request, hosts, priced)


def _review(state: State, attempt: AttemptRow, brief: bool) -> Review:
    trials = [duties.trial(state, attempt, duty) for duty in duties.duties(state, attempt) if duty.for_verifier]
    step = state.step(attempt.task) if attempt.task else None
    return Review(
        token=attempt.token,
        take=attempt.takes,
        whole=attempt.task is None,
        trials=trials,
        job=_job(state, attempt) if any(trial.duty.check.reproducible for trial in trials) else None,
        outputs=duties.produced(state, attempt),
        site=_site(state),
        step=step,
        brief=brief,
        sources=duties.sources(state, step) if step else [],
    )
