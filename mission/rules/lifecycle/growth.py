"""Adds steps to a mission's graph: all of them for a new revision, or some more while it runs."""

from collections.abc import Collection

from mission.domain.events import TasksAdded
from mission.domain.plans import PlannedTask, Step
from mission.domain.records import Demand
from mission.domain.rows import TaskRow
from mission.domain.values import canonical, share_empty_values
from mission.rules import batching
from mission.rules.lifecycle import transitions
from mission.rules.state import State
from mission.rules.verification import required_checks

# What a task keeps of an earlier revision.
CARRIED = ("pool", "attempts", "failed_token", "notes", "in_doubt", "passed_token", "fingerprint", "outputs")


def add_steps(state: State, steps: dict[str, Step], redo: Collection[str] = (), first_position: int = 0) -> None:
    """Give each step a task row in the current revision, and make ready those that wait for nothing."""
    mission, specification = state.mission, state.request.specification
    state.step_rows |= steps
    state.new_steps += steps
    mission.ranked |= any(step.task.priority for step in steps.values())
    mission.covers = mission.covers | {name: step.id for step in steps.values() for name in step.deliverables}
    mission.closing = [*mission.closing, *(step.id for step in steps.values() if step.closing)]
    sealed = (check.kind.sealed_file for step in steps.values() for check in step.task.checks)
    mission.sealed = sorted({*mission.sealed, *filter(None, sealed)})
    # Most of a plan's tasks have the same demand, and can share one object.
    demands: dict[Demand, Demand] = {}
    for position, step in enumerate(steps.values(), first_position):
        demand = Demand(
            adapter=step.task.adapter,
            requires=tuple(sorted(set(step.task.requires))),
            authority=step.task.least_authority,
            ceiling=specification.ceiling,
            repository=step.location,
            reviewed=required_checks.needs_model(specification, step),
        )
        before = state.task_rows.get(step.id)
        task = state.task_rows[step.id] = TaskRow(
            id=step.id,
            revision=mission.revision,
            position=position,
            unmet=sum(name in steps or state.task(name).status != "done" for name in step.after),
            priority=step.task.priority,
            demand=demands.setdefault(demand, demand),
            batchable=batching.is_batchable(specification, step, demand),
            **({name: getattr(before, name) for name in CARRIED} if before else {}),
        )
        if step.id in redo or (before and before.revision != mission.revision - 1):
            task.fingerprint = None
        transitions.count(state, share_empty_values(task), +1)
        if not task.unmet:
            transitions.make_ready(state, task)


def grown_plan(state: State, event: TasksAdded) -> dict[str, PlannedTask]:
    """Return the current plan with the event's tasks and needs added."""
    plan, names = state.plan(), [name for name, _ in event.tasks]
    for name in plan.keys() & event.needed_by:
        task = plan[name].task.model_copy(update={"needs": [*plan[name].task.needs, *names]})
        plan[name] = plan[name].model_copy(update={"task": task})
    return plan | dict(event.tasks)


def grow(state: State, event: TasksAdded) -> None:
    """Add tasks to the running revision, and update the steps whose needs or dependents that changes."""
    steps = state.rules.compile(state.mission.id, state.request, grown_plan(state, event))
    old = state.all_tasks()
    added = {name: steps[name] for name, _ in event.tasks}
    add_steps(state, added, redo=added, first_position=len(old))
    for task in old:
        if canonical(steps[task.id]) != canonical(state.step(task.id)):
            state.step_rows[task.id] = steps[task.id]
            state.changed_steps.add(task.id)
            task.unmet = sum(need.status != "done" for need in state.tasks(steps[task.id].after))
