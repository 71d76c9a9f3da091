"""Runs the operator's own command, or an interactive shell, where a task or a check would run."""

import os
import shlex
import sys
import termios
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from mission.domain.jobs import Job, VerificationJob
from mission.domain.values import LONGEST_SECONDS
from workers.adapters.task_context import AttemptContext
from workers.bash import pipes
from workers.checks.verification import VerifierContext
from workers.context import WorkerContext
from workers.folders import Folder
from workers.interrupt import StopSignal
from workers.output_log import Log
from workers.sandbox.interface import Command, Sandbox, Sink

# The sandbox has a session of its own, so bash gets job control and Ctrl-C only from a terminal that is made inside it.
IN_A_TERMINAL = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', sys.argv[1]])))"


def run(job: Job | VerificationJob, worker: WorkerContext, script: str) -> int:
    """Return the exit code. With no script, bash reads the standard input."""
    with ExitStack() as cleanup:
        if not script and sys.stdin.isatty():
            cleanup.callback(termios.tcsetattr, sys.stdin, termios.TCSADRAIN, termios.tcgetattr(sys.stdin))
            script = _interactive_bash()
        script = script or "bash"
        as_run = pipes.mended(script, is_check=isinstance(job, VerificationJob))
        worker = replace(worker, sandbox=AttachedSandbox(worker.sandbox, as_run))
        if isinstance(job, Job):
            return AttemptContext(job, worker, Log(), StopSignal(), cleanup).run_command(script, job.task.network)
        check = VerifierContext(job, job.check_jobs[0], worker, StopSignal())
        with check.cleanup:
            return check.run_command(script).exit_code


def _interactive_bash() -> str:
    columns, rows = os.get_terminal_size(sys.stdin.fileno())
    bash = f"stty rows {rows} cols {columns}; PS1='mission:\\W\\$ ' exec bash --norc"
    return shlex.join(["env", f"TERM={os.environ.get('TERM', 'dumb')}", sys.executable, "-Ic", IN_A_TERMINAL, bash])


class AttachedSandbox:
    """Gives one script this process's streams, and no time limit. Other commands, such as `setup`, run as usual."""

    def __init__(self, sandbox: Sandbox, script: str) -> None:
        self._sandbox, self._script, self.view, self.name = sandbox, script, sandbox.view, sandbox.name

    def with_mounts(self, tools: Iterable[Path] = (), data: Iterable[Path] = ()) -> Sandbox:
        return AttachedSandbox(self._sandbox.with_mounts(tools, data), self._script)

    def path_of(self, folder: Folder) -> Path:
        return self._sandbox.path_of(folder)

    def prefix_of(self, prefix: Path) -> Path:
        return self._sandbox.prefix_of(prefix)

    def run(self, command: Command) -> int:
        if command.script == self._script:
            stdout, stderr = _unbuffered(sys.stdout.buffer), _unbuffered(sys.stderr.buffer)
            command = replace(command, stdin=sys.stdin.buffer, stdout=stdout, stderr=stderr, seconds=LONGEST_SECONDS)
        return self._sandbox.run(command)


def _unbuffered(stream: IO[bytes]) -> Sink:
    def write(data: bytes) -> None:
        stream.write(data)
        stream.flush()

    return write
