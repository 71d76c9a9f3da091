"""A process that the supervisor starts, watches and stops."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mission.errors import MissionError, Refused, Unavailable
from mission.system.linux import die_with_parent

START_SECONDS = 120
LARGEST_LOG_BYTES = 16 * 2**20

Command = Sequence[str | Path]


class Child:
    """A process with a log file. It dies with the supervisor, however that ends."""

    def __init__(
        self, name: str, command: Command, log: Path, environment: Mapping[str, str], inherit: Sequence[int] = ()
    ) -> None:
        self.name, self._log = name, log
        self._popen = partial(subprocess.Popen[bytes], command, env=environment, pass_fds=inherit)
        self.start()

    def start(self) -> None:
        with suppress(FileExistsError):
            self._log.parent.mkdir(0o700)
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self.process = self._popen(stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=die_with_parent)
        self.started_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def wait_until(self, ready: Callable[[], object]) -> None:
        while not ready():
            if not self.alive or time.monotonic() > self.started_at + START_SECONDS:
                self.stop(0)
                raise self.failure()
            time.sleep(0.02)

    def failure(self) -> MissionError:
        output = self._log.read_bytes()[self._log_start :].decode(errors="replace").strip()
        if self.process.returncode == 2 and "mission: " in output:
            return Refused(output.rpartition("mission: ")[2])
        return Unavailable(f"{self.name} did not start; {self._log} ends:\n{output[-800:]}")

    def rotate_log(self) -> None:
        """Rotate a large log, keeping one older file. The process appends, so it goes on in the emptied one."""
        if self._log.exists() and self._log.stat().st_size > LARGEST_LOG_BYTES:
            with suppress(OSError):
                shutil.copyfile(self._log, self._log.with_suffix(".old"))
            os.truncate(self._log, 0)
            self._log_start = 0

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)

    def stop(self, grace_seconds: float) -> None:
        try:
            self.process.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def stop_all(children: dict[str, Child], grace_seconds: float) -> None:
    """Ask each to stop, kill those that outlast the grace period, and forget them all."""
    deadline = time.monotonic() + grace_seconds
    for child in children.values():
        child.ask_to_stop()
    for child in children.values():
        child.stop(max(deadline - time.monotonic(), 0))
    children.clear()
