"""A group's place in a plan: where its items come from, and which other tasks it affects."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from mission.domain import templates
from mission.domain.mission_file import Task
from mission.domain.paths import select, within, without_slash
from mission.domain.plans import Request, Step
from mission.domain.values import grouped


def origin(tasks: Mapping[str, Task], name: str) -> Task:
    """Follow `of` to the group that lists the items."""
    task = tasks[name]
    for _ in tasks:
        if not (task.each and task.each.of in tasks):
            break
        task = tasks[task.each.of or ""]
    return task


def may_overlap(first: str, second: str) -> bool:
    """Whether two paths could name the same file, or one a folder above the other, for some items."""
    first, second = (without_slash(templates.before_item(path)) for path in (first, second))
    return first.startswith(second) or second.startswith(first) or "." in (first, second)


def has_items_from_a_task(tasks: Mapping[str, Task], name: str) -> bool:
    """Whether a group's items may be a worker's words."""
    task = origin(tasks, name)
    outputs = [path for need in task.needs if need in tasks for path in tasks[need].outputs]
    if task.each and (file := task.each.file):
        return any(within(file, path) or templates.could_give(path, file) for path in outputs)
    for pattern in (task.each and task.each.files) or ():
        literal = pattern[: min((pattern.find(sign) for sign in "*?[" if sign in pattern), default=len(pattern))]
        unknown = (path for path in outputs if path.endswith("/") or templates.ITEM.search(path))
        if select(dict.fromkeys(outputs), pattern) or any(may_overlap(path, literal) for path in unknown):
            return True
    return False


def add_traits(mission_id: str, request: Request, steps: dict[str, Step]) -> dict[str, Step]:
    """Give groups, and the steps after them, the traits that the lifecycle needs."""
    tasks = {name: step.task for name, step in steps.items()}
    if not (groups := {name: task.each for name, task in tasks.items() if task.each}):
        return steps
    followers = grouped((each.of, name) for name, each in groups.items())
    upstream: dict[str, frozenset[str]] = {}
    paired: dict[str, frozenset[str]] = {}
    before_a_group, compiled = set[str](), dict(steps)
    order = list(TopologicalSorter({name: step.after for name, step in steps.items()}).static_order())
    for name in order:
        step, source = steps[name], groups[name].of if name in groups else None
        others = [need for need in step.after if need != source]
        upstream[name] = whole = frozenset(groups.keys() & others).union(*(upstream[need] for need in others))
        paired[name] = (paired[source] | {source}) - whole if source else frozenset()
        if source:
            upstream[name] |= upstream[source] | {source}
        traits: dict[str, object] = {"tolerant": sorted(each for each in upstream[name] if tasks[each].tolerate)}
        if name in groups:
            traits |= {"followers": sorted(followers.get(name, [])), "paired": sorted(paired[name])}
            traits |= {"rivals": _rivals(tasks, name), "items_from_a_task": has_items_from_a_task(tasks, name)}
        if any(traits.values()):
            compiled[name] = step.model_copy(update=traits)
    for name in reversed(order):
        if name in groups or name in before_a_group:
            before_a_group.update(steps[name].after)
    for name, step in compiled.items():
        if step.repairers:
            # A group gets its members once in a revision, so nothing that they come from may run again.
            kept = [each for each in step.repairers if each not in before_a_group]
            compiled[name] = step.model_copy(update={"repairers": kept})
    return compiled


def _rivals(tasks: Mapping[str, Task], group: str) -> list[str]:
    own = [path for path in tasks[group].outputs if templates.ITEM.search(path)]
    others = ((name, task) for name, task in tasks.items() if own and name != group)
    return sorted(n for n, task in others if any(may_overlap(a, b) for a in own for b in (*task.outputs, *task.files)))
