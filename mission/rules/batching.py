"""Decides which tasks share a message, a lease and a commit, and how many.

`scheduler/dispatch.py` fills a batch, and `tasks/batch_runner.py` runs it. A wrong guess costs a moment and
never an attempt. The audit depends on `may_repeat` alone, so all the numbers here may be retuned.
"""

from mission.domain.mission_file import Specification
from mission.domain.plans import Step
from mission.domain.records import Demand
from mission.domain.rows import MissionRow, TaskRow
from mission.domain.values import Level, rank

# A mission's tasks are batched while they pass within the first. One that runs past the second cuts its batch short.
SHORT_SECONDS = 0.1
SLOW_SECONDS = 0.25
# A mission's batch size is the number of its tasks that fit in this.
BATCH_SECONDS = 0.2
# A batch that several missions share may be expected to take this many times as long.
MOST_SHARED_LOAD = 4
LARGEST_BATCH = 64
GROWTH_PER_PASS = 8
# A process that dies holds up its batch's tasks for this long.
LONGEST_LEASE_SECONDS = 3


def may_repeat(authority: Level) -> bool:
    """Whether work changes nothing outside its folder. A batch that is cut off runs again with no one asked."""
    return rank(authority) < rank("create")


def is_batchable(specification: Specification, step: Step, demand: Demand) -> bool:
    """Whether a task can be short and is free to repeat. A review, an approval or a repository rules that out."""
    slow = step.inserted or demand.reviewed or step.task.approval or specification.repository
    return step.task.kind.batchable and not slow and may_repeat(step.task.least_authority)


def resize(mission: MissionRow, seconds: float, passed: bool) -> None:
    """Adjust a mission's batch size after a verdict. It grows with each quick pass, and is 0 after a slow task."""
    if not 0 <= seconds < SHORT_SECONDS:
        mission.batch_size = 0
    elif passed:
        grown = min(mission.batch_size + GROWTH_PER_PASS, LARGEST_BATCH)
        # A task that is slower than the rest holds the size down for a while, and one odd one not for long.
        fitting = int(BATCH_SECONDS / max(seconds, 0.001))
        mission.batch_size = min(grown, max(fitting, grown * 3 // 4 - GROWTH_PER_PASS))


def exclude(mission: MissionRow, task: TaskRow) -> None:
    """Make a task run alone after its batch overran or died, so that this can't happen to it twice."""
    mission.batch_size, task.batchable = 0, False


def lease_seconds(full_lease_seconds: float) -> float:
    return min(full_lease_seconds, LONGEST_LEASE_SECONDS)
