"""Whether the files that a mission names, once its folders are listed, leave room for its outputs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from mission.domain import change
from mission.domain.records import Files, PlannedTask, Request
from mission.errors import Fault, Place
from mission.rules.admission.plan_rules import Claims


def faults(request: Request, plan: Mapping[str, PlannedTask]) -> Iterator[Fault]:
    given = Claims()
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
    if request.base:
        yield from _over_a_repository(request, plan)


def _over_a_repository(request: Request, plan: Mapping[str, PlannedTask]) -> Iterator[Fault]:
    named: dict[Place, Files] = {("inputs",): request.inputs, ("fixtures",): request.fixtures}
    named |= {("tasks", name, "files"): planned.files for name, planned in plan.items()}
    for place, files in named.items():
        if path := next(filter(change.is_patch, files), None):
            yield Fault(place, f"the name `{path}` is kept for patches", "rename the file")
    for name, planned in plan.items():
        with suppress(ValueError):
            # A glob that can't be read is admission's to report.
            if planned.task.edits and (
                path := next(change.globs(planned.task.edits).match_files(request.inputs), None)
            ):
                problem = f"this covers the input `{path}`, and inputs never change"
                remedy = "take it out of `inputs`, as every folder holds the repository, or narrow `edits`"
                yield Fault(("tasks", name, "edits"), problem, remedy)
