"""Whether a mission's `repository`, and the tasks that edit it, make sense."""

from collections.abc import Iterator, Mapping

from mission.domain import change
from mission.domain.mission_file import Specification, Task
from mission.domain.paths import escapes
from mission.domain.values import rank
from mission.errors import Fault, Place
from mission.rules import graph

FROM_THE_TOP = "write it from the repository's top, without `..` or a leading `/`"


def of_specification(specification: Specification) -> Iterator[Fault]:
    if specification.repository:
        yield from _repository(specification)


def of_plan(specification: Specification, tasks: Mapping[str, Task], makers: Mapping[str, str]) -> Iterator[Fault]:
    editors = [name for name, task in tasks.items() if task.edits]
    if specification.repository is None:
        for name in editors:
            yield Fault(("tasks", name, "edits"), "there is no repository to edit", "add `repository:` at the top")
        return
    yield from _reserved(specification, tasks)
    for name in editors:
        place = ("tasks", name, "edits")
        yield from _globs(place, tasks[name].edits)
        if tasks[name].adapter not in ("run", "agent"):
            yield Fault(
                place, f"{'a plugin' if tasks[name].uses else 'this task'}'s edits are not kept", "use `run` or `agent`"
            )
        elif not specification.changes:
            remedy = "add a deliverable with no `file`, and name it in a task's `delivers`"
            yield Fault(place, "no deliverable asks for a change, so its edits would be thrown away", remedy)
    for name in specification.changes:
        if name in makers and not _follows_an_edit(tasks, makers[name]):
            problem = f"`{name}` is a change, and neither this task nor one that it needs has `edits`"
            yield Fault(("tasks", makers[name], "delivers"), problem, "give it `edits`, such as `[src/]`")


def _follows_an_edit(tasks: Mapping[str, Task], name: str) -> bool:
    trail = graph.reached([name], lambda each: (need for need in tasks[each].needs if need in tasks))
    return any(tasks[each].edits for each in trail)


def _repository(specification: Specification) -> Iterator[Fault]:
    repository, place = specification.repository, ("repository",)
    assert repository
    yield from _globs((*place, "protect"), repository.protect)
    for index, path in enumerate(repository.allow):
        if escapes(path):
            yield Fault((*place, "allow", index), f"`{path}` leaves the repository", FROM_THE_TOP)
        elif path.endswith("/") or "*" in path:
            yield Fault((*place, "allow", index), f"`{path}` is not one file", "name each file that may change")
    if repository.tests and (escapes(junit := repository.tests.junit) or junit == "./"):
        yield Fault((*place, "tests", "junit"), f"`{junit}` is not inside the repository", FROM_THE_TOP)
    if repository.must_pass and not repository.tests:
        yield Fault((*place, "must_pass"), "nothing runs these tests", "add `tests: {run: ..., junit: ...}`")
    if not specification.changes and (repository.tests or repository.apply != "patch"):
        key = "tests" if repository.tests else "apply"
        yield Fault((*place, key), "no deliverable is a change", f"add one with no `file`, or take `{key}` out")
    if specification.changes and rank(repository.authority) > rank(specification.ceiling):
        problem = f"`{repository.apply}` needs `{repository.authority}`, above the mission's `{specification.ceiling}`"
        yield Fault((*place, "apply"), problem, f"set `authority: {repository.authority}`, or take `authority` out")


def _globs(place: Place, patterns: list[str]) -> Iterator[Fault]:
    for index, pattern in enumerate(patterns):
        if escapes(pattern):
            yield Fault((*place, index), f"`{pattern}` leaves the repository", FROM_THE_TOP)
        elif pattern.startswith("!"):
            yield Fault((*place, index), "`!` makes no exception here", "use `protect` and `allow` for exceptions")
        else:
            try:
                change.globs([pattern])
            except ValueError:
                yield Fault((*place, index), f"`{pattern}` is not a glob", "write one such as `src/**/*.py`")


def _reserved(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    for name in (change.REVIEW, change.APPLY) if specification.changes else ():
        if name in tasks:
            yield Fault(("tasks", name), f"`{name}` is the id of a task that Mission adds", "choose another")
    for name, task in tasks.items():
        for index, path in enumerate(task.outputs):
            if change.is_patch(path):
                yield Fault(("tasks", name, "outputs", index), f"`{path}` is kept for patches", "choose another name")
