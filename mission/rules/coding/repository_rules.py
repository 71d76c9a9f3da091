"""Admission and weakening rules for a mission's `repository`, and for the tasks that edit it."""

from collections.abc import Iterator
from contextlib import suppress

from mission.domain import change
from mission.domain.paths import escapes, globs, within
from mission.domain.plans import Request
from mission.domain.records import Files
from mission.domain.values import rank
from mission.errors import Fault, Place
from mission.rules.rule_set import Draft, Plan

FROM_THE_TOP = "write it from the repository's top, without `..` or a leading `/`"


def of_plan(draft: Draft) -> Iterator[Fault]:
    """Tasks edit only where a change is asked for, each change has an editor, and none takes a reserved name."""
    specification, tasks, makers = draft.specification, draft.tasks, draft.makers
    editors = [name for name, task in tasks.items() if task.edits]
    if specification.repository is None:
        for name in editors:
            yield Fault(("tasks", name, "edits"), "there is no repository to edit", "add `repository:` at the top")
        return
    for name in (change.REVIEW, change.APPLY) if specification.changes else ():
        if name in tasks:
            yield Fault(("tasks", name), f"`{name}` is the id of a task that Mission adds", "choose another")
    for name, task in tasks.items():
        for index, path in enumerate(task.outputs):
            if change.is_reserved(path):
                yield Fault(("tasks", name, "outputs", index), f"`{path}` is kept for patches", "choose another name")
    for name in editors:
        place = ("tasks", name, "edits")
        yield from _globs(place, tasks[name].edits)
        if "edits" not in (kind := tasks[name].kind).options:
            whose = "a plugin" if kind.requires == "plugin" else "this task"
            yield Fault(place, f"{whose}'s edits are not kept", "use `run` or `agent`")
        elif not specification.changes:
            remedy = "add a deliverable with no `file`, and name it in a task's `delivers`"
            yield Fault(place, "no deliverable asks for a change, so its edits would be thrown away", remedy)
    for name in specification.changes:
        if name in makers and not any(tasks[each].edits for each in draft.with_needs([makers[name]])):
            problem = f"`{name}` is a change, and neither this task nor one that it needs has `edits`"
            yield Fault(("tasks", makers[name], "delivers"), problem, "give it `edits`, such as `[src/]`")


def of_specification(draft: Draft) -> Iterator[Fault]:
    """The paths of `repository` stay inside it, and its keys fit the deliverables and the authority."""
    specification, place = draft.specification, ("repository",)
    if (repository := specification.repository) is None:
        return
    yield from _globs((*place, "protect"), repository.protect)
    for index, path in enumerate(repository.allow):
        if escapes(path):
            yield Fault((*place, "allow", index), f"`{path}` leaves the repository", FROM_THE_TOP)
        elif path.endswith("/") or "*" in path:
            yield Fault((*place, "allow", index), f"`{path}` is not one file", "name each file that may change")
    if repository.tests and (junit := repository.tests.junit) and (escapes(junit) or junit == "./"):
        yield Fault((*place, "tests", "junit"), f"`{junit}` is not inside the repository", FROM_THE_TOP)
    if repository.must_pass and not repository.tests:
        yield Fault((*place, "must_pass"), "nothing runs these tests", "add `tests: COMMAND`")
    if not specification.changes and (repository.tests or repository.apply != "patch"):
        key = "tests" if repository.tests else "apply"
        yield Fault((*place, key), "no deliverable is a change", f"add one with no `file`, or take `{key}` out")
    if specification.changes and rank(repository.authority) > rank(specification.ceiling):
        problem = f"`{repository.apply}` needs `{repository.authority}`, above the mission's `{specification.ceiling}`"
        yield Fault((*place, "apply"), problem, f"set `authority: {repository.authority}`, or take `authority` out")


def of_proof(draft: Draft) -> Iterator[Fault]:
    """The globs of `tests` and `setup` can be read, and there is something to run for what `prove` asks."""
    specification, place = draft.specification, ("repository",)
    if (repository := specification.repository) is None:
        return
    yield from _globs((*place, "setup", "again_if"), repository.again_if)
    if repository.tests:
        yield from _globs((*place, "tests", "paths"), repository.tests.paths)
    elif repository.prove != "must-pass":
        for name in specification.changes:
            if not any(check.kind.counts for check in specification.deliverables[name].checks):
                problem = f"`{repository.prove}` needs tests, and nothing tests `{name}`"
                yield Fault((*place, "prove"), problem, "add `tests: COMMAND`")


def _globs(place: Place, patterns: list[str]) -> Iterator[Fault]:
    for index, pattern in enumerate(patterns):
        if escapes(pattern):
            yield Fault((*place, index), f"`{pattern}` leaves the repository", FROM_THE_TOP)
        elif pattern.startswith("!"):
            yield Fault((*place, index), "`!` makes no exception here", "use `protect` and `allow` for exceptions")
        else:
            try:
                globs([pattern])
            except ValueError:
                yield Fault((*place, index), f"`{pattern}` is not a glob", "write one such as `src/**/*.py`")


def of_files(request: Request, plan: Plan) -> Iterator[Fault]:
    """No given file has a patch's name, and no task edits an input."""
    if request.base is None:
        return
    named: dict[Place, Files] = {("inputs",): request.inputs, ("fixtures",): request.fixtures}
    named |= {("tasks", name, "files"): planned.files for name, planned in plan.items()}
    for place, files in named.items():
        if path := next(filter(change.is_reserved, files), None):
            yield Fault(place, f"the name `{path}` is kept for patches", "rename the file")
    for name, planned in plan.items():
        with suppress(ValueError):
            # A glob that can't be read is reported by `of_plan`.
            if planned.task.edits and (path := next(globs(planned.task.edits).match_files(request.inputs), None)):
                problem = f"this covers the input `{path}`, and inputs never change"
                remedy = "take it out of `inputs`, as every folder holds the repository, or narrow `edits`"
                yield Fault(("tasks", name, "edits"), problem, remedy)


def of_members(request: Request, plan: Plan) -> Iterator[Fault]:
    """No item gives an output a patch's name."""
    for name, planned in plan.items() if request.base else ():
        for path in filter(change.is_reserved, planned.task.outputs):
            yield Fault(("tasks", name, "outputs"), f"`{path}` is kept for patches", "choose another name")


def widened_edits(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """A task edits no more than it could before. A new task edits no more than some old one could."""
    anyones = {glob for planned in old.values() for glob in planned.task.edits}
    for name, planned in new.items() if old else ():
        allowed = set(old[name].task.edits) if name in old else anyones
        for glob in planned.task.edits:
            if glob not in allowed and not any(folder.endswith("/") and within(glob, folder) for folder in allowed):
                yield f"`{name}` widens `edits` to `{glob}`"
