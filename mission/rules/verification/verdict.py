"""From evidence to a verdict, and from verdicts to an evaluation. Whatever is not shown to pass, fails."""

from mission.domain.jobs import RequiredCheck
from mission.domain.mission_file import SYMPTOM
from mission.domain.paths import under, with_parents
from mission.domain.records import Blocker, Delivered, Evaluation, Evidence, Files, Outcome
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.values import digest, format_duration
from mission.rules.lifecycle import planning
from mission.rules.state import State
from mission.rules.verification import required_checks

STOPS = {
    "attempts": "failed",
    "repeats": "failed in the same way three times running",
    "losses": "lost its worker five times",
    "hidden": "has used up its tries at a hidden check",
    "rejected": "was rejected by the operator",
}


def shortfall(state: State, attempt: AttemptRow) -> list[str]:
    """What is wrong with a report before any check looks at it."""
    if attempt.task is None:
        return []
    report, step = attempt.report, state.step(attempt.task)
    assert report
    if report.error is not None:
        return [report.error]
    if report.outage:
        return [report.outage.reason]
    problems = [f"exited with code {report.exit_code}"] if report.exit_code else []
    asked = (state.request.specification.deliverables[name].file for name in step.deliverables)
    wanted = dict.fromkeys([*step.outputs, *(path for path in asked if path and f"{path}/" not in step.outputs)])
    problems += [f"`{path}` is missing" for path in wanted if not under(report.outputs, path)]
    declared = set(step.outputs)
    for path in report.outputs:
        plain = not {"", ".", ".."}.intersection(path.split("/"))
        if not plain or not (
            path in declared or any(f"{folder}/" in declared for folder in list(with_parents(path))[1:])
        ):
            problems.append(f"`{path}` is not one of its outputs")
    return problems


def account(state: State, attempt: AttemptRow) -> list[Evidence]:
    """What the worker said, and what the runtime saw it do."""
    if attempt.report is None:
        return []
    said = attempt.report.statement
    statement = [Evidence(kind="statement", label="the worker said", output=said)] if said else []
    if usage := attempt.report.usage:
        statement.append(Evidence(kind="receipt", label="the agent" if usage.agent else "the model", output=str(usage)))
    if seen := attempt.report.observation:
        statement.append(Evidence(kind="observation", label="the worker saw", output=str(seen), observation=seen))
    if problems := shortfall(state, attempt):
        return [*statement, Evidence(kind="receipt", label="the work", result="failed", output="\n".join(problems))]
    ending = attempt.report.receipt or ("returned" if attempt.report.exit_code is None else "exited with code 0")
    return [*statement, Evidence(kind="receipt", label="the work", output=ending)]


def clean(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    return not shortfall(state, attempt) and not any(item.against for item in evidence)


def owed(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> list[RequiredCheck]:
    """The checks that have not passed. What the worker said or saw answers none of them, as it has no key."""
    shown = {(item.key, item.kind) for item in evidence if item.result == "passed"}
    return [
        required
        for required in required_checks.duties(state, attempt)
        if not (required.for_verifier and (required.key, required.kind) in shown)
        and not (required.check.confirm and (required.key, "confirmation") in shown)
    ]


def passes(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> bool:
    return clean(state, attempt, evidence) and not owed(state, attempt, evidence)


def confirmation(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> Blocker | None:
    """The next question for the operator, once nothing else stands in the way."""
    left = owed(state, attempt, evidence)
    if not left or not clean(state, attempt, evidence) or not all(required.check.confirm for required in left):
        return None
    # An inserted review goes to the operator only once the verifier has tried it.
    tried = {item.key: item for item in evidence}
    if any(required.inserted and required.key not in tried for required in left):
        return None
    files = required_checks.subject(state, attempt, left[0])
    return Blocker(
        missing="approval",
        name=left[0].check.confirm or "",
        detail=dossier(evidence) if attempt.task and state.step(attempt.task).inserted else "\n".join(hashes(files)),
        digest=digest([left[0].key, left[0].check, files]),
    )


def hashes(files: Files) -> list[str]:
    """Files as the operator is shown them."""
    return [f"{path}  sha256:{blob.sha256}" for path, blob in sorted(files.items())[:20]]


def dossier(evidence: list[Evidence]) -> str:
    """A change as the operator is shown it: what each check found, and then the diff."""
    lines = [
        f"{item.result or 'not shown'}: {item.label}" + (f"\n  {item.output}" if _is_remark(item) else "")
        for item in evidence
        if item.key
    ]
    return "\n".join([*lines, *(f"\n{item.output}" for item in evidence if item.changed)])


def _is_remark(item: Evidence) -> bool:
    return bool(item.output and not item.changed and (item.key or "").startswith(required_checks.INSERTED_KEY))


def last_evidence(state: State, task: TaskRow) -> list[Evidence]:
    if task.status == "done" or task.failed_token is None or not task.failures:
        return []
    return state.attempt(task.failed_token).evidence


def delivered(state: State) -> dict[str, Delivered]:
    found = {name: Delivered(status="missing") for name in state.request.specification.deliverables}
    state.tasks(state.mission.covers.values())
    for name, maker in state.mission.covers.items():
        task = state.task(maker)
        if state.request.specification.is_change(name):
            found[name] = _changed(state, name, task)
        elif task.status == "done":
            files = required_checks.deliverable_files(state, name)
            found[name] = Delivered(status="verified", task=maker, token=task.passed_token, files=files)
        elif _fell_short(state, name, task):
            found[name] = Delivered(status="failed", task=maker, token=task.failed_token)
        else:
            found[name] = Delivered(status="missing", task=maker)
    return found


def _fell_short(state: State, name: str, maker: TaskRow) -> bool:
    evidence = last_evidence(state, maker)
    if any(item.against and item.deliverable == name for item in evidence):
        return True
    # An audit that finishes without a word on one of its questions has failed at that question.
    report = state.attempt(maker.failed_token or "").report if evidence else None
    specification = state.request.specification
    if specification.intent != "assess" or report is None or report.error or report.exit_code:
        return False
    return (path := specification.deliverables[name].file) is not None and not under(report.outputs, path)


def _changed(state: State, name: str, maker: TaskRow) -> Delivered:
    """A change counts once it has passed beside all the others, and has been applied."""
    closing = required_checks.closing(state)
    review = closing[0]
    if all(task.status == "done" for task in closing):
        return Delivered(status="verified", task=maker.id, token=review.passed_token, files=review.outputs)
    if review.status == "failed":
        return Delivered(status="failed", task=maker.id, token=review.failed_token)
    against = (item for item in last_evidence(state, maker) if item.against)
    if any(item.deliverable == name or (item.key or "").startswith(required_checks.INSERTED_KEY) for item in against):
        return Delivered(status="failed", task=maker.id, token=maker.failed_token)
    return Delivered(status="missing", task=maker.id)


def is_due(state: State) -> bool:
    """Whether the whole is ready to be judged."""
    mission = state.mission
    return state.open and not (mission.unfinished or mission.token or mission.planning.setback)


def evaluation(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> Evaluation:
    """The ending of a revision whose tasks are all done."""
    deliverables = delivered(state)
    if passes(state, attempt, evidence) and all(item.status == "verified" for item in deliverables.values()):
        return Evaluation(outcome="verified", deliverables=deliverables, evidence=evidence)
    lapsed = {item.deliverable: None for item in evidence if item.against and item.deliverable}
    deliverables |= {name: deliverables[name].model_copy(update={"status": "failed"}) for name in lapsed}
    reason = f"{_named(list(lapsed))} no longer holds" if lapsed else "a check on the whole result did not pass"
    return Evaluation(outcome="objective_failed", reason=reason, deliverables=deliverables, evidence=evidence)


def _named(deliverables: list[str]) -> str:
    more = f" and {len(deliverables) - 5} more" if len(deliverables) > 5 else ""
    return "the deliverable " + ", ".join(f"`{name}`" for name in deliverables[:5]) + more


def dead_end(state: State) -> Evaluation | None:
    """The ending of a revision that can't get all its tasks done, if it has come to that."""
    mission = state.mission
    if state.overdue:
        reason = f"its time budget of {format_duration(mission.budget.time or 0)} ran out"
        return Evaluation(outcome="timed_out", reason=reason, deliverables=delivered(state))
    if mission.planning.setback:
        return None
    wants_more = not mission.active and (mission.ready or mission.status == "created")
    tried_out = wants_more and mission.tried_out
    # A verdict that has been put off pays again for each review that was answered.
    if tried_out or (mission.outage and planning.overspent(mission.budget, mission.tokens, mission.usd)):
        reason = planning.exhausted(mission) or ""
        return Evaluation(outcome="budget_exhausted", reason=reason, deliverables=delivered(state))
    if mission.active or mission.ready or mission.waiting or not mission.unfinished:
        return None
    failed = [task for task in state.all_tasks() if task.status == "failed"]
    deliverables = delivered(state)
    if state.request.specification.symptom and failed[0].id == SYMPTOM:
        seen_to_pass = any(item.result == "failed" and item.key for item in last_evidence(state, failed[0]))
        reason = "the symptom did not show" if seen_to_pass else "the symptom could not be checked"
        return Evaluation(outcome="objective_failed", reason=reason, deliverables=deliverables)
    short = [name for name, item in deliverables.items() if item.status == "failed"]
    outcome: Outcome = "task_failed"
    if any(task.stopped_by == "hidden" for task in failed):
        outcome = "budget_exhausted"
    elif short:
        outcome = "objective_failed"
    reason = "; ".join(f"`{task.id}` {STOPS[task.stopped_by or 'attempts']}" for task in failed[:5])
    more = f"; and {len(failed) - 5} more" if len(failed) > 5 else ""
    more += f"; {_named(short)} did not pass" if short else ""
    return Evaluation(outcome=outcome, reason=reason + more, deliverables=deliverables)
