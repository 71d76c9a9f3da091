from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import Text


class Agent(TaskKind[Text]):
    """`agent: PROMPT` runs the pool's coding agent in the sandbox."""

    key = "agent"
    guide = "a prompt for a coding agent."
    options = ("edits",)
    default_attempts = 3
    requires = "agent"
    inspects = ("project", "repository")
    prompted = True

    def run(self, context: TaskContext) -> Report:
        return Report(exit_code=context.run_agent())
