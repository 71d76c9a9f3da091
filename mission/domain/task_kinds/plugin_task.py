from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import Text, canonical


class PluginTask(TaskKind[Text]):
    """`uses: NAME` calls one of the operator's `@adapter` functions."""

    key = "uses"
    guide = 'a plugin\'s name, with its parameters in "with".'
    options = ("with",)
    # A plugin may declare more, which only its pool knows.
    authority = "observe"
    requires = "plugin"
    batchable = True

    @property
    def label(self) -> str:
        return f"uses: {self.value} {canonical(self.task.params) if self.task.params else ''}".strip()

    def run(self, context: TaskContext) -> Report:
        context.call_plugin(self.value)
        return Report()
