"""Whether a specification and its plan can be run and proved. Every fault is found in one pass."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from mission.domain.mission_file import BUILT_IN_ADAPTERS, DOERS, LOOKING, Specification, Task
from mission.domain.paths import escapes, only_file, with_parents, without_slash
from mission.domain.text import suggestion
from mission.domain.values import NAME, NAME_REMEDY, canonical, rank
from mission.errors import Fault, Place
from mission.rules import graph
from mission.rules.admission import check_rules, intent_rules
from mission.rules.coding import repository_rules

# What routing knows of a task is indexed, and an entry of a Postgres index holds about 2,700 bytes.
LONGEST_DEMAND = 2000
STAY_INSIDE = "use a path inside the mission file's folder, without `..` or a leading `/`"


def faults(specification: Specification, tasks: Mapping[str, Task] | None) -> list[Fault]:
    """With None for `tasks`, those of a specification that is yet to be planned."""
    found = [*_specification(specification), *intent_rules.of_specification(specification)]
    found += repository_rules.of_specification(specification)
    if tasks == {}:
        found.append(Fault(("tasks",), "the plan is empty", "add a task that makes each deliverable"))
    elif tasks:
        makers = graph.covers(specification, tasks)
        found += _coverage(specification, tasks, makers)
        for name, task in tasks.items():
            found += _task(specification, tasks, name, task)
        found += _producers(specification, tasks)
        found += _cycles(specification, tasks, makers)
        found += repository_rules.of_plan(specification, tasks, makers)
        found += intent_rules.of_plan(specification, tasks, makers)
    return found + list(check_rules.faults(specification, tasks or {}))


def _paths(place: Place, paths: list[str]) -> Iterator[Fault]:
    for index, path in enumerate(paths):
        if escapes(path):
            yield Fault((*place, index), f"`{path}` leaves the mission's folder", STAY_INSIDE)


def _specification(specification: Specification) -> Iterator[Fault]:
    yield from _paths(("inputs",), specification.inputs)
    yield from _paths(("fixtures",), specification.fixtures)
    fixtures = {without_slash(path) for path in specification.fixtures}
    for index, path in enumerate(specification.inputs):
        if "." in fixtures or fixtures.intersection(with_parents(path)):
            yield Fault(("inputs", index), f"`{path}` is also a fixture, which tasks never see", "list it only once")
    if not specification.deliverables:
        yield Fault(("deliverables",), "nothing is asked for", "add a deliverable with a `file` and `checks`")
    for name, deliverable in specification.deliverables.items():
        place = ("deliverables", name)
        if not NAME.fullmatch(name):
            yield Fault(place, f"`{name}` can't be an id", NAME_REMEDY)
        if deliverable.file and escapes(deliverable.file):
            yield Fault((*place, "file"), f"`{deliverable.file}` leaves the mission's folder", STAY_INSIDE)
        if not (specification.is_change(name) or any(check.counts for check in deliverable.checks)):
            remedy = "add one such as `run` or `contains` to its `checks`"
            veto = " (`reproducible` and `review` can only veto)" if deliverable.checks else ""
            yield Fault((*place, "checks"), f"`{name}` has no check that counts{veto}", remedy)
        for index, other in enumerate(deliverable.reads):
            if other not in specification.deliverables:
                remedy = suggestion(other, specification.deliverables, "`reads` takes the ids of deliverables")
                yield Fault((*place, "reads", index), f"there is no deliverable `{other}`", remedy)


def _coverage(specification: Specification, tasks: Mapping[str, Task], makers: dict[str, str]) -> Iterator[Fault]:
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


def _task(specification: Specification, tasks: Mapping[str, Task], name: str, task: Task) -> Iterator[Fault]:
    place = ("tasks", name)
    if not NAME.fullmatch(name):
        yield Fault(place, f"`{name}` can't be an id", NAME_REMEDY)
    if len(doers := [f"`{key}`" for key in task.doers]) != 1:
        problem = f"it has both {' and '.join(doers)}" if doers else "nothing does its work"
        yield Fault(place, problem, f"give it exactly one of {', '.join(DOERS)}")
    elif (task.model or task.source or (task.http and task.outputs)) and only_file(task.outputs) is None:
        problem = f"what this task's `{task.adapter}` gets back goes in one file"
        yield Fault((*place, "outputs"), problem, "name exactly one file in `outputs`")
    if task.accept and not task.fetch:
        yield Fault((*place, "accept"), "`accept` is for `fetch`", "take it out")
    if task.uses in BUILT_IN_ADAPTERS:
        yield Fault((*place, "uses"), f"`{task.uses}` is not a plugin", "name an `@adapter`, or use `run:`")
    if task.params and not task.uses:
        yield Fault((*place, "with"), "`with` is for plugins", "take it out, or change `run` to `uses`")
    if task.network and not task.run:
        yield Fault((*place, "network"), "`network` is for `run`: others have what their pool gives", "take it out")
    if not (task.outputs or task.delivers or task.edits or any(check.counts for check in task.checks)):
        yield Fault(place, f"`{name}` can't be verified", "give it `outputs`, `checks` or `delivers`")
    if not task.uses and task.authority and rank(task.authority) < rank(least := task.least_authority):
        problem = f"this task needs `{least}`, and `authority` can only raise that"
        yield Fault((*place, "authority"), problem, "take it out")
    if rank(task.least_authority) > rank(specification.ceiling):
        problem = f"it needs `{task.least_authority}`, above the mission's authority of `{specification.ceiling}`"
        remedy = f"set `authority: {task.least_authority}` at the top of a new mission"
        looks = f"a mission that is to {specification.intent} changes nothing, so take the task out"
        yield Fault(place, problem, looks if specification.intent in LOOKING else remedy)
    for index, need in enumerate(task.needs):
        if need not in tasks:
            remedy = suggestion(need, tasks, "`needs` takes the ids of tasks")
            yield Fault((*place, "needs", index), f"there is no task `{need}`", remedy)
    for index, capability in enumerate(task.requires):
        if not NAME.fullmatch(capability):
            yield Fault((*place, "requires", index), f"`{capability}` can't be a capability", NAME_REMEDY)
    if (task.uses or task.requires) and len(canonical([task.uses, task.requires])) > LONGEST_DEMAND:
        yield Fault(
            place, f"`uses` and `requires` come to over {LONGEST_DEMAND} characters", "use fewer or shorter names"
        )
    yield from _paths((*place, "files"), task.files)
    yield from _paths((*place, "outputs"), task.outputs)


class Claims:
    """Paths that are spoken for, to ask in one step whether another is, holds or lies in any of them."""

    def __init__(self) -> None:
        self._exact: dict[str, str] = {}
        self._above: dict[str, str] = {}

    def add(self, path: str, owner: str) -> None:
        self._exact.setdefault(without_slash(path), owner)
        for folder in with_parents(path):
            self._above.setdefault(folder, owner)

    def clash(self, path: str) -> str | None:
        return self._above.get(without_slash(path)) or next(
            (self._exact[p] for p in with_parents(path) if p in self._exact), None
        )


def _producers(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    claims = Claims()
    for path in specification.inputs:
        claims.add(path, f"the input `{path}`")
    for path in specification.fixtures:
        claims.add(path, f"the fixture `{path}`")
    sealed = {without_slash(path) for path in specification.fixtures}
    for name, task in tasks.items():
        for index, path in enumerate(task.files):
            claims.add(path, f"`{path}`, one of the `files` of `{name}`")
            if "." in sealed or sealed.intersection(with_parents(path)):
                problem = f"`{path}` is a fixture, which only checks may see"
                yield Fault(("tasks", name, "files", index), problem, "take it out of `files` or of `fixtures`")
    for name, task in tasks.items():
        for index, path in enumerate(task.outputs):
            place = ("tasks", name, "outputs", index)
            if without_slash(path) == ".":
                yield Fault(place, "the whole folder can't be an output", "name a file, or a folder such as `out/`")
            elif owner := claims.clash(path):
                yield Fault(place, f"`{path}` overlaps {owner}", "one path has one producer, so write it elsewhere")
            else:
                claims.add(path, f"the output `{path}` of `{name}`")


def _cycles(specification: Specification, tasks: Mapping[str, Task], makers: dict[str, str]) -> Iterator[Fault]:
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
