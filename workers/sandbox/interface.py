"""What the rest of `workers` may ask of a sandbox, whichever kind it is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from workers.interrupt import StopSignal
from workers.sandbox.host_view import HostView
from workers.scratch import Folder

Sink = Callable[[bytes], object]


class NoSandbox(Exception):
    """The sandbox could not start, so the command did not run."""


class Sandbox(Protocol):
    view: HostView

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Sandbox":
        """Return a copy that also shows these paths, read-only. Only `tools` join the PATH."""

    def path_of(self, folder: Folder) -> Path:
        """Return where a command finds `folder.root`."""

    def run(
        self,
        command: str,
        folder: Folder,
        *,
        private: Sequence[str],
        stop: StopSignal,
        seconds: float,
        stdout: Sink,
        stderr: Sink | None = None,
        stdin: IO[bytes] | None = None,
        environment: Mapping[str, str] = {},
        network: bool = False,
    ) -> int:
        """Run a bash command in `folder.work` with the `private` paths hidden, and return its exit code.

        Without `stderr`, both streams go to `stdout`. No process of the command outlives the call, even one that
        raises NoSandbox, OverLimit, TimedOut or Stopped.
        """
