"""Admission rules for the specification: its paths, its deliverables, and what its intent demands."""

from collections.abc import Iterator, Mapping

from mission.domain.mission_file import READ_ONLY_INTENTS, Specification, Target
from mission.domain.paths import escapes, within_any, without_slash
from mission.domain.text import suggestion
from mission.domain.values import NAME, NAME_REMEDY, grouped, rank
from mission.errors import Fault, Place
from mission.rules import graph
from mission.rules.diagnosis import SYMPTOM
from mission.rules.rule_set import Draft

STAY_INSIDE = "use a path inside the mission file's folder, without `..` or a leading `/`"
INSPECTIONS: dict[Target, str] = {
    "service": "a `fetch` task",
    "runtime": "an `inspect` task",
    "project": "a `run` or `agent` task, given `inputs`",
    "repository": "a `run` or `agent` task, given a `repository`",
}


def escaping(place: Place, paths: list[str]) -> Iterator[Fault]:
    for index, path in enumerate(paths):
        if escapes(path):
            yield Fault((*place, index), f"`{path}` leaves the mission's folder", STAY_INSIDE)


def paths(draft: Draft) -> Iterator[Fault]:
    """Inputs and fixtures stay inside the mission's folder, and no file is both."""
    specification = draft.specification
    yield from escaping(("inputs",), specification.inputs)
    yield from escaping(("fixtures",), specification.fixtures)
    fixtures = {without_slash(path) for path in specification.fixtures}
    for index, path in enumerate(specification.inputs):
        if within_any(path, fixtures):
            yield Fault(("inputs", index), f"`{path}` is also a fixture, which tasks never see", "list it only once")


def deliverables(draft: Draft) -> Iterator[Fault]:
    """Something is asked for, and each thing has a check that counts."""
    specification = draft.specification
    if not specification.deliverables:
        yield Fault(("deliverables",), "nothing is asked for", "add a deliverable with a `file` and `checks`")
    for name, deliverable in specification.deliverables.items():
        place = ("deliverables", name)
        if not NAME.fullmatch(name):
            yield Fault(place, f"`{name}` can't be an id", NAME_REMEDY)
        if deliverable.file and escapes(deliverable.file):
            yield Fault((*place, "file"), f"`{deliverable.file}` leaves the mission's folder", STAY_INSIDE)
        if not (specification.is_change(name) or any(check.kind.counts for check in deliverable.checks)):
            remedy = "add one such as `run` or `contains` to its `checks`"
            veto = " (`reproducible` and `review` can only veto)" if deliverable.checks else ""
            yield Fault((*place, "checks"), f"`{name}` has no check that counts{veto}", remedy)
        for index, other in enumerate(deliverable.reads):
            if other not in specification.deliverables:
                remedy = suggestion(other, specification.deliverables, "`reads` takes the ids of deliverables")
                yield Fault((*place, "reads", index), f"there is no deliverable `{other}`", remedy)


def purpose(draft: Draft) -> Iterator[Fault]:
    """An audit changes nothing, a diagnosis has a symptom, and a change is proved on the thing that changed."""
    specification, intent = draft.specification, draft.specification.purpose
    if intent in READ_ONLY_INTENTS and rank(specification.ceiling) > rank("analyze"):
        problem = f"a mission that is to {intent} has `analyze` at most, so that it can't change anything"
        yield Fault(("authority",), problem, "take `authority` out, and make any fix a mission of its own")
    if intent == "diagnose" and specification.symptom is None:
        yield Fault(("intent",), "a diagnosis has to reproduce its symptom", "add `symptom:`, a check that fails now")
    if intent != "diagnose" and specification.symptom:
        yield Fault(("symptom",), "only a diagnosis has a symptom", "add `intent: diagnose`, or take it out")
    if intent == "change" and all(each.file for each in specification.deliverables.values()):
        remedy = "add a deliverable with no `file`, and a check on the changed thing"
        yield Fault(("intent",), "no deliverable is a change, and a receipt proves none", remedy)
    for index, target in enumerate(specification.targets):
        if target not in _available(specification):
            key = "inputs" if target == "project" else "repository"
            yield Fault(("targets", index), f"there is no {target} to inspect", f"name it in `{key}`")
    for name, deliverable in specification.deliverables.items():
        place, kinds = ("deliverables", name, "checks"), [check.kind for check in deliverable.checks]
        is_effect = not deliverable.file and not specification.is_change(name)
        if specification.freshness == "live" and not any(kind.live for kind in kinds):
            yield Fault(place, f"`{name}` can't be shown to hold at the end", "`freshness: live` needs an `http` check")
        elif is_effect and any(kind.counts for kind in kinds) and not any(kind.sees_effects for kind in kinds):
            problem = f"`{name}` has no `file`, so it is an effect, and these checks see only stored files"
            yield Fault(place, problem, "give it a `file`, or an `http`, `plugin` or `confirm` check on what changes")


def inspections(draft: Draft) -> Iterator[Fault]:
    """The plan inspects each target, and leaves the symptom's id free."""
    specification, tasks, makers = draft.specification, draft.tasks, draft.makers
    if specification.symptom and SYMPTOM in tasks:
        yield Fault(("tasks", SYMPTOM), f"`{SYMPTOM}` is the id of a task that Mission adds", "choose another")
    if not tasks or (specification.purpose != "assess" and not specification.targets):
        return
    given = _available(specification)
    inspects = {name: set(task.kind.inspects) & given for name, task in tasks.items()}
    inspected = {target for name in draft.with_needs(makers.values()) for target in inspects[name]}
    for index, target in enumerate(specification.targets):
        if target not in inspected and target in given:
            problem = f"no deliverable rests on an inspection of the {target}"
            yield Fault(("targets", index), problem, f"have a deliverable's task be, or need, {INSPECTIONS[target]}")
    if specification.purpose == "assess":
        yield from _uninspected(draft, inspects)


def _available(specification: Specification) -> set[Target]:
    """List the targets that there is something to inspect of."""
    named: dict[Target, object] = {"project": specification.inputs, "repository": specification.repository}
    return {target for target in INSPECTIONS if named.get(target, True)}


def _uninspected(draft: Draft, inspects: Mapping[str, set[Target]]) -> Iterator[Fault]:
    wanted = draft.specification.targets or list(INSPECTIONS)
    dependents = grouped((need, name) for name, task in draft.tasks.items() for need in task.needs)
    inspectors = (name for name, targets in inspects.items() if targets.intersection(wanted))
    informed = set(graph.reachable(inspectors, lambda name: dependents.get(name, [])))
    for name, maker in draft.makers.items():
        if maker not in informed:
            remedy = f"have `{maker}` be, or need, {' or '.join(INSPECTIONS[target] for target in wanted)}"
            yield Fault(("deliverables", name), f"`{name}` has no inspection behind it", remedy)
