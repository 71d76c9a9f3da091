from collections.abc import Iterator

from mission.domain.check_kinds.check_kind import COULD_NOT_START, CheckContext, CheckKind, Placement, evidence
from mission.domain.paths import under
from mission.domain.records import Evidence
from mission.errors import Fault


class Reproducible(CheckKind[bool]):
    """`reproducible: true` runs the task again, and vetoes it if the bytes differ."""

    key = "reproducible"
    # Getting the same wrong bytes twice proves nothing.
    counts = False
    can_be_symptom = False
    reruns_task = True

    def faults(self, where: Placement) -> Iterator[Fault]:
        task = where.task
        if self.value and (where.on_whole or (task and (task.network or not task.kind.can_be_rerun))):
            remedy = "put it on a `run` task without `network`, or on that task's deliverable"
            yield Fault(where.place, "there is no command here that the verifier may run again", remedy)

    def run(self, context: CheckContext) -> Evidence:
        report = context.rerun_task()
        if report.error or report.exit_code:
            why = report.error or f"exited with code {report.exit_code}"
            could_not_run = report.exit_code is None or report.exit_code in COULD_NOT_START
            return evidence("error" if could_not_run else "failed", f"{report.statement}\nrun again, it {why}")
        first, second = (under(files, context.file or ".") for files in (context.outputs, report.outputs))
        if differing := sorted(path for path in first.keys() | second.keys() if first.get(path) != second.get(path)):
            return evidence("failed", f"run again, it gave other bytes in {', '.join(differing[:10])}")
        return evidence("passed")
