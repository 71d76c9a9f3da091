"""Runs a process that reads untrusted input, and ends it when it takes too much time, memory or disk."""

import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mission.domain.text import one_line
from mission.domain.values import format_duration

POLL_SECONDS = 0.1
MOST_MEMORY_BYTES = 4 * 2**30
MOST_DISK_BYTES = 20 * 2**30


def run(command: Sequence[str], environment: Mapping[str, str], folder: Path, seconds: float) -> str:
    """Run a command that writes only in `folder`, and say how it ended. None of its processes outlives the call."""
    deadline, free = time.monotonic() + seconds, shutil.disk_usage(folder).free
    memory = min(MOST_MEMORY_BYTES, psutil.virtual_memory().total // 2)
    disk = min(MOST_DISK_BYTES, free // 2)
    with (folder / "log").open("w+", errors="replace") as log:
        process = psutil.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            while process.poll() is None:
                if time.monotonic() > deadline:
                    return f"it took more than {format_duration(seconds)}"
                if _memory_bytes(process) > memory:
                    return f"it took more than {memory // 2**20:,} MiB of memory"
                if free - shutil.disk_usage(folder).free > disk:
                    return f"it took more than {disk // 2**20:,} MiB of disk"
                time.sleep(POLL_SECONDS)
        finally:
            _kill(process)
        log.seek(0)
        last_line = log.read().strip().rpartition("\n")[2].removeprefix("mission: ")
        return one_line(last_line, 300) or f"it exited with code {process.returncode}"


def _memory_bytes(process: psutil.Process) -> int:
    """Measure a process and its children, such as git. What lies deeper is in a sandbox, which has its own limit."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children()]:
            used = each.memory_info()
            total += used.rss - used.shared
    return total


def _kill(process: psutil.Popen) -> None:
    family: list[psutil.Process] = [process]
    with suppress(psutil.Error):
        # Stopped first, so that it starts nothing more.
        process.suspend()
        family += process.children(recursive=True)
    for each in family:
        with suppress(psutil.Error):
            each.kill()
    process.wait()


def remove(folder: Path) -> None:
    """Delete a folder, even if what is in it is locked, or nested deeper than Python can follow."""
    subprocess.run(["/bin/sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', folder], capture_output=True)
