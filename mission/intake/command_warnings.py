"""Finds what a command seems to use and won't get: a file beside the mission, or one of Mission's variables."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from mission.domain.mission_file import Mission, Specification, Task
from mission.domain.paths import escapes, with_parents, without_slash
from mission.domain.plans import PlannedTask, Request
from mission.domain.text import suggestion
from mission.domain.variables import of_params
from mission.errors import Fault

PATH_LIKE = r"(?<![\w./$-])[\w./-]{1,200}\.\w{1,8}\b"
# One with a default, as in `${NAME:-x}`, may be meant to be unset.
VARIABLE = re.compile(r"\$\{?(MISSION_(?:PARAM_\w+|ITEM\w*|INDEX))\b(?!:?[-+=?])")


def unlisted_files(mission: Mission, request: Request, plan: dict[str, PlannedTask], folder: Path) -> Iterator[Fault]:
    """Find files beside the mission that a command seems to name, and that won't be in its folder."""
    commands = [(("tasks", name), each.task.run, each.files, "its `files`") for name, each in plan.items()]
    planned = {path: blob for each in plan.values() for path, blob in each.files.items()}
    checks = [(place, check.run, planned, "`fixtures`") for place, check in mission.placed_checks() if check.run]
    made = {without_slash(path) for task in mission.tasks.values() for path in task.outputs}
    given = {*request.inputs, *request.fixtures}
    for place, command, own, key in (*commands, *checks):
        for path in dict.fromkeys(map(posixpath.normpath, re.findall(PATH_LIKE, command or ""))):
            listed = path in own or path in given or made.intersection(with_parents(path))
            if not listed and not escapes(path) and os.path.isfile(folder / path):  # noqa: PTH113
                yield Fault((*place, "run"), f"`{path}` won't be in its folder", f"if it is needed, add it to {key}")


def unset_variables(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    """Find a parameter's or an item's variable that won't be set. Bash would read it as empty."""
    declared = of_params(specification.params)
    for name, task in tasks.items():
        for variable in dict.fromkeys(VARIABLE.findall(task.run or "")):
            if not variable.startswith("MISSION_PARAM_"):
                remedy = "" if task.each else "only a task with `each` has it"
            elif variable not in declared:
                remedy = suggestion(variable, declared, "add it to `params`")
            else:
                remedy = "add it to `only_params`" * (variable not in of_params(specification.params, task.only_params))
            if remedy:
                yield Fault(("tasks", name, "run"), f"`${variable}` won't be set", remedy)
