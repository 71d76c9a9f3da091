"""Builds a mission's status. Outcomes are read from the stored evaluation, and never worked out here."""

from collections.abc import Collection

from mission.domain import change
from mission.domain.groups import Tally
from mission.domain.plans import RequiredCheck
from mission.domain.records import Evidence
from mission.domain.rows import AttemptRow, TaskRow
from mission.domain.task_kinds import BUILT_IN_KINDS
from mission.domain.values import rank
from mission.rules import budget, decisions, diagnosis
from mission.rules.coding import change_steps
from mission.rules.diagnosis import SYMPTOM
from mission.rules.state import State
from mission.rules.verification import challenge, required_checks
from mission.views import hints
from mission.views.blockers import list_blockers
from mission.views.spent_budgets import spent_budgets
from mission.views.status import (
    DeliverableView,
    GroupView,
    PredecessorView,
    RepositoryView,
    Status,
    TaskView,
    build_summary,
)


def build_status(state: State, only: Collection[str] | None = None) -> Status:
    """Build a mission's status. With `only`, it has just those tasks, and costs no more in a large mission."""
    mission, specification = state.mission, state.request.specification
    evaluation = mission.evaluation
    tasks = state.listed_tasks() if only is None else state.tasks(only)
    producers = state.tasks(mission.covers.values())
    tokens = (token for task in producers for token in (task.token, task.failed_token, task.passed_token) if token)
    state.attempts(list(tokens))
    whole = state.attempt(mission.token).evidence if mission.token else evaluation.evidence if evaluation else []
    whole = whole or (mission.planning.pending_failure.evidence if mission.planning.pending_failure else [])
    closing = _closing_evidence(state)
    # With no share to reach, a challenge decides nothing, and so is not listed as a check.
    deciding = [challenge.required_check(specification)] if challenge.share(specification) else []
    deliverables = {}
    for name, deliverable in specification.deliverables.items():
        producer = state.task(mission.covers[name]) if name in mission.covers else None
        judged = latest_judged_attempt(state, producer) if producer else None
        evidence = judged.evidence if judged else []
        if specification.is_change(name):
            listed = change_steps.checks_of_change(specification, name, state.steps(mission.closing))
            # A model reviews a change when its task is judged, and not again on the combined tree.
            evidence = [item for item in evidence if item.kind == "statement"] + (closing or evidence)
        else:
            listed = required_checks.of_deliverable(specification, name)
        deliverables[name] = DeliverableView(
            status=evaluation.deliverables[name].status if evaluation else "pending",
            description=deliverable.description,
            file=deliverable.file,
            task=producer and producer.id,
            tries=producer.attempts if producer else 0,
            checks=_results(listed, [*evidence, *whole]),
        )
    return Status(
        **dict(build_summary(mission)),
        reason=(evaluation.reason or None) if evaluation else None,
        author=state.request.author,
        submitter=state.request.submitter,
        challenge=next((item.challenge for item in [*closing, *whole] if item.challenge), None),
        planned_by=mission.planning.author if mission.revision else None,
        intent=specification.purpose,
        tasks=_task_views(state, tasks),
        groups={name: _group_view(tally) for name, tally in sorted(mission.groups.items())},
        deliverables=deliverables,
        checks=[
            *_symptom_results(state),
            *_results([*required_checks.of_whole(specification), *deciding], [*closing, *whole]),
            *(item for item in whole if item.key is None),
        ],
        blockers=list_blockers(mission, tasks),
        decisions=decisions.made(state),
        seq=mission.seq,
        repository=_repository_view(state),
        predecessor=_predecessor_view(state),
        outage=mission.outage,
        tokens=mission.tokens,
        usd=mission.usd,
        spent=(mission.evaluation.short_of if mission.evaluation else None) or budget.spent(mission),
        to_raise=spent_budgets(state),
    )


def task_views(state: State, names: Collection[str]) -> dict[str, TaskView]:
    return _task_views(state, state.tasks(names))


def _task_views(state: State, tasks: list[TaskRow]) -> dict[str, TaskView]:
    # One query loads them all.
    tokens = (token for task in tasks for token in (task.token, task.failed_token, _reporting_token(task)))
    state.attempts([token for token in tokens if token])
    return {task.id: _task_view(state, task) for task in tasks}


def _symptom_results(state: State) -> list[Evidence]:
    if (symptom := state.request.specification.symptom) is None:
        return []
    judged = [attempt for task in state.tasks([SYMPTOM]) if (attempt := latest_judged_attempt(state, task))]
    return _results([diagnosis.symptom_check(symptom)], judged[0].evidence if judged else [])


def _closing_evidence(state: State) -> list[Evidence]:
    """Return what the closing tasks found, unless the change has since gone back for repair."""
    judged = [latest_judged_attempt(state, task) for task in state.tasks(state.mission.closing) if not task.unmet]
    return [item for attempt in judged if attempt for item in attempt.evidence]


def _repository_view(state: State) -> RepositoryView | None:
    base, repository = state.request.base, state.request.specification.repository
    if base is None or repository is None:
        return None
    done = [task.id for task in state.tasks(state.mission.closing) if task.status == "done"]
    review = state.attempt(state.task(done[0]).passed_token or "") if done else None
    return RepositoryView(
        path=base.location,
        base=base.commit,
        prove=repository.prove,
        tree=next(item.tree for item in review.evidence if item.tree) if review else None,
        branch=change.branch(state.request, state.mission.id) if change.APPLY in done else None,
        existing_change=state.request.existing_change,
        requested_change=state.request.names is not None,
    )


def _predecessor_view(state: State) -> PredecessorView | None:
    if (predecessor := state.request.predecessor) is None:
        return None
    revised = state.tasks([name for name, work in predecessor.work.items() if work.revised])
    done = [task for task in revised if task.status == "done"]
    is_settled = done and all(task.status in ("done", "failed", "cancelled") for task in revised)
    return PredecessorView(
        mission=predecessor.mission,
        command=predecessor.command,
        feedback=[each.text for each in predecessor.feedback],
        unchanged=bool(is_settled) and all(task.outputs == predecessor.work[task.id].outputs for task in done),
    )


def latest_judged_attempt(state: State, task: TaskRow) -> AttemptRow | None:
    """Return a task's latest attempt in this revision that has evidence."""
    if task.status == "done":
        return state.attempt(task.passed_token or "")
    if task.token and state.attempt(task.token).evidence:
        return state.attempt(task.token)
    return state.attempt(task.failed_token) if task.failed_token and task.failures else None


def _results(listed: list[RequiredCheck], evidence: list[Evidence]) -> list[Evidence]:
    found = {item.key: item for item in evidence}
    return [found.get(check.key) or check.evidence(None) for check in listed]


def _group_view(tally: Tally) -> GroupView:
    counts = {name: getattr(tally, name) for name in GroupView.model_fields if name != "summary"}
    return GroupView(**counts, summary=str(tally))


def _shown_status(state: State, task: TaskRow) -> str:
    if task.token and task.status == "claimed":
        return state.attempt(task.token).status
    if task.status == "pending" and task.id in state.mission.groups:
        return "pending" if state.mission.groups[task.id].size is None else "running"
    return "skipped" if task.member_of and task.cause else task.status


def _reporting_token(task: TaskRow) -> str | None:
    """Name the attempt whose report the task's view shows parts of. Most commands' have nothing to show."""
    kind = BUILT_IN_KINDS.get(task.demand.adapter)
    if not (kind and (kind.observes or kind.requires == "agent" or rank(task.demand.authority) >= rank("communicate"))):
        return None
    return task.passed_token if task.status == "done" else task.failed_token if task.failures else None


def _task_view(state: State, task: TaskRow) -> TaskView:
    failed = task.failed_token if task.failures else None
    report = state.attempt(token).report if (token := _reporting_token(task)) else None
    return TaskView(
        observation=report.observation if report and task.status == "done" else None,
        refused_hosts=report.refused_hosts if report else [],
        warning=report.warning if report else None,
        status=_shown_status(state, task),
        group=task.member_of,
        tolerated=bool(task.member_of and task.status == "failed" and state.mission.groups[task.member_of].tolerated),
        attempts=task.attempts,
        pool=task.pool,
        seconds=task.seconds,
        reused_from=task.reused_from if task.status == "done" else None,
        hint=hints.missing_need(state, task) if task.status == "failed" else None,
        blocked_by=task.cause,
        stopped_by=task.stopped_by,
        evidence=state.attempt(failed).evidence if failed else [],
    )
