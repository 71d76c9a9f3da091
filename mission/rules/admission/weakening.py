"""What a plan from a model or an MCP client may not change without the operator.

The reasons go back to the plan's author too, so they say nothing of what a hidden check is.
"""

from collections.abc import Iterator

from mission.domain import hosts
from mission.domain.mission_file import Task
from mission.domain.templates import ITEM
from mission.domain.values import canonical, has_side_effects
from mission.rules import group_graph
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


def chosen_agents_and_models(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """Only a person chooses which agent or model does a task, and so whose key pays and which provider sees it."""
    before, after = _choices(old), _choices(new)
    for name, planned in new.items():
        if (kind := planned.task.kind).prompted and before.get(name) != after.get(name):
            chosen = canonical(planned.task.params[kind.key]) if name in after else "the default"
            yield f"`{name}` chooses its {kind.key}: {chosen}"


def added_hosts(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """Only a person names a host that a task may reach."""
    for name, planned in new.items():
        was, task = old[name].task if name in old else None, planned.task
        before = was.network if was and was.kind.key == task.kind.key else False
        is_agent = task.kind.requires == "agent"
        if not isinstance(task.network, list):
            if isinstance(before, list) and (task.network or is_agent):
                yield f"`{name}` is no longer held to its hosts"
        # With no list, an agent has all that its table allows.
        elif before is not True and not (is_agent and before is False):
            added = [each for each in task.network if not hosts.covers(before or (), *hosts.split(each))]
            yield from [f"`{name}` adds the hosts {', '.join(added)}"] if added else ()


def _choices(plan: Plan) -> dict[str, str]:
    """Describe each `with.agent` and `with.model`, with all that decides a placeholder in it."""
    tasks, choices = {name: planned.task for name, planned in plan.items()}, {}
    for name, task in tasks.items():
        if task.kind.prompted and (key := task.kind.key) in task.params:
            choice: list[object] = [key, task.params[key]]
            if task.each and ITEM.search(str(task.params[key])):
                source = group_graph.origin(tasks, name)
                is_read = source.each and (source.each.file or source.each.files)
                choice += [source.each, *(each.files for each in plan.values() if is_read and each.task is source)]
            choices[name] = canonical(choice)
    return choices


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
