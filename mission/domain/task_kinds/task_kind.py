"""The base class of every kind of task."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

from mission.domain.contexts import TaskContext
from mission.domain.kinds import Kind, V
from mission.domain.records import Report
from mission.domain.values import Level
from mission.errors import Fault, Place

if TYPE_CHECKING:
    from mission.domain.mission_file import Target, Task


class TaskKind(Kind[V]):
    """A kind of task. A subclass sets `key` and `shape`, implements `run`, and overrides any trait that differs."""

    # The least authority that it takes.
    authority: ClassVar[Level] = "analyze"
    default_attempts: ClassVar[int] = 1
    # What a worker has to have before it offers this kind.
    requires: ClassVar[Literal["sandbox", "agent", "model", "plugin"] | None] = None

    # What it inspects, for a mission that has `targets`.
    inspects: ClassVar[tuple["Target", ...]] = ()
    # Whether its report has an observation, which the tasks that need it may cite by its value.
    observes: ClassVar[bool] = False
    # Whether its value is a prompt for an agent or a model, so that its job carries a briefing.
    prompted: ClassVar[bool] = False
    # Whether it may run in a batch: it is often short, and nothing is paid for running it again.
    batchable: ClassVar[bool] = False

    def __init__(self, task: "Task", value: V) -> None:
        self.task, self.value = task, value

    @property
    def adapter(self) -> str:
        """The name under which a pool offers it."""
        return self.key

    @property
    def least_authority(self) -> Level:
        return self.authority

    @property
    def has_one_output(self) -> bool:
        """Whether `outputs` has to name exactly one file."""
        return False

    @property
    def can_be_rerun(self) -> bool:
        """Whether a verifier may run it again, for a `reproducible` check."""
        return False

    def faults(self, place: Place, rules_version: int) -> Iterable[Fault]:
        """Find what admission refuses in this task. A new rule has to test `rules_version`."""
        return ()

    def run(self, context: TaskContext) -> Report:
        """Do the work. The report's `error` or `exit_code` fails the attempt. The worker adds outputs, log and time."""
        return Report(error=f"this worker can't run `{self.key}`")
