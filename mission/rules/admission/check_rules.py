"""Admission rules for checks: whether each can run where it stands. A kind of check adds its own."""

from collections.abc import Iterator

from mission.domain.check_kinds import CHECK_KINDS
from mission.domain.check_kinds.check_kind import Placement
from mission.domain.mission_file import Check, Task
from mission.domain.paths import escapes, only_file, within
from mission.domain.templates import ITEM, could_give
from mission.errors import Fault, Place
from mission.rules.rule_set import Draft


def each_check(draft: Draft) -> Iterator[Fault]:
    """Each check has one kind, reads a file that is in its folder, and gives no hidden cases away."""
    specification, tasks = draft.specification, draft.tasks
    shared = [*specification.inputs, *specification.fixtures, *(["./"] if specification.repository else [])]
    files = {name: deliverable.file for name, deliverable in specification.deliverables.items() if deliverable.file}

    def judge(owner: Place, checks: list[Check], own: list[str], seen: list[str], task: Task | None) -> Iterator[Fault]:
        for index, check in enumerate(checks):
            where = Placement((*owner, "checks", index), specification, draft.rules_version, not owner, task)
            yield from _check(check, where, own, [*own, *seen, *shared])

    symptom = specification.symptom
    if symptom and len(_kind_keys(symptom)) == 1 and (symptom.hidden or not symptom.kind.can_be_symptom):
        able = ", ".join(key for key, kind in CHECK_KINDS.items() if kind.can_be_symptom)
        yield Fault(("symptom",), "this can't be a symptom", f"use one of {able}, and don't hide it")
    elif symptom:
        yield from _check(symptom, Placement(("symptom",), specification, draft.rules_version), [], shared)
    yield from judge((), specification.checks, list(files.values()), [], None)
    for name, deliverable in specification.deliverables.items():
        own = [deliverable.file] if deliverable.file else []
        read = [files[other] for other in deliverable.reads if other in files]
        yield from judge(("deliverables", name), deliverable.checks, own, read, tasks.get(draft.makers.get(name, "")))
    hidden = {check.kind.sealed_file for check in specification.all_checks if check.hidden} - {None}
    for name, task in tasks.items():
        for index, check in enumerate(task.checks if hidden else ()):
            if (kind := check.kind).sealed_file in hidden:
                problem = f"`{kind.sealed_file}` holds hidden cases, which this would give away"
                yield Fault(("tasks", name, "checks", index, kind.key, "file"), problem, "use another file")
        if task.checks:
            needed = [path for need in task.needs if need in tasks for path in tasks[need].outputs]
            yield from judge(("tasks", name), task.checks, task.outputs, [*task.files, *needed], task)


def _kind_keys(check: Check) -> list[str]:
    return [key for key in CHECK_KINDS if vars(check)[key] is not None]


def _check(check: Check, where: Placement, own: list[str], seen: list[str]) -> Iterator[Fault]:
    """Judge one check. `own` are the paths that it is about, and `seen` are all those in its folder."""
    place, kind, keys = where.place, check.kind, _kind_keys(check)
    if len(keys) != 1:
        problem = f"it has {' and '.join(f'`{key}`' for key in keys)}" if keys else "it is empty"
        yield Fault(place, problem, f"give each check, on its own `-` line, one of {', '.join(CHECK_KINDS)}")
        return
    if check.params and "with" not in kind.options:
        yield Fault((*place, "with"), "`with` is for `plugin` checks", "take it out")
    if kind.value is False:
        yield Fault(place, f"`{kind.key}: false` checks nothing", "take it out")
    yield from kind.faults(where)
    if check.file is None:
        if kind.reads_file and only_file(own) is None:
            yield Fault(place, "it isn't clear which file this reads", "name one with `file:`")
    elif escapes(check.file):
        yield Fault((*place, "file"), f"`{check.file}` leaves the mission's folder", "name a file inside it")
    elif "file" not in kind.options:
        yield Fault((*place, "file"), f"`file` does nothing on a `{kind.key}` check", "take it out")
    elif kind.reads_file and check.file.endswith("/"):
        yield Fault((*place, "file"), f"`{check.file}` is a folder", "name one file in it")
    elif where.task and where.task.each and "tasks" in place[:1] and ITEM.search(check.file):
        return
    elif not any(
        within(check.file, path) or (where.rules_version > 1 and could_give(path, check.file)) for path in seen
    ):
        remedy = f"it sees only {', '.join(f'`{path}`' for path in seen[:8]) or 'an empty folder'}"
        yield Fault((*place, "file"), f"`{check.file}` is not in this check's folder", remedy)
