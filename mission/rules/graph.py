"""The shape of a plan: who makes each deliverable, and what comes after what."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from mission.domain.mission_file import Specification, Task
from mission.domain.paths import with_parents, within, without_slash
from mission.domain.plans import PlannedTask, Step
from mission.domain.templates import could_give
from mission.domain.values import grouped, share_empty_values

MOST_CYCLES = 20


def covers(specification: Specification, tasks: Mapping[str, Task]) -> dict[str, str]:
    """Map each covered deliverable to the task that makes it."""
    outputs = {without_slash(path): (name, path) for name, task in tasks.items() for path in task.outputs}
    named = {deliverable: name for name, task in tasks.items() for deliverable in task.delivers}
    found = {}
    for name, deliverable in specification.deliverables.items():
        if deliverable.file is None and name in named:
            found[name] = named[name]
        for path in with_parents(deliverable.file or ""):
            task, output = outputs.get(path, ("", ""))
            if output.endswith("/") or output == deliverable.file:
                found[name] = task
                break
    groups = {name: task for name, task in tasks.items() if task.each}
    for name, deliverable in specification.deliverables.items() if groups else ():
        if deliverable.file and name not in found:
            file = deliverable.file
            makers = {task for task in tasks if any(within(path, file) for path in tasks[task].outputs)}
            makers |= {group for group, task in groups.items() if any(could_give(path, file) for path in task.outputs)}
            # A folder that holds the outputs of one group, and of nothing else, is that group's.
            if len(makers) == 1 and makers <= groups.keys():
                found[name] = makers.pop()
    return found


def reads(specification: Specification, makers: dict[str, str]) -> dict[str, dict[str, str]]:
    """For each task that makes a deliverable, map the deliverables that its checks read to their makers."""
    found: dict[str, dict[str, str]] = {}
    for deliverable, maker in sorted(makers.items()):
        wanted = specification.deliverables[deliverable].reads
        found.setdefault(maker, {}).update((other, makers[other]) for other in wanted if other in makers)
    return found


def steps(specification: Specification, plan: Mapping[str, PlannedTask]) -> dict[str, Step]:
    """Give each planned task its place in the graph."""
    makers = covers(specification, {name: planned.task for name, planned in plan.items()})
    made = grouped((maker, deliverable) for deliverable, maker in sorted(makers.items()))
    read = reads(specification, makers)
    after = ((name, {*planned.task.needs, *read.get(name, {}).values()} - {name}) for name, planned in plan.items())
    dependents = grouped((before, name) for name, earlier in after for before in earlier)
    observed = {name: str(kind.value) for name, planned in plan.items() if (kind := planned.task.kind).observes}
    return {
        name: share_empty_values(
            Step(
                id=name,
                **vars(planned),
                sources={need: observed[need] for need in planned.task.needs if need in observed},
                deliverables=made.get(name, []),
                reads=read.get(name, {}),
                dependents=dependents.get(name, []),
            )
        )
        for name, planned in plan.items()
    }


def reachable(starts: Iterable[str], onward: Callable[[str], Iterable[str]]) -> list[str]:
    """List the starts and all that they lead to, each once and the nearest first."""
    trail = list(starts)
    seen = set(trail)
    for name in trail:
        fresh = [each for each in dict.fromkeys(onward(name)) if each not in seen]
        trail += fresh
        seen.update(fresh)
    return trail


def cycles(after: Mapping[str, list[str]]) -> Iterator[list[str]]:
    """Find separate cycles, each from a task through what it needs and back to itself."""
    remaining = dict(after)
    for _ in range(MOST_CYCLES):
        try:
            TopologicalSorter(remaining).prepare()
            return
        except CycleError as error:
            yield (cycle := error.args[1][::-1])
            remaining[cycle[0]] = [name for name in remaining[cycle[0]] if name != cycle[1]]
