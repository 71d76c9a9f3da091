"""The base class of every kind of task, and the context that a task runs in."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol

from mission.domain.kinds import JobContext, Kind, V
from mission.domain.network import Response
from mission.domain.records import Report
from mission.domain.values import Level, highest
from mission.errors import Fault, Place

if TYPE_CHECKING:
    from mission.domain.jobs import Job
    from mission.domain.mission_file import Target, Task


class TaskContext(JobContext, Protocol):
    """What a worker gives one attempt. After a command, an agent or a plugin, outputs are taken from its folder."""

    job: "Job"
    secrets: Mapping[str, str]

    def run_command(self, command: str, network: bool | list[str] = False) -> int:
        """Run a command in the sandbox, and return its exit code."""

    def run_agent(self) -> Report:
        """Run the task's agent in the sandbox on the job's briefing."""

    def call_plugin(self, name: str) -> None:
        """Call one of the operator's `@adapter` functions."""

    def write_output(self, path: str, data: bytes) -> None:
        """Store bytes as one of the task's outputs."""

    def mask(self, data: bytes) -> bytes:
        """Replace each secret with `***`."""

    def http_send(self, method: str, url: str, headers: Mapping[str, str], content: bytes | None) -> Response:
        """Send one request, and follow no redirect. Raises Unreachable or RequestRefused."""

    def runtime_snapshot(self) -> tuple[datetime, dict[str, object]]:
        """Return the state of the pools, the backlog and the missions, with the time at which it was read."""


class TaskKind(Kind[V]):
    """A kind of task. A subclass sets `key`, implements `run`, and overrides any trait that differs."""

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
    # Whether a verifier may run it again for a `reproducible` check, unless it has `network`.
    can_be_rerun: ClassVar[bool] = False

    def __init__(self, task: "Task", value: V) -> None:
        self.task, self.value = task, value

    @property
    def least_authority(self) -> Level:
        """The least authority that the task needs, as far as the file can tell."""
        task = self.task
        own = "communicate" if task.network and "network" in self.options and not self.prompted else self.authority
        return highest(own, "propose" if task.edits else "observe", task.authority or "observe")

    @property
    def named_agent(self) -> str | None:
        """Which of a pool's agents has to do it, if it says."""
        return None

    @property
    def has_one_output(self) -> bool:
        """Whether `outputs` has to name exactly one file."""
        return False

    def faults(self, place: Place, rules_version: int) -> Iterable[Fault]:
        """Find what admission refuses in this task. A new rule has to test `rules_version`."""
        return ()

    def run(self, context: TaskContext) -> Report:
        """Do the work. The report's `error` or `exit_code` fails the attempt. The worker adds outputs, log and time."""
        return Report(error=f"this worker can't run `{self.key}`")
