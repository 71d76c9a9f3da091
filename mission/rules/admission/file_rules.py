"""Admission rules for the files that a mission names, once its folders have been listed."""

from collections.abc import Iterator

from mission.domain.plans import Request
from mission.errors import Fault
from mission.rules.admission.plan_rules import PathOwners
from mission.rules.rule_set import Plan


def overlaps(request: Request, plan: Plan) -> Iterator[Fault]:
    """No task is given a fixture or a changed input, and no output lands on a given file."""
    given = PathOwners()
    for path in request.inputs:
        given.add(path, f"the input `{path}`")
    for path in request.fixtures:
        given.add(path, f"the fixture `{path}`")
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
