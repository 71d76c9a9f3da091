import hashlib
import json
from typing import Annotated, Literal

from pydantic import BeforeValidator

from mission.domain.records import Observation, Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import jsonable, lowered

Inspected = Annotated[Literal["runtime"], BeforeValidator(lowered)]


class InspectRuntime(TaskKind[Inspected]):
    """`inspect: runtime` stores the state of the fleet and its missions as JSON."""

    key = "inspect"
    guide = '"runtime", for a JSON snapshot of this system\'s pools, backlog and missions.'
    authority = "observe"
    inspects = ("runtime",)
    observes = True
    has_one_output = True

    def run(self, context: TaskContext) -> Report:
        at, snapshot = context.runtime_snapshot()
        data = json.dumps(jsonable(snapshot), indent=1).encode() + b"\n"
        context.write_output(self.task.outputs[0], data)
        sha256 = hashlib.sha256(data).hexdigest()
        return Report(observation=Observation(url=self.value, at=at, sha256=sha256, content_type="application/json"))
