"""Admission rules for a plan's tasks, the graph that they form, and the files that they name."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from mission.domain.mission_file import READ_ONLY_INTENTS, Specification, Task
from mission.domain.path_owners import PathOwners
from mission.domain.paths import escapes, only_file, within_any, without_slash
from mission.domain.plans import Request
from mission.domain.task_kinds import BUILT_IN_ADAPTERS, TASK_KINDS
from mission.domain.templates import ITEM
from mission.domain.text import suggestion
from mission.domain.values import NAME, NAME_REMEDY, canonical, rank
from mission.errors import Fault, Place
from mission.rules import graph
from mission.rules.admission.specification_rules import escaping
from mission.rules.rule_set import Draft, Plan

# What routing knows of a task is indexed, and an entry of a Postgres index holds about 2,700 bytes.
LONGEST_DEMAND = 2000
# The keys that only some kinds of task take, each with its problem and remedy on any other.
OPTIONS = {
    "accept": ("`accept` is for `fetch`", "take it out"),
    "with": ("`with` is for plugins, agents and models", "take it out, or change `run` to `uses`"),
    "network": ("`network` is for `run` and `agent`: others have what their pool gives", "take it out"),
}


def coverage(draft: Draft) -> Iterator[Fault]:
    """Exactly one task makes each deliverable."""
    specification, tasks, makers = draft.specification, draft.tasks, draft.makers
    if not tasks:
        if draft.planned:
            yield Fault(("tasks",), "the plan is empty", "add a task that makes each deliverable")
        return
    outputs = [path for task in tasks.values() for path in task.outputs]
    for name, deliverable in specification.deliverables.items():
        if name in makers or (deliverable.file and escapes(deliverable.file)):
            continue
        if deliverable.file:
            remedy = suggestion(deliverable.file, outputs, "add it to a task's `outputs`")
            problem = f"`{name}` is not covered: no task outputs `{deliverable.file}`"
            yield Fault(("deliverables", name, "file"), problem, remedy)
        else:
            remedy = f"give it a `file` that a task outputs, or add `delivers: [{name}]` to a task"
            yield Fault(("deliverables", name), f"`{name}` is not covered: no task delivers it", remedy)
    for name, task in tasks.items():
        for index, wanted in enumerate(task.delivers):
            place = ("tasks", name, "delivers", index)
            if wanted not in specification.deliverables:
                remedy = suggestion(wanted, specification.deliverables, "`delivers` takes the ids of deliverables")
                yield Fault(place, f"there is no deliverable `{wanted}`", remedy)
            elif makers.get(wanted, name) != name:
                yield Fault(place, f"`{wanted}` is delivered by `{makers[wanted]}`", "leave it to one task")


def each_task(draft: Draft) -> Iterator[Fault]:
    """Each task has one kind, can be verified, stays within the mission's authority, and names things that exist."""
    for name, task in draft.tasks.items():
        if not NAME.fullmatch(name):
            yield Fault(("tasks", name), f"`{name}` can't be an id", NAME_REMEDY)
        yield from _kind(("tasks", name), task, draft.rules_version)
        yield from _task(draft, name, task)


def _kind(place: Place, task: Task, rules_version: int) -> Iterator[Fault]:
    kind, keys = task.kind, [key for key in TASK_KINDS if vars(task)[key] is not None]
    if len(keys) != 1:
        problem = f"it has both {' and '.join(f'`{key}`' for key in keys)}" if keys else "nothing does its work"
        yield Fault(place, problem, f"give it exactly one of {', '.join(TASK_KINDS)}")
    else:
        if kind.has_one_output and only_file(task.outputs) is None:
            problem = f"what this task's `{kind.key}` gets back goes in one file"
            yield Fault((*place, "outputs"), problem, "name exactly one file in `outputs`")
        yield from kind.faults(place, rules_version)
    if kind.requires == "plugin" and task.adapter in BUILT_IN_ADAPTERS:
        yield Fault((*place, kind.key), f"`{task.adapter}` is not a plugin", "name an `@adapter`, or use `run:`")
    for option, given in (("accept", task.accept), ("with", task.params), ("network", task.network)):
        if given and not any(option in TASK_KINDS[key].options for key in keys):
            yield Fault((*place, option), *OPTIONS[option])


def _task(draft: Draft, name: str, task: Task) -> Iterator[Fault]:
    specification, tasks, place = draft.specification, draft.tasks, ("tasks", name)
    plugin = task.kind.requires == "plugin"
    if not (task.outputs or task.delivers or task.edits or any(check.kind.counts for check in task.checks)):
        yield Fault(place, f"`{name}` can't be verified", "give it `outputs`, `checks` or `delivers`")
    if not plugin and task.authority and rank(task.authority) < rank(least := task.least_authority):
        problem = f"this task needs `{least}`, and `authority` can only raise that"
        yield Fault((*place, "authority"), problem, "take it out")
    if rank(task.least_authority) > rank(specification.ceiling):
        problem = f"it needs `{task.least_authority}`, above the mission's authority of `{specification.ceiling}`"
        remedy = f"set `authority: {task.least_authority}` at the top of a new mission"
        read_only = f"a mission that is to {specification.intent} changes nothing, so take the task out"
        yield Fault(place, problem, read_only if specification.intent in READ_ONLY_INTENTS else remedy)
    for index, need in enumerate(task.needs):
        if need not in tasks and not (task.each and need == task.each.of):
            remedy = suggestion(need, tasks, "`needs` takes the ids of tasks")
            yield Fault((*place, "needs", index), f"there is no task `{need}`", remedy)
    yield from demands(place, task)
    yield from escaping((*place, "files"), task.files)
    yield from escaping((*place, "outputs"), task.outputs)


def demands(place: Place, task: Task) -> Iterator[Fault]:
    """What a task asks of a pool can be stored and matched."""
    plugin = task.adapter if task.kind.requires == "plugin" else None
    for index, capability in enumerate(task.requires):
        if not NAME.fullmatch(ITEM.sub("0", capability) if task.each else capability):
            yield Fault((*place, "requires", index), f"`{capability}` can't be a capability", NAME_REMEDY)
    agent = task.kind.named_agent
    is_named = agent and NAME.fullmatch(ITEM.sub("0", agent) if task.each else agent)
    if task.kind.requires == "agent" and "agent" in task.params and not is_named:
        problem = f"{canonical(task.params['agent'])[:200]} can't be an agent's name"
        yield Fault((*place, "with", "agent"), problem, "write one name from the operator's [agents], as text")
    if (plugin or agent or task.requires) and len(canonical([plugin or agent, task.requires])) > LONGEST_DEMAND:
        problem = f"`{'with' if agent else 'uses'}` and `requires` come to over {LONGEST_DEMAND} characters"
        yield Fault(place, problem, "use fewer or shorter names")


def producers(draft: Draft) -> Iterator[Fault]:
    """Each path has one producer, and no task is given a fixture."""
    return overlaps(draft.specification, draft.tasks)


def overlaps(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    owners = PathOwners(specification.inputs, specification.fixtures)
    sealed = {without_slash(path) for path in specification.fixtures}
    for name, task in tasks.items():
        for index, path in enumerate(task.files):
            owners.add(path, f"`{path}`, one of the `files` of `{name}`")
            if within_any(path, sealed):
                problem = f"`{path}` is a fixture, which only checks may see"
                yield Fault(("tasks", name, "files", index), problem, "take it out of `files` or of `fixtures`")
    for name, task in tasks.items():
        for index, path in enumerate(task.outputs):
            place = ("tasks", name, "outputs", index)
            if without_slash(path) == ".":
                yield Fault(place, "the whole folder can't be an output", "name a file, or a folder such as `out/`")
            elif owner := owners.clash(path):
                yield Fault(place, f"`{path}` overlaps {owner}", "one path has one producer, so write it elsewhere")
            elif not (task.each and ITEM.search(path)):
                owners.add(path, f"the output `{path}` of `{name}`")


def cycles(draft: Draft) -> Iterator[Fault]:
    """No task comes after itself."""
    specification, tasks, makers = draft.specification, draft.tasks, draft.makers
    after = {name: task.needs for name, task in tasks.items()}
    for name, read in graph.reads(specification, makers).items():
        after[name] = [*after[name], *(maker for maker in read.values() if maker != name)]
    for cycle in graph.cycles(after):
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
        if all(need in tasks[name].needs for name, need in pairwise(cycle)):
            remedy = "take one of these `needs` out"
        else:
            remedy = "a deliverable's `reads` closes it, so move that check to the top-level `checks`"
        yield Fault(("tasks", cycle[0], "needs"), f"these form a cycle: {' -> '.join(shown)}", remedy)


def file_overlaps(request: Request, plan: Plan) -> Iterator[Fault]:
    """Once folders are listed: no task is given a fixture or a changed input, and no output lands on a given file."""
    given = PathOwners(request.inputs, request.fixtures)
    for name, planned in plan.items():
        for path, blob in planned.files.items():
            place = ("tasks", name, "files")
            if path in request.fixtures:
                yield Fault(place, f"`{path}` is a fixture, which only checks may see", "take it out of `files`")
            elif request.inputs.get(path, blob) != blob:
                problem = f"`{path}` is also an input, and differs from the stored one"
                yield Fault(place, problem, "inputs never change, so submit a new mission")
            given.add(path, f"`{path}`, one of the `files` of `{name}`")
    for name, planned in plan.items():
        for index, path in enumerate(planned.task.outputs):
            if owner := given.clash(path):
                remedy = "move that file away, or list your inputs more narrowly"
                yield Fault(("tasks", name, "outputs", index), f"`{path}` overlaps {owner}", remedy)
