"""What the rest of `workers` may ask of a sandbox, whichever kind it is."""

import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Protocol

from mission.domain.records import SandboxName
from workers.folders import Folder
from workers.interrupt import StopSignal
from workers.sandbox.host_view import HostView

Sink = Callable[[bytes], object]

REMEDY = "`mission doctor` names the remedy"


class NoSandbox(Exception):
    """The sandbox could not start, so the command did not run."""


class NotStarted(NoSandbox):
    """None of the command has run, so it is safe to try again."""


class Unsupported(NoSandbox):
    """This kind of sandbox can't give this command what it needs. That is no fault of the work."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}. bubblewrap has no such limit, and `mission doctor` says how to allow it")


class OverLimit(Exception):
    """The command took more memory or processes than it may, and has been killed."""


class Proxy(Protocol):
    """A server of the runtime's own, which a command can reach even if it has no network."""

    @property
    def reaches_hosts(self) -> bool:
        """Whether it leads to any host, and not only to the gateway."""

    def variables(self, port: int) -> Mapping[str, str]:
        """Return the variables that point a command at the listener's port on 127.0.0.1. They replace any others."""

    def serving(self, listener: socket.socket) -> AbstractContextManager[None]:
        """Accept connections until the block ends. The caller then closes the listener."""


@dataclass(frozen=True)
class Command:
    """A bash script, to be run in `folder.work`."""

    script: str
    folder: Folder
    stop: StopSignal
    seconds: float
    stdout: Sink
    # Host paths to hide, beside those that the view always hides.
    private: Sequence[str]
    # Without this, both streams go to `stdout`.
    stderr: Sink | None = None
    stdin: IO[bytes] | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    # From the mission file. They must not reach any process outside the sandbox, and never replace `environment`.
    variables: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    proxy: Proxy | None = None
    # An environment's folder. It is read-only and first on the PATH, unless the command builds it.
    prefix: Path | None = None
    builds_prefix: bool = False


class Sandbox(Protocol):
    view: HostView

    @property
    def name(self) -> SandboxName:
        """Its value of MISSION_SANDBOX."""

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Sandbox":
        """Return a copy that also shows these paths, read-only. Only `tools` join the PATH."""

    def path_of(self, folder: Folder) -> Path:
        """Return where a command finds `folder.root`. That may differ from one folder to the next."""

    def prefix_of(self, prefix: Path) -> Path:
        """Return where a command finds the environment in a folder. One works only where it was built."""

    def run(self, command: Command) -> int:
        """Return the exit code, or raise HostFault, NoSandbox, OverLimit, TimedOut or Stopped. No process is left."""
