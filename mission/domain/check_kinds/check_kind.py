"""The base classes of every kind of check, the context that a check runs in, and the results that it can give."""

import io
from collections.abc import Callable, Iterable
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from mission.domain.kinds import JobContext, Kind, V
from mission.domain.records import Evidence, EvidenceKind, Files, Report, Result
from mission.domain.values import canonical
from mission.errors import Fault, Place

if TYPE_CHECKING:
    from mission.domain.mission_file import Check, Specification, Task

LARGEST_TEXT_BYTES = 256 * 2**20
# The shell's exit codes for a command that it could not find or could not execute.
COULD_NOT_START = (126, 127)
# What stands before the reason in the output of a broken check.
BROKEN = "the check itself is broken: "


def evidence(result: Result | None, output: str = "", **facts: Any) -> Evidence:
    """Make a check's result: `passed`, `failed`, or `error` if it could not be run. The verifier adds the label."""
    return Evidence(kind="check", label="", result=result, output=output, **facts)


class Placement(NamedTuple):
    """Where a check stands in a mission file."""

    place: Place
    specification: "Specification"
    rules_version: int
    on_whole: bool = False
    # The task whose work it checks, if the plan has one.
    task: "Task | None" = None


class CommandResult(NamedTuple):
    exit_code: int
    # Both are empty unless the output was captured.
    stdout: bytes = b""
    stderr: bytes = b""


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


class CheckKind(Kind[V]):
    """A kind of check. A subclass sets `key`, implements `run`, and overrides any trait that differs."""

    default_seconds: ClassVar[float] = 600
    evidence_kind: ClassVar[EvidenceKind] = "check"

    # Whether passing proves something. One that doesn't count can only veto.
    counts: ClassVar[bool] = True
    can_be_symptom: ClassVar[bool] = True
    # Whether it reads exactly one file, so that admission has to know which.
    reads_file: ClassVar[bool] = False
    # Whether it can see a change to the world, and not only stored files.
    sees_effects: ClassVar[bool] = False
    # Whether its result can change with time, so that it runs again at the end of the mission.
    live: ClassVar[bool] = False
    calls_model: ClassVar[bool] = False
    reruns_task: ClassVar[bool] = False
    # Whether it runs what is in its folder, so that a change to a repository could supply what it is judged by.
    runs_code: ClassVar[bool] = False

    def __init__(self, check: "Check", value: V) -> None:
        self.check, self.value = check, value

    @classmethod
    def normalize(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Rewrite the check as it was typed, before its shape is validated."""
        return given

    @property
    def label(self) -> str:
        # `true` says nothing, and free-form data such as a schema is too long.
        return self.key if isinstance(self.value, bool | dict) else super().label

    @property
    def instructions(self) -> str:
        """What the agent or model that has to pass it is told. It has the data that the label leaves out."""
        data = self.value if isinstance(self.value, dict) else self.check.params
        parts = [self.label, canonical(data) if data else None, self.check.file and f"(on {self.check.file})"]
        return " ".join(filter(None, parts))

    @property
    def question(self) -> str | None:
        """What the operator is asked, if it is the operator who decides."""
        return None

    @property
    def command(self) -> str:
        """The shell command whose exit code is its result, if there is one."""
        return ""

    @property
    def script(self) -> str:
        """The shell command that it runs, however its result follows from that."""
        return self.command

    @property
    def sealed_file(self) -> str | None:
        """A fixture that it alone reads, and that is in no check's folder."""
        return None

    def faults(self, where: Placement) -> Iterable[Fault]:
        """Find what admission refuses in this check. A new rule has to test `where.rules_version`."""
        return ()

    def sealed_file_faults(self, place: Place, lines: Iterable[str] | None) -> Iterable[Fault]:
        """Find what is wrong with the content of `sealed_file`. `lines` is None if there is no such file."""
        return ()

    def run(self, context: CheckContext) -> Evidence:
        """Run the check. An exception is recorded as an error, which never passes."""
        return evidence("error", f"this verifier can't run `{self.key}`")

    def run_without_work(self, context: CheckContext) -> Evidence:
        """Run the check on an empty output, to show that it can fail."""
        return self.run(context)


class TextCheck(CheckKind[V]):
    """A check on the text of one file."""

    options = ("file",)
    reads_file = True

    def problem(self, text: str, context: CheckContext) -> str | None:
        """Say what is wrong with the text, or return None if it passes. Its lines end in `\\n`, and it has no BOM."""
        return f"this verifier can't run `{self.key}`"

    def run(self, context: CheckContext) -> Evidence:
        file = context.file or ""
        if (source := context.open_file(file)) is None:
            return evidence("failed", f"there is no file `{file}`")
        with source:
            data = read_at_most(source, LARGEST_TEXT_BYTES + 1)
        if len(data) > LARGEST_TEXT_BYTES:
            return evidence("error", f"`{file}` is over {LARGEST_TEXT_BYTES // 2**20} MB; use a `run` check")
        try:
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        except UnicodeDecodeError as error:
            return evidence("failed", f"`{file}` is not UTF-8 text: {error.reason} at byte {error.start}")
        with context.time_limit():
            problem = self.problem(text, context)
        return evidence("passed") if problem is None else evidence("failed", problem)


def read_at_most(source: IO[bytes], most: int) -> bytearray:
    """Read in pieces, as `read(most)` reserves that much memory however small the file is."""
    data = bytearray()
    while piece := source.read(min(most - len(data), 2**16)):
        data += piece
    return data


def how_it_starts(text: str) -> str:
    return f"it starts: {text[:300]}" if text else "it is empty"
