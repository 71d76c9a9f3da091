from collections.abc import Iterator

from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import Text
from mission.errors import Fault, Place


class Agent(TaskKind[Text]):
    """`agent: PROMPT` runs a coding agent in the sandbox: the pool's first, or the one that `with.agent` names."""

    key = "agent"
    guide = "a prompt for a coding agent."
    options = ("edits", "network", "with")
    default_attempts = 3
    requires = "agent"
    inspects = ("project", "repository")
    prompted = True

    @property
    def named_agent(self) -> str | None:
        name = self.task.params.get("agent")
        return name if isinstance(name, str) else None

    @property
    def label(self) -> str:
        return f"agent ({self.named_agent}): {self.value.strip()}" if self.named_agent else super().label

    def faults(self, place: Place, rules_version: int) -> Iterator[Fault]:
        if self.task.network is True:
            remedy = "list the hosts to keep, or take it out"
            yield Fault((*place, "network"), "a task can only narrow the `network` of its agent's table", remedy)
        for key in sorted(self.task.params.keys() - {"agent"}):
            remedy = "it takes only `agent`; an agent's settings are in the operator's [agents.NAME]"
            yield Fault((*place, "with", key), f"an agent's `with` has no key `{key}`", remedy)

    def run(self, context: TaskContext) -> Report:
        return context.run_agent()
