from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import Text


class Shell(TaskKind[Text]):
    """`run: COMMAND` runs a bash command in the sandbox."""

    key = "run"
    guide = "a bash command, in a sandbox with python3 and no network."
    options = ("network", "edits")
    requires = "sandbox"
    inspects = ("project", "repository")
    batchable = True
    can_be_rerun = True

    def run(self, context: TaskContext) -> Report:
        return Report(exit_code=context.run_command(self.value, self.task.network))
