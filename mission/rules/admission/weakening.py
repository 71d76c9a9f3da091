"""What a plan from a model or an MCP client may not change without the operator."""

from collections.abc import Iterator, Mapping

from mission.domain.mission_file import Task
from mission.domain.paths import within
from mission.domain.records import PlannedTask
from mission.domain.values import canonical, has_side_effects
from mission.rules.lifecycle.planning import current_plan
from mission.rules.state import State


def reasons(state: State, plan: Mapping[str, PlannedTask]) -> list[str]:
    """They go back to the plan's author too, so they say nothing of what a hidden check is."""
    earlier = current_plan(state)
    before = {name: planned.task for name, planned in earlier.items()}
    in_doubt = {task.id for task in state.all_tasks() if task.in_doubt}
    found = []
    for name, old in before.items():
        new = plan[name].task if name in plan else None
        found += [f"`{name}` {loss}" for loss in _losses(old, new, name in in_doubt)]
        skipped = [need for need in old.needs if new and need not in new.needs and before[need].checks]
        found += [f"`{name}` no longer needs `{need}`, and so its checks" for need in skipped]
    # An approval belongs to an id, and the work behind it could come back under any other.
    if gate := next((name for name, task in before.items() if _is_gate(task)), None):
        changed = (
            name for name, planned in plan.items() if not (planned.task.approval or _same(planned, earlier.get(name)))
        )
        found += [f"`{name}` is new or changed, and could get round the approval of `{gate}`" for name in changed]
    allowed = {glob for task in before.values() for glob in task.edits}
    for name, planned in plan.items() if before else ():
        own = before[name].edits if name in before else allowed
        found += [f"`{name}` widens `edits` to `{glob}`" for glob in planned.task.edits if not _inside(glob, set(own))]
    return found


def _is_gate(task: Task) -> bool:
    """Policy asks for approval by authority, and a stated one can simply be left out."""
    return task.approval or has_side_effects(task.authority or "observe")


def _same(new: PlannedTask, old: PlannedTask | None) -> bool:
    return old is not None and canonical([new.task, new.files]) == canonical([old.task, old.files])


def _losses(old: Task, new: Task | None, in_doubt: bool) -> Iterator[str]:
    for check in old.checks:
        if new is None or check not in new.checks:
            yield "loses a hidden check" if check.hidden else f"loses its check `{check.label}`"
    if old.approval and not (new and new.approval):
        yield "loses its approval"
    if old.checks and new and not ({*old.outputs} <= {*new.outputs} and {*old.delivers} <= {*new.delivers}):
        yield "no longer makes all that its checks were on"
    if new and new.idempotent and not old.idempotent:
        yield "becomes `idempotent`, so a lost attempt would run again unasked"
    if in_doubt and new is None:
        yield "is dropped, though it was cut off and may have had its effect"


def _inside(glob: str, allowed: set[str]) -> bool:
    return glob in allowed or any(folder.endswith("/") and within(glob, folder) for folder in allowed)
