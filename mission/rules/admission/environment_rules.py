"""Admission rules for `environment`."""

import posixpath
import re
from collections.abc import Iterator

from mission.domain.environments import FILE_NAME, FORMS, TOOLS, Environment
from mission.domain.paths import within
from mission.domain.plans import Request
from mission.domain.records import Files
from mission.domain.text import suggestion
from mission.errors import Fault, Place
from mission.rules import environments
from mission.rules.rule_set import Draft, Plan

MOST_ENVIRONMENTS = 100
MOST_ENTRIES = 2000
LARGEST_FILE_BYTES = 16 * 2**20
LOGIN = re.compile(r"://[^/@\s]*:[^/@\s]*@|https?://[^/@\s]+@")


def declarations(draft: Draft) -> Iterator[Fault]:
    """Each environment has one form, and takes nothing from a task."""
    owned: list[tuple[Place, Environment | None]] = [((), draft.specification.environment)]
    owned += [(("tasks", name), task.environment) for name, task in draft.tasks.items() if task.environment]
    if not (declared := [((*place, "environment"), each) for place, each in owned if each]):
        return
    for name in filter(environments.STEP_ID.fullmatch, draft.tasks):
        yield Fault(("tasks", name), f"`{name}` is the id of a task that Mission adds", "choose another")
    if len(paths := {str(each): each.paths for _, each in declared}) > MOST_ENVIRONMENTS:
        yield Fault(("tasks",), f"there are over {MOST_ENVIRONMENTS} environments", "let tasks share them")
        return
    makers = {path: _maker(draft, path) for own in paths.values() for path in own}
    for place, environment in declared:
        yield from _form(place, environment)
        for path in filter(makers.get, environment.paths):
            remedy = "an environment is built before any task runs, so write the file yourself"
            yield Fault((*place, environment.tool), f"`{path}` is an output of `{makers[path]}`", remedy)


def _maker(draft: Draft, path: str) -> str | None:
    return next((name for name, task in draft.tasks.items() if any(within(path, each) for each in task.outputs)), None)


def _form(place: Place, environment: Environment) -> Iterator[Fault]:
    tools, entries = [tool for tool in TOOLS if getattr(environment, tool) is not None], environment.entries
    if len(tools) != 1:
        problem = f"it has both `{tools[0]}` and `{tools[1]}`" if tools else "it names no packages"
        yield Fault(place, problem, f"write {FORMS}; an environment.yml can have a `pip:` section")
        return
    place = (*place, environment.tool)
    if environment.uv and posixpath.basename(environment.uv) != "uv.lock":
        yield Fault(place, f"`{environment.uv}` is not a uv.lock", "name one, or list packages under `pip`")
    if len(entries) > MOST_ENTRIES:
        yield Fault(place, f"it has over {MOST_ENTRIES:,} entries", "put them in a file")
    for entry in entries:
        if "{{" in entry or not entry.isprintable():
            yield Fault(place, f"{entry[:100]!r} is not one package", "write each as it is, with no placeholder")
        elif LOGIN.search(entry):
            remedy = "put it in the host's settings for the registry, which are never stored"
            yield Fault(place, "a URL here holds a password, which the ledger would keep", remedy)
        elif entries[1:] and FILE_NAME.fullmatch(entry):
            yield Fault(place, f"`{entry}` is a file, and stands among packages", "give the file alone")


def files(request: Request, plan: Plan) -> Iterator[Fault]:
    """An environment's files are inputs, or the `files` of its own task."""
    yield from _files((), request.specification.environment, request.inputs)
    for name, planned in plan.items():
        if planned.task.environment and planned.task.environment.paths:
            yield from _files(("tasks", name), planned.task.environment, planned.files | request.inputs)


def _files(owner: Place, environment: Environment | None, given: Files) -> Iterator[Fault]:
    for path in environment.paths if environment else ():
        assert environment
        place = (*owner, "environment", environment.tool)
        if path not in given:
            remedy = suggestion(path, given, "put it in the mission's folder, and give its path from there")
            yield Fault(place, f"there is no file `{path}`", remedy)
        elif given[path].size > LARGEST_FILE_BYTES:
            yield Fault(place, f"`{path}` is over {LARGEST_FILE_BYTES // 2**20} MB", "list only packages in it")


def changed_files(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """A task's checks still run in an environment that is made from the same files."""
    for name, before in old.items():
        same = before.task.checks and name in new and before.task.environment == new[name].task.environment
        if same and environments.own_files(before) != environments.own_files(new[name]):
            yield f"`{name}` changes the files of the `environment` that its checks get"
