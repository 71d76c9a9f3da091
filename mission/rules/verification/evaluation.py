"""From the verdicts on its tasks to how a revision ends."""

from mission.domain.paths import under, without_folders
from mission.domain.records import Delivered, Evaluation, Evidence, Outcome, Shortfall
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.text import listed, one_line
from mission.domain.values import format_duration
from mission.rules import budget
from mission.rules.state import State
from mission.rules.verification import challenge, verdict, visibility

STOPS = {
    "attempts": "failed",
    "repeats": "failed in the same way three times running",
    "losses": "lost its worker five times",
    "hidden": "has used up its tries at a hidden check",
    "rejected": "was rejected by the operator",
    "broken": "can't be judged, as a check is broken",
    "items": "could not get its members",
    "members": "lost too many members",
    "environment": "could not be built, so nothing ran in it",
    "budget": "needs a call to a model that the budget can't pay for",
}


def _last_failure(state: State, task: TaskRow) -> list[Evidence]:
    if task.status == "done" or task.failed_token is None or not task.failures:
        return []
    return state.attempt(task.failed_token).evidence


def delivered(state: State) -> dict[str, Delivered]:
    """Say of each deliverable whether it is verified, failed or missing."""
    found = {name: Delivered(status="missing") for name in state.request.specification.deliverables}
    state.tasks(state.mission.covers.values())
    for name, maker in state.mission.covers.items():
        task = state.task(maker)
        if state.mission.closing and not state.request.specification.deliverables[name].file:
            found[name] = _after_closing(state, name, task)
        elif task.status == "done":
            files = visibility.deliverable_files(state, name)
            found[name] = Delivered(status="verified", task=maker, token=task.passed_token, files=files)
        elif _has_failed(state, name, task):
            found[name] = Delivered(status="failed", task=maker, token=task.failed_token)
        else:
            found[name] = Delivered(status="missing", task=maker)
    return found


def _has_failed(state: State, name: str, maker: TaskRow) -> bool:
    evidence = _last_failure(state, maker)
    if any(item.against and item.deliverable == name and not item.shortfall for item in evidence):
        return True
    # An audit that finishes without a word on one of its questions has failed at that question.
    report = state.attempt(maker.failed_token or "").report if evidence else None
    specification = state.request.specification
    if specification.intent != "assess" or report is None or report.error or report.exit_code:
        return False
    deliverable = specification.deliverables[name]
    outputs = report.outputs if deliverable.allow_empty else without_folders(report.outputs)
    return deliverable.file is not None and not under(outputs, deliverable.file)


def _after_closing(state: State, name: str, maker: TaskRow) -> Delivered:
    """Judge a deliverable that counts only once every closing step has passed. The first holds its files."""
    closing = state.tasks(state.mission.closing)
    review = closing[0]
    if all(task.status == "done" for task in closing):
        return Delivered(status="verified", task=maker.id, token=review.passed_token, files=review.outputs)
    if review.status == "failed":
        return Delivered(status="failed", task=maker.id, token=review.failed_token)
    built_in = {each.key for each in state.step(review.id).required or [] if each.built_in}
    against = (item for item in _last_failure(state, maker) if item.against)
    if any(item.deliverable == name or item.key in built_in for item in against):
        return Delivered(status="failed", task=maker.id, token=maker.failed_token)
    return Delivered(status="missing", task=maker.id)


def is_due(state: State) -> bool:
    """Whether the whole is ready to be judged."""
    mission = state.mission
    return state.is_open and not (mission.unfinished or mission.token or mission.planning.pending_failure)


def evaluate(state: State, attempt: AttemptRow, evidence: list[Evidence]) -> Evaluation:
    """Decide how a revision ends whose tasks are all done."""
    deliverables = delivered(state)
    if verdict.passes(state, attempt, evidence) and all(item.status == "verified" for item in deliverables.values()):
        return Evaluation(outcome="verified", reason=_tolerated(state), deliverables=deliverables, evidence=evidence)
    if short := verdict.shortfall(evidence):
        return _cut_short(state, short).model_copy(update={"evidence": evidence})
    lapsed = {item.deliverable: None for item in evidence if item.against and item.deliverable}
    deliverables |= {name: deliverables[name].model_copy(update={"status": "failed"}) for name in lapsed}
    holds = "hold" if len(lapsed) > 1 else "holds"
    reason = f"{_named(list(lapsed))} no longer {holds}" if lapsed else "a check on the whole result did not pass"
    reason += f", as it is broken{broken}" if (broken := _broken_check(evidence)) else ""
    if any(item.against and (item.key, item.kind) == (challenge.KEY, "confirmation") for item in evidence):
        reason = "the operator did not accept what the challenge found"
    return Evaluation(outcome="objective_failed", reason=reason, deliverables=deliverables, evidence=evidence)


def _cut_short(state: State, short: Shortfall) -> Evaluation:
    return Evaluation(
        outcome="budget_exhausted", reason=short.reason, deliverables=delivered(state), short_of=short.key
    )


def _broken_check(evidence: list[Evidence]) -> str:
    """Name the first broken check, as an ending for a sentence. The reason goes to models too."""
    names = ("a hidden one" if item.hidden else f"`{one_line(item.label)}`" for item in evidence if item.broken)
    return next((f" ({name})" for name in names), "")


def _tolerated(state: State) -> str:
    lossy = [(name, tally) for name, tally in sorted(state.mission.groups.items()) if tally.tolerated]
    each = ", ".join(f"{tally.failed:,} of {tally.size:,} failed in `{name}`" for name, tally in lossy[:5])
    return f"{state.mission.tolerated:,} tolerated ({each}{', ...' * (len(lossy) > 5)})" if lossy else ""


def why_stopped(state: State, task: TaskRow) -> str:
    """Say why a failed task will not be tried again."""
    tally = state.mission.groups.get(task.id)
    if tally and task.stopped_by == "items":
        return f"{STOPS['items']}: {tally.problem}"
    if tally and task.stopped_by == "members":
        too_many = f"may lose {tally.allowed or 'none'} of its members, and {tally.failed:,} of {tally.size:,} failed"
        return "has no member that passed" if tally.keeps_first else too_many
    broken = _broken_check(_last_failure(state, task)) if task.stopped_by == "broken" else ""
    return f"{STOPS[task.stopped_by or 'attempts']}{broken}"


def _named(deliverables: list[str]) -> str:
    return f"the deliverable{'s' * (len(deliverables) > 1)} " + listed([f"`{name}`" for name in deliverables], 5)


def _unpaid_call(state: State) -> Shortfall | None:
    """Find the call that a task, or a member of a failed group, was stopped for."""
    for task in state.all_but_done_members():
        is_stopped = task.status == "failed" and task.stopped_by == "budget"
        if is_stopped and state.task(task.member_of or task.id).status == "failed":
            return verdict.shortfall(_last_failure(state, task))
    return None


def early_ending(state: State) -> Evaluation | None:
    """Decide how a revision ends that can't get all its tasks done. Return None while it still can."""
    mission = state.mission
    if state.overdue:
        reason = f"its time budget of {format_duration(mission.budget.time or 0)} ran out"
        return Evaluation(outcome="timed_out", reason=reason, deliverables=delivered(state))
    if mission.planning.pending_failure:
        return None
    wants_more = not mission.active and (mission.ready or mission.status == "created")
    out_of_attempts = wants_more and mission.attempts_spent
    # A verdict that has been deferred pays again for each review that was answered.
    pays_again = mission.outage and not mission.planning.outage_of_host
    if out_of_attempts or (pays_again and budget.overspent(mission.budget, mission.tokens, mission.usd)):
        reason = budget.describe_spent(mission) or ""
        return Evaluation(outcome="budget_exhausted", reason=reason, deliverables=delivered(state))
    if mission.planning.shortfall and not mission.planning.proposal:
        return _cut_short(state, mission.planning.shortfall)
    if mission.active or mission.ready or mission.waiting or not mission.unfinished:
        return None
    if unpaid := _unpaid_call(state):
        return _cut_short(state, unpaid)
    failed = [task for task in state.all_but_done_members() if task.status == "failed" and not task.member_of]
    deliverables = delivered(state)
    if not failed:
        # It was a scheduler that ended the last members, and its database role may add no more.
        name = min(name for name, tally in mission.groups.items() if tally.unadded)
        reason = f"`{name}` was stopped, as all of its latest members were lost with their workers"
        return Evaluation(outcome="task_failed", reason=reason, deliverables=deliverables)
    if state.step(failed[0].id).precondition:
        seen_to_pass = any(item.result == "failed" and item.key for item in _last_failure(state, failed[0]))
        reason = f"the {failed[0].id} {'did not show' if seen_to_pass else 'could not be checked'}"
        return Evaluation(outcome="objective_failed", reason=reason, deliverables=deliverables)
    short = [name for name, item in deliverables.items() if item.status == "failed"]
    outcome: Outcome = "task_failed"
    if any(task.stopped_by == "hidden" for task in failed):
        outcome = "budget_exhausted"
    elif short:
        outcome = "objective_failed"
    reason = "; ".join(f"`{task.id}` {why_stopped(state, task)}" for task in failed[:5])
    more = f"; and {len(failed) - 5} more" if len(failed) > 5 else ""
    more += f"; {_named(short)} did not pass" if short else ""
    return Evaluation(outcome=outcome, reason=reason + more, deliverables=deliverables)
