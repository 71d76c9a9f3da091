"""The kinds of task, one in each module. docs/contributing.md shows how to add one."""

from typing import Any

from mission.domain.kinds import load
from mission.domain.task_kinds.task_kind import TaskKind

# Each is `module:Class`. Messages and the guide for models list them in this order.
REGISTERED = (
    "shell:Shell",
    "agent:Agent",
    "model_call:ModelCall",
    "fetch:Fetch",
    "inspect_runtime:InspectRuntime",
    "http_call:HttpCall",
    "plugin_task:PluginTask",
)

TASK_KINDS: dict[str, type[TaskKind[Any]]] = load(__name__, REGISTERED)
# The kinds that a worker offers under their own key. A plugin is offered under its own name.
BUILT_IN_KINDS = {key: kind for key, kind in TASK_KINDS.items() if kind.requires != "plugin"}

# The adapters of the tasks that Mission adds to a plan. Such a task is stored as `uses: NAME`.
SYMPTOM_ADAPTER, COMBINE_ADAPTER, APPLY_ADAPTER = "symptom", "git-combine", "git-apply"
ENVIRONMENT_ADAPTER = "resolve-environment"
# No plugin may have one of these names.
BUILT_IN_ADAPTERS = (*BUILT_IN_KINDS, SYMPTOM_ADAPTER, COMBINE_ADAPTER, APPLY_ADAPTER, ENVIRONMENT_ADAPTER)
