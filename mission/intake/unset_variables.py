"""Finds a parameter's or an item's variable that a command uses and won't get. Bash would read it as empty."""

import re
from collections.abc import Iterator, Mapping

from mission.domain.mission_file import Specification, Task
from mission.domain.text import suggestion
from mission.domain.variables import of_params
from mission.errors import Fault

# One with a default, as in `${NAME:-x}`, may be meant to be unset.
USED = re.compile(r"\$\{?(MISSION_(?:PARAM_\w+|ITEM\w*|INDEX))\b(?!:?[-+=?])")


def unset_variables(specification: Specification, tasks: Mapping[str, Task]) -> Iterator[Fault]:
    declared = of_params(specification.params)
    for name, task in tasks.items():
        for variable in dict.fromkeys(USED.findall(task.run or "")):
            if not variable.startswith("MISSION_PARAM_"):
                remedy = "" if task.each else "only a task with `each` has it"
            elif variable not in declared:
                remedy = suggestion(variable, declared, "add it to `params`")
            else:
                remedy = "add it to `only_params`" * (variable not in of_params(specification.params, task.only_params))
            if remedy:
                yield Fault(("tasks", name, "run"), f"`${variable}` won't be set", remedy)
