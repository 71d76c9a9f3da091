"""Which tasks may travel together. A wrong guess costs a moment and never an attempt: see `tasks/batch_runner.py`."""

from collections.abc import Sequence

from mission.domain.mission_file import Specification
from mission.domain.plans import Step
from mission.domain.records import Report
from mission.domain.rows import MissionRow, TaskRow
from mission.domain.values import Level, rank

SHORT_SECONDS = 0.1
BATCH_SECONDS = 0.2
LARGEST_BATCH = 64
# How many a batch may hold for each short task that has passed.
GROWTH = 8
# How many times `BATCH_SECONDS` a batch that several missions share may be expected to take.
MOST_SHARES = 4
LONGEST_PAUSE_SECONDS = 0.2


def is_harmless(authority: Level) -> bool:
    """A batch that is cut off runs again with no one asked, so it may hold nothing that changes the world."""
    return rank(authority) < rank("create")


def may_join(specification: Specification, step: Step) -> bool:
    """Nor anything that is paid for by the call, or that starts by laying out a repository."""
    task = step.task
    plain = task.kind.batchable and not step.inserted
    return plain and not (task.approval or specification.repository) and is_harmless(task.least_authority)


def learn(mission: MissionRow, seconds: float, passed: bool) -> None:
    """Batches grow while a mission's tasks pass quickly, and end with the first that is slow."""
    if not 0 <= seconds < SHORT_SECONDS:
        mission.batch_size = 0
    elif passed:
        mission.batch_size = min(mission.batch_size + GROWTH, LARGEST_BATCH)
        # A task that is slower than the rest holds the size down for a while, and one odd one not for long.
        fitting = int(BATCH_SECONDS / max(seconds, 0.001))
        mission.batch_size = min(mission.batch_size, max(fitting, mission.batch_size * 3 // 4 - GROWTH))


def set_apart(mission: MissionRow, task: TaskRow) -> None:
    """Its batch overran or died. Going alone from now on, it can't be held up, or hold others up, a second time."""
    mission.batch_size = 0
    task.batchable = False


def pause_seconds(reports: Sequence[Report | None]) -> float:
    """How long a verifier lets more reports gather, once it has met several of long tasks at a time.

    Judging ten together costs little more than judging one, and the wait is small beside the tasks' own time.
    """
    shortest = min((report.seconds if report else 0 for report in reports), default=0)
    return min(shortest / 5, LONGEST_PAUSE_SECONDS) if len(reports) > 1 and shortest > SHORT_SECONDS else 0
