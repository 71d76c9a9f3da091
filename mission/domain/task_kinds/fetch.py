from mission.domain.network import Url
from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind


class Fetch(TaskKind[Url]):
    """`fetch: URL` sends a GET, and stores the body."""

    key = "fetch"
    guide = "a URL to GET."
    options = ("accept",)
    authority = "observe"
    inspects = ("service",)
    observes = True
    has_one_output = True

    @property
    def urls(self) -> list[str]:
        return [self.value]

    def run(self, context: TaskContext) -> Report:
        response = context.http_get(self.value)
        if response.is_success or response.status in self.task.accept:
            context.write_output(self.task.outputs[0], response.body)
            return Report(observation=response.observation)
        context.log(response.body[:2000])
        remedy = f"if that is what is to be observed, add `accept: {response.status}` to the task"
        return Report(error=f"it gave {response.status}; {remedy}", observation=response.observation)
