"""What a plan from a model or an MCP client may not change without the operator.

The reasons go back to the plan's author too, so they say nothing of what a hidden check is.
"""

from collections.abc import Iterator

from mission.domain.mission_file import Task
from mission.domain.values import canonical, has_side_effects
from mission.rules.rule_set import Plan


def lost_checks(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """A task keeps its checks and its approval, and still comes after the checked tasks that it needed."""
    for name, before in old.items():
        after = new[name].task if name in new else None
        yield from (f"`{name}` {loss}" for loss in _losses(before.task, after, name in in_doubt))
        for need in before.task.needs:
            if after and need not in after.needs and old[need].task.checks:
                yield f"`{name}` no longer needs `{need}`, and so its checks"


def bypassed_approvals(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """An approval belongs to an id, so the work behind it must not come back under another."""
    tasks = {name: planned.task for name, planned in old.items()}
    # The policy asks for approval by authority, and a new plan could simply leave the stated one out.
    gates = [name for name, task in tasks.items() if task.approval or has_side_effects(task.authority or "observe")]
    for name, planned in new.items() if gates else ():
        same = name in old and canonical([planned.task, planned.files]) == canonical([old[name].task, old[name].files])
        if not (planned.task.approval or same):
            yield f"`{name}` is new or changed, and could get round the approval of `{gates[0]}`"


def _losses(old: Task, new: Task | None, in_doubt: bool) -> Iterator[str]:
    for check in old.checks:
        if new is None or check not in new.checks:
            yield "loses a hidden check" if check.hidden else f"loses its check `{check.kind.label}`"
    if old.approval and not (new and new.approval):
        yield "loses its approval"
    if old.checks and new and not ({*old.outputs} <= {*new.outputs} and {*old.delivers} <= {*new.delivers}):
        yield "no longer makes all that its checks were on"
    if new and new.idempotent and not old.idempotent:
        yield "becomes `idempotent`, so a lost attempt would run again unasked"
    if new and new.allow_empty and not old.allow_empty:
        yield "gains `allow_empty`, so it could pass with no files"
    if in_doubt and new is None:
        yield "is dropped, though it was cut off and may have had its effect"
