"""What a kind of check or task may do when it runs. `workers` implements these, so the kinds do no I/O themselves."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

from mission.domain.http_requests import Response
from mission.domain.records import Evidence, Files, Report, Usage

if TYPE_CHECKING:
    from mission.domain.jobs import Job, MissionContext


# The shell's exit codes for a command that it could not find or could not execute.
COULD_NOT_START = (126, 127)


class CommandResult(NamedTuple):
    exit_code: int
    # Both are empty unless the output was captured.
    stdout: bytes = b""
    stderr: bytes = b""


class JobContext(Protocol):
    """What both checks and tasks can do. A call that runs past the job's timeout ends the job."""

    mission: "MissionContext"
    # The stored files that the job may see, by path.
    files: Files

    def open_file(self, path: str) -> IO[bytes] | None:
        """Open one of `files`, or a file of the repository. Return None if there is no such file."""

    def log(self, data: bytes) -> None:
        """Add to the job's log. Secrets are masked."""

    def time_limit(self) -> AbstractContextManager[None]:
        """Hold a block of Python code to the job's timeout."""

    def http_get(self, url: str, follow: bool = True) -> Response:
        """Send a GET. Raises Unreachable or RequestRefused."""

    def ask_model(self, instructions: str, files: Files, prompt: str, as_json: bool = False) -> tuple[str, Usage]:
        """Show the model some files and a prompt. Return its reply and what the call used."""


class CheckContext(JobContext, Protocol):
    """What a verifier gives one check."""

    # The check's `file`, or else the only file of its deliverable or task.
    file: str | None
    # The stored outputs that the verdict is about.
    outputs: Files

    def open_sealed_file(self) -> IO[bytes] | None:
        """Open the kind's `sealed_file`. Return None if it is not among the fixtures."""

    def run_command(self, command: str, stdin: bytes | None = None, capture_bytes: int = 0) -> CommandResult:
        """Run a command in the sandbox. It prints to the log, unless up to `capture_bytes` are to be returned."""

    def command_failed(self, exit_code: int) -> Evidence:
        """Describe an exit code other than 0. A command that could not start is an error, not a failure."""

    def poll(self, attempt: Callable[[], Evidence]) -> Evidence:
        """Call `attempt` until it does not fail. When the time is up, return its last failure."""

    def call_plugin(self, name: str) -> Evidence:
        """Call one of the operator's `@check` functions."""

    def rerun_task(self) -> Report:
        """Run the task again in a fresh folder, with no secrets."""

    def source_names(self) -> list[str]:
        """List the URLs and inputs that the task may cite."""

    def source_text(self, name: str) -> str | None:
        """Return a source's visible text, or None if there is no such source. Raises ValueError if it isn't text."""


class TaskContext(JobContext, Protocol):
    """What a worker gives one attempt. After a command, an agent or a plugin, outputs are taken from its folder."""

    job: "Job"
    secrets: Mapping[str, str]

    def run_command(self, command: str, network: bool = False) -> int:
        """Run a command in the sandbox, and return its exit code."""

    def run_agent(self) -> int:
        """Run the pool's agent in the sandbox on the job's briefing, and return its exit code."""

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
