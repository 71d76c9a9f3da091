"""What a person can ask for. A request that can't be met is refused, with the way on."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from mission.errors import Refused
from mission.model import events as e
from mission.model.file import Budget
from mission.model.records import Planned, Request
from mission.model.rows import TaskRow
from mission.model.values import canonical
from mission.rules.guards import guard, waiting_on
from mission.rules.journal import record, settle
from mission.rules.state import State


def create(state: State, request: Request, plan: Mapping[str, Planned], key: str | None, by: str) -> None:
    record(state, e.Created(request=request, key=key, by=by))
    record(state, e.PlanCommitted(revision=1, tasks=list(plan.items()), author=request.author, by=by))
    settle(state)


def replan(
    state: State,
    plan: Mapping[str, Planned],
    revision: int,
    by: str,
    redo: Sequence[str] = (),
    budget: Budget | None = None,
) -> dict[str, str]:
    """Commit a revision, and say what becomes of each task."""
    event = e.PlanCommitted(revision=revision, tasks=list(plan.items()), redo=list(redo), budget=budget, by=by)
    guard(state, event)
    mission = state.mission
    left = budget or mission.budget
    assert mission.created_at
    if left.time and state.now >= mission.created_at + timedelta(seconds=left.time):
        raise Refused("its time budget, which counts from submission, has run out; raise it with `--budget time=...`")
    if (worst := max(mission.hidden_failures.values(), default=0)) >= left.hidden:
        raise Refused(f"a hidden check has failed {worst} times; allow more guesses with `--budget hidden=N`")
    before, done = current_plan(state), {task.id for task in state.all_tasks() if task.status == "done"}
    record(state, event)
    settle(state)
    # Only now is it known whether anything is left to attempt. A refusal discards the whole transaction.
    if mission.outcome == "budget_exhausted":
        raise Refused(f"it has made {mission.attempts} attempts; allow more with `--budget attempts=N`")

    def change(task: TaskRow) -> str:
        if task.status == "done":
            return "kept"
        if task.id not in plan:
            return "redone" if task.id in done else "to do"
        if task.id not in done:
            return "to do" if task.id in before else "new"
        unchanged = canonical(before[task.id]) == canonical(plan[task.id]) and task.id not in redo
        return "redone if its inputs change" if unchanged and task.unmet else "redone"

    return {task.id: change(task) for task in state.all_tasks()} | {n: "dropped" for n in before if n not in plan}


def repeats(created: e.Event, planned: e.Event, request: Request, plan: Mapping[str, Planned]) -> bool:
    """Whether a submission is the one that a mission began with, from whichever folder and at whichever commit."""
    assert isinstance(created, e.Created) and isinstance(planned, e.PlanCommitted)
    first = created.request.model_copy(update={"origin": request.origin, "base": request.base})
    return canonical([first, dict(planned.tasks)]) == canonical([request, dict(plan)])


def current_plan(state: State) -> dict[str, Planned]:
    steps = state.steps([task.id for task in state.all_tasks()])
    return {step.id: Planned(task=step.task, files=step.files) for step in steps if not step.inserted}


def cancel(state: State, by: str) -> None:
    if state.mission.status != "cancelled":
        record(state, e.Cancelled(by=by))


def approve(state: State, task: str | None, by: str, shown: str | None = None) -> None:
    """`shown` is the digest that the operator saw, or the start of it. Without, it is what waits now."""
    waiting = waiting_on(state, task, "approval").digest or ""
    record(state, e.Approved(task=task, digest=waiting if waiting.startswith(shown or "") else shown or "", by=by))
    settle(state)


def reject(state: State, task: str | None, by: str, reason: str = "") -> None:
    record(state, e.Rejected(task=task, reason=reason, by=by))
    settle(state)


def answer(state: State, task: str, text: str, by: str) -> None:
    record(state, e.Answered(task=task, text=text, by=by))
    settle(state)
