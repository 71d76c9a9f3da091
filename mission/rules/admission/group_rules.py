"""Admission and weakening rules for groups. What depends on an item is judged when the members are made."""

import re
from collections.abc import Iterator
from fractions import Fraction

from pydantic import JsonValue

from mission.domain import templates
from mission.domain.groups import FORMS
from mission.domain.mission_file import Task
from mission.domain.network import has_open_origin
from mission.domain.paths import escapes, select, within
from mission.domain.plans import Request, Step
from mission.domain.text import suggestion
from mission.domain.values import jsonable
from mission.domain.variables import variable_name
from mission.errors import Fault, Place
from mission.rules import group_graph
from mission.rules.admission import plan_rules
from mission.rules.rule_set import Draft, Plan

MOST_GROUPS = 500
# With its item's label, a member's id has to be an id too.
LONGEST_ID_BYTES = 150
# What other tools' templates would have in a placeholder's place.
LOOKALIKE = re.compile(r"\{\{\s*(item|index|matrix|each|wildcards)\b[^{}]{0,100}\}\}", re.IGNORECASE)


def each_group(draft: Draft) -> Iterator[Fault]:
    tasks = draft.tasks
    groups = {name for name, task in tasks.items() if task.each}
    if len(groups) > MOST_GROUPS:
        yield Fault(("tasks",), f"there are over {MOST_GROUPS} groups", "join some, or split the mission")
        return
    for name, task in tasks.items():
        place = ("tasks", name)
        if task.each:
            yield from _source(draft, place, task)
            yield from _results(draft, name, task)
            yield from _placeholders(place, task, group_graph.has_items_from_a_task(tasks, name))
        elif task.tolerate is not None or task.keep:
            key = "keep" if task.keep else "tolerate"
            yield Fault((*place, key), f"`{key}` is for a group", "add `each`, or take it out")
        starts = (name[:index] for index, sign in enumerate(name) if sign == ".") if groups else ()
        if group := next((start for start in starts if start in groups), None):
            yield Fault(place, f"ids that start with `{group}.` are kept for that group's members", "choose another")
        if task.each and len(name.encode()) > LONGEST_ID_BYTES:
            yield Fault(place, f"a group's id has up to {LONGEST_ID_BYTES} bytes", "choose a shorter one")


def _source(draft: Draft, place: Place, task: Task) -> Iterator[Fault]:
    each, place = task.each, (*place, "each")
    assert each
    if sum(value is not None for value in vars(each).values()) != 1 or each.matrix == {}:
        yield Fault(place, "it isn't clear what the items are", f"write exactly one of {FORMS}")
    elif path := next(filter(escapes, [each.file or "", *(each.files or ())]), None):
        yield Fault(place, f"`{path}` leaves the mission's folder", "name an input, or an output of one of its `needs`")
    elif each.of and each.of not in draft.tasks:
        remedy = suggestion(each.of, draft.tasks, "`of` takes the id of a group")
        yield Fault((*place, "of"), f"there is no task `{each.of}`", remedy)
    elif each.of:
        source = draft.tasks[each.of]
        if not source.each:
            yield Fault(
                (*place, "of"), f"`{each.of}` is not a group", "for the items in its output, use `{from: FILE}`"
            )
        elif source.keep or task.keep:
            remedy = "use `needs` alone" if source.keep else "give this task the same `each`, and `needs`"
            yield Fault((*place, "of"), "`of` doesn't go with `keep: first`, which keeps only one member", remedy)


def _results(draft: Draft, name: str, task: Task) -> Iterator[Fault]:
    """Members make different files, unless they compete for the same ones."""
    place = ("tasks", name)
    if task.keep and task.tolerate is not None:
        yield Fault((*place, "tolerate"), "with `keep: first`, all but one member may fail already", "take it out")
    if task.keep and not (task.outputs or task.edits):
        yield Fault((*place, "keep"), "there is nothing to compete for", "give it `outputs` or `edits`")
    for key in ("outputs", "edits") if task.keep else ("outputs",):
        for index, path in enumerate(getattr(task, key)):
            if task.keep and templates.ITEM.search(path):
                problem = f"with `keep: first`, the members compete for the same `{key}`"
                yield Fault((*place, key, index), problem, "take the placeholder out")
            elif not (task.keep or templates.ITEM.search(path)):
                remedy = "put `{{ item }}` or `{{ index }}` in the path, or add `keep: first`"
                yield Fault((*place, key, index), f"every member would write `{path}`", remedy)
    for made in (made for made, maker in draft.makers.items() if maker == name and not task.keep):
        for index, check in enumerate(draft.specification.deliverables[made].checks):
            if check.kind.reruns_task:
                problem, remedy = f"`{name}` is a group, and so not one command", "put this in that task's own `checks`"
                yield Fault(("deliverables", made, "checks", index), problem, remedy)


def _placeholders(place: Place, task: Task, from_a_task: bool) -> list[Fault]:
    """An item stands only where a value can, and a worker's item never chooses what a task may reach."""
    faults = []

    def judge(text: str, slot: templates.Slot, at: Place) -> JsonValue:
        names = [name for name in templates.ITEM.findall(text) if name.startswith("i")]
        chooses = at[0] in ("requires", "edits", "env") or (at[0] == "with" and task.kind.prompted)
        if slot != "command" and (other := LOOKALIKE.search(templates.masked(text))):
            remedy = "write `{{ item }}`, `{{ item.KEY }}` or `{{ index }}`, which take no filters or expressions"
            faults.append(Fault((*place, *at), f"`{other[0]}` is not a placeholder", remedy))
        elif names and slot == "command":
            variable = f"MISSION_{names[0].upper()}" if "." not in names[0] else variable_name("ITEM", names[0][5:])
            remedy = f'write "${variable}", so that the value stays text'
            faults.append(Fault((*place, *at), f"`{{{{ {names[0]} }}}}` is not replaced in a command", remedy))
        elif names and (slot == "fixed" or "cases" in at[:3]):
            faults.append(Fault((*place, *at), f"`{{{{ {names[0]} }}}}` is not replaced here", "write the value"))
        elif from_a_task and slot == "url" and has_open_origin(text):
            problem = "an item from a task's output can't choose a URL's scheme, host or port"
            faults.append(Fault((*place, *at), problem, "write those out, and put the item after a `/`"))
        elif from_a_task and chooses and {*names} - {"index"}:
            remedy = "read `$MISSION_ITEM` instead" if at[0] == "env" else "list the items in this file or in an input"
            faults.append(Fault((*place, *at), f"an item from a task's output can't stand in `{at[0]}`", remedy))
        return text

    templates.rewrite(jsonable(task.model_copy(update={"each": None})), judge)
    return faults


def item_files(request: Request, plan: Plan) -> Iterator[Fault]:
    """The files that give a group its items are inputs, its own `files`, or outputs of its needs."""
    tasks = {name: planned.task for name, planned in plan.items()}
    for name, planned in plan.items():
        if not (each := planned.task.each) or group_graph.has_items_from_a_task(tasks, name):
            continue
        given, place = request.inputs | planned.files, ("tasks", name, "each")
        unmet = [pattern for pattern in each.files or () if not select(given, pattern)]
        for path in [each.file] if each.file and each.file not in given else unmet:
            makers = [other for other, task in tasks.items() if any(within(path, made) for made in task.outputs)]
            remedy = suggestion(
                path, given, "add it to the `inputs` at the top, or to the outputs of one of its `needs`"
            )
            remedy = f"add `{makers[0]}` to its `needs`" if makers else remedy
            yield Fault(place, f"`{path}` is neither an input nor an output of one of its `needs`", remedy)


def each_member(request: Request, plan: Plan) -> Iterator[Fault]:
    """A member takes no other task's path, names only real capabilities, and has no check print a fixture."""
    yield from plan_rules.overlaps(request.specification, {name: planned.task for name, planned in plan.items()})
    for name, planned in plan.items():
        if isinstance(planned, Step) and planned.member:
            yield from plan_rules.demands(("tasks", name), planned.task)
            for path in (check.file for check in planned.task.checks if check.file in request.fixtures):
                yield Fault(("tasks", name), f"a check of `{name}` would read the fixture `{path}`", "name an output")


def widened_groups(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """No more failures are tolerated, and checks still run on the same items."""
    before, after = ({name: planned.task for name, planned in plan.items()} for plan in (old, new))
    for name, task in after.items():
        was = before.get(name)
        if task.tolerate and not (was and _is_at_most(task.tolerate, was.tolerate)):
            yield f"`{name}` would let {task.tolerate} of its members fail"
        if was is None or not (was.each or task.each):
            continue
        same_items = (
            was.each == task.each and group_graph.origin(before, name).each == group_graph.origin(after, name).each
        )
        changed = [
            *([] if same_items else ["each"]),
            *(k for k in ("keep", "tolerate") if vars(was)[k] != vars(task)[k]),
        ]
        if was.checks:
            yield from (f"`{name}` has checks, and changes its `{key}`" for key in changed)
        elif not same_items and (task.tolerate or any(map(templates.ITEM.search, task.edits))):
            yield f"`{name}` changes the items that its `{'tolerate' if task.tolerate else 'edits'}` applies to"


def _is_at_most(new: int | str, old: int | str | None) -> bool:
    return type(new) is type(old) and Fraction(str(new).rstrip("%")) <= Fraction(str(old).rstrip("%"))
