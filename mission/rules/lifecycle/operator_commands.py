"""The commands that start a mission and change its plan. One that can't be met is refused, with the remedy."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from mission.domain import events as e
from mission.domain.groups import group_of
from mission.domain.mission_file import BESIDE_THE_WORK, Budget
from mission.domain.plans import PlannedTask, Proposal, Request
from mission.domain.records import Author, Usage
from mission.domain.rows import TaskRow
from mission.domain.text import suggestion
from mission.domain.values import canonical
from mission.errors import Fault, Invalid, Refused
from mission.rules import budget as budgets
from mission.rules.lifecycle.guards import guard, require_next_revision, weakening_reasons
from mission.rules.lifecycle.journal import record, settle
from mission.rules.rule_set import Plan
from mission.rules.state import State

POLICY_ASKS = "the policy has every such plan approved"


def create(
    state: State,
    request: Request,
    plan: Plan | None,
    key: str | None,
    by: str,
    usage: Sequence[Usage] = (),
    planned_by: Author | None = None,
    policy_asks: bool | None = None,
) -> None:
    """Start a mission. Its plan is by the author of its request, unless `planned_by` names another.

    `policy_asks` is given for a plan that no operator has had in hand, which is then proposed as any untrusted one is.
    """
    author = planned_by or request.author
    # A new mission has no rows to look for.
    state.loader = None
    _require_planned(request.redo, plan or {})
    record(state, e.Created(request=request, rules=max(state.rule_sets), key=key, usage=list(usage), by=by))
    if plan is not None and author != "person" and (policy_asks is not None or weakening_reasons(state, plan)):
        propose(state, plan, 1, author, by, bool(policy_asks))
    elif plan is not None:
        record(state, e.PlanCommitted(revision=1, tasks=list(plan.items()), author=author, by=by))
    settle(state)


def _require_planned(names: Sequence[str], plan: Plan) -> None:
    groups = {name for name, planned in plan.items() if planned.task.each} if names else ()
    for name in names:
        if name not in plan and not group_of(name, groups):
            raise Refused(f"there is no task `{name}` to redo; {suggestion(name, plan, 'name one of its `tasks`')}")


def adopt_untrusted(state: State, plan: Plan, author: Author) -> dict[str, PlannedTask]:
    """Complete a plan from a model or an MCP client with the hidden checks that it was not shown. Raises Invalid."""
    before = state.plan()
    seeing = {
        canonical(check)
        for planned in before.values()
        for index, check in enumerate(planned.task.checks)
        if index not in planned.blind
    }
    # A client that wrote the specification chose its fixtures too.
    guarded = state.request.fixtures and not author == state.request.author == "mcp"
    if author != state.request.author:
        _require_known_files(state, before, plan)
    whole = {}
    for name, planned in plan.items():
        own, earlier = planned.task.checks, before[name].task.checks if name in before else []
        checks = [*own, *(check for check in earlier if check.hidden and check not in own)]
        blind = [index for index, check in enumerate(checks) if guarded and canonical(check) not in seeing]
        task = planned.task.model_copy(update={"checks": checks})
        whole[name] = PlannedTask(task=task, files=planned.files, blind=blind)
    state.rules.admit(state.request, whole)
    return whole


def _require_known_files(state: State, before: Plan, plan: Plan) -> None:
    """Refuse new files, which could be a fixture by another path, or the mission file with its hidden checks."""
    request = state.request
    checks = [*request.specification.all_checks, *(check for each in before.values() for check in each.task.checks)]
    known = {blob for each in before.values() for blob in each.files.values()}
    if request.fixtures or any(check.hidden for check in checks):
        problem, remedy = "this mission hides its checks, so it takes no new file", "write the script inside `run`"
        if new := [name for name, each in plan.items() if not known.issuperset(each.files.values())]:
            raise Invalid([Fault(("tasks", name, "files"), problem, remedy) for name in new])


def propose(state: State, plan: Plan, revision: int, author: Author, by: str, policy_asks: bool) -> None:
    """Commit an adopted plan, or leave it for the operator."""
    require_next_revision(state, revision)
    # Any plan may wait, so an older mission gets the latest protection and still passes its own audit.
    latest, carried = state.rule_sets[max(state.rule_sets)], state.request.policy
    policy_asks = policy_asks or bool(carried and carried.approve_plans)
    reasons = [*weakening_reasons(state, plan, latest), *([POLICY_ASKS] if policy_asks else [])]
    if not reasons:
        replan(state, plan, revision, by, author=author)
        return
    event = e.PlanProposed(proposal=Proposal(tasks=list(plan.items()), author=author, reasons=reasons), by=by)
    guard(state, event)
    _require_budget(state, state.mission.budget)
    record(state, event)
    settle(state)


def _require_budget(state: State, budget: Budget) -> None:
    mission = state.mission
    assert mission.created_at
    if budget.time and state.now >= mission.created_at + timedelta(seconds=budget.time):
        raise Refused("its time budget, which counts from submission, has run out; raise it with `--budget time=...`")
    if (worst := max(mission.hidden_failures.values(), default=0)) >= budget.hidden:
        raise Refused(f"a hidden check has failed {worst} times; allow more guesses with `--budget hidden=N`")


def replan(
    state: State,
    plan: Plan,
    revision: int,
    by: str,
    redo: Sequence[str] = (),
    budget: Budget | None = None,
    author: Author = "person",
    command: Literal["retry", "replan"] | None = None,
    reason: str = "",
) -> dict[str, str]:
    """Commit a revision, and say what becomes of each task."""
    mission, tasks = state.mission, list(plan.items())
    event = e.PlanCommitted(
        revision=revision,
        tasks=tasks,
        redo=list(redo),
        budget=budget,
        author=author,
        by=by,
        command=command,
        reason=reason,
    )
    guard(state, event)
    _require_budget(state, budget or mission.budget)
    before, done = state.plan(), {task.id for task in state.all_tasks() if task.status == "done"}
    record(state, event)
    settle(state)
    # Only now is it known whether anything is left to attempt. A refusal discards the whole transaction.
    if mission.outcome == "budget_exhausted":
        raise Refused(f"{budgets.describe_spent(mission)}; allow more with `--budget {budgets.spent(mission)}=N`")

    def work(planned: PlannedTask) -> str:
        beside = BESIDE_THE_WORK if state.rules.reuses else set()
        return canonical([planned.task.model_dump(exclude=beside, exclude_defaults=True), planned.files])

    def change(task: TaskRow) -> str:
        if task.status == "done":
            return "kept"
        if task.token and state.attempt(task.token).reused:
            return "checked again"
        if task.id in mission.groups and task.id in done and work(before[task.id]) == work(plan[task.id]):
            return "redone" if task.id in redo else "redone if its inputs change"
        if task.id not in plan:
            return "redone" if task.id in done else "to do"
        if task.id not in done:
            return "to do" if task.id in before else "new"
        unchanged = work(before[task.id]) == work(plan[task.id]) and task.id not in redo
        return "redone if its inputs change" if unchanged and task.unmet else "redone"

    return {task.id: change(task) for task in state.all_tasks()} | {n: "dropped" for n in before if n not in plan}


def is_same_submission(created: e.Event, second: e.Event, request: Request, plan: Plan | None) -> bool:
    """Whether a submission is the one that a mission began with, from whichever folder and at whichever commit."""
    assert isinstance(created, e.Created)
    # `--from last` names another mission each time.
    beside = ("origin", "base", "reuse", "reuse_from", "redo", "policy")
    first = created.request.model_copy(update={name: getattr(request, name) for name in beside})
    holder = second.proposal if isinstance(second, e.PlanProposed) else second
    planned = dict(holder.tasks) if isinstance(holder, e.PlanCommitted | Proposal) else None
    return canonical([first, planned]) == canonical([request, plan])


def supersede(state: State, successor: str, seen_seq: int, by: str) -> None:
    """Cancel a mission that still waits, as a new one goes on from its work as that was at `seen_seq`."""
    mission = state.mission
    if mission.seq != seen_seq:
        raise Refused(f"mission {mission.id} has just moved on; see `mission status {mission.id}`, and try again")
    if mission.outcome is None:
        record(state, e.Cancelled(by=by, successor=successor))
