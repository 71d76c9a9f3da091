"""Running one command under bubblewrap. When `run` returns, every process of that command is gone."""

import json
import os
import re
import selectors
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from mission.config.operator_file import Limits
from workers.interrupt import Stopped, StopSignal, TimedOut
from workers.sandbox.host_view import View
from workers.sandbox.limits import enforce
from workers.scratch import Folder, Scratch

INSIDE = "/run/mission"
POLL_SECONDS = 0.1
LOOK_SECONDS = 0.25
# This shell is the namespace's first process. When it exits the kernel kills the rest, before bubblewrap can return.
# It offers the command to the kernel as the first thing to kill, should the host run out of memory between two looks.
FIRST_PROCESS = 'echo 1000 2>/dev/null >/proc/self/oom_score_adj; bash -e -o pipefail -c "$0"; exit $?'
REMEDY = "`mission doctor` names the remedy"

Sink = Callable[[bytes], object]


class NoSandbox(Exception):
    """The sandbox could not start, so the command did not run."""


class Sandbox:
    def __init__(self, bwrap: Path | None, view: View, scratch: Scratch, limits: Limits) -> None:
        self._bwrap, self._view, self._scratch, self._limits = bwrap, view, scratch, limits
        self.path = view.path

    def showing(self, mounts: Iterable[Path] = (), data: Iterable[Path] = ()) -> "Sandbox":
        return Sandbox(self._bwrap, self._view.showing(mounts, data), self._scratch, self._limits)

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
        """The exit code. Without `stderr`, both streams go to `stdout` in the order written."""
        if self._bwrap is None:
            raise NoSandbox(f"bubblewrap is not installed; {REMEDY}")
        status_reader, status_writer = os.pipe()
        walls = [
            *(str(self._bwrap), "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
            *("--unshare-cgroup-try", *(() if network else ("--unshare-net",))),
            *("--cap-drop", "ALL", "--new-session", "--die-with-parent", "--as-pid-1"),
            *("--json-status-fd", str(status_writer), "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        ]
        inside = [
            *("--bind", str(folder.root), INSIDE),
            *(
                word
                for path, real in folder.mounted.items()
                for word in ("--ro-bind", str(real), f"{INSIDE}/work/{path}")
            ),
            *("--remount-ro", "/", "--chdir", f"{INSIDE}/work", "/bin/sh", "-c", FIRST_PROCESS, command),
        ]
        own = {"PATH": self._view.path, "HOME": f"{INSIDE}/home", "TMPDIR": f"{INSIDE}/tmp", "LANG": "C.UTF-8"}
        with open(status_reader, "rb", buffering=0) as status_pipe, ExitStack() as held:  # noqa: PTH123
            try:
                etc = held.enter_context(self._scratch.kept("etc", self._view.version(), self._view.copy, stop, most=4))
                # Secrets go in the environment, since anyone on the host can read a process's arguments.
                process = subprocess.Popen(
                    [*walls, *self._view.arguments(private, etc), *inside],
                    env={**environment, **own},
                    stdin=stdin or subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
                    pass_fds=[status_writer],
                    start_new_session=True,
                )
            except OSError as error:
                raise NoSandbox(f"the sandbox could not start: {error.strerror}") from None
            finally:
                os.close(status_writer)
            status = bytearray()
            with process:
                try:
                    sinks = {status_pipe: status.extend, process.stdout: stdout, process.stderr: stderr}
                    open_sinks = {pipe.fileno(): sink for pipe, sink in sinks.items() if pipe and sink}
                    _pump(open_sinks, stop, seconds, lambda: self._look(status))
                except BaseException:
                    _kill(process, _facts(status).get("child-pid"))
                    raise
        if (code := _facts(status).get("exit-code")) is None:
            raise NoSandbox(f"the sandbox could not start, or was killed from outside; {REMEDY}")
        return code

    def _look(self, status: bytearray) -> None:
        if first_pid := _facts(status).get("child-pid"):
            enforce(self._limits, first_pid)


def _pump(sinks: Mapping[int, Sink], stop: StopSignal, seconds: float, look: Callable[[], None]) -> None:
    deadline, looked = time.monotonic() + seconds, time.monotonic()
    with selectors.DefaultSelector() as selector:
        for descriptor in sinks:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            if stop.wanted:
                raise Stopped
            if time.monotonic() > deadline:
                raise TimedOut
            if time.monotonic() > looked + LOOK_SECONDS:
                look()
                looked = time.monotonic()
            for key, _ in selector.select(POLL_SECONDS):
                if data := os.read(key.fd, 2**16):
                    sinks[key.fd](data)
                else:
                    selector.unregister(key.fd)


def _facts(status: bytearray) -> dict[str, int]:
    # bubblewrap writes a line in pieces, so the last may be unfinished.
    return {name: value for line in status.split(b"\n")[:-1] for name, value in json.loads(line).items()}


def _kill(process: subprocess.Popen[bytes], first_pid: int | None) -> None:
    """Kill the first process if it is known: bubblewrap then returns only when the whole tree is gone."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(first_pid, signal.SIGKILL) if first_pid else os.killpg(process.pid, signal.SIGKILL)


def mount_hint(output: bytes) -> str:
    """For a command that the sandbox lacks, the line that would give it."""
    missing = re.findall(rb"([\w.+-]+): command not found", output[-4000:])
    if not missing:
        return ""
    name = missing[-1].decode()
    found = shutil.which(name)
    folder = str(Path(found).resolve().parent).removesuffix("/bin") if found else f"/path/to/{name}"
    state = "is outside the sandbox" if found else "is not on this worker's PATH"
    return f"\n`{name}` {state}. To mount it, put this in the MISSION_CONFIG file: mounts = {json.dumps([folder])}\n"
