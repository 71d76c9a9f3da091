"""Limits a sandbox's memory and processes by polling /proc, since a cgroup needs rights that few users have."""

import os
import re
from contextlib import suppress
from pathlib import Path

import psutil

from mission.config.operator_file import Limits

SHARE_OF_MEMORY = 0.8
# What is written to these is held in memory.
IN_MEMORY = ("tmp", "dev")


class OverLimit(Exception):
    """The command took more than it may, and has been killed."""


def enforce(limits: Limits, first_pid: int) -> None:
    """Raise OverLimit if the pid namespace that `first_pid` leads is over a limit."""
    inside, own = Path(f"/proc/{first_pid}/root"), Path("/proc").stat().st_dev
    with suppress(OSError):
        # Until the sandbox is made, this is still the host's.
        if (inside / "proc").stat().st_dev == own:
            return
        processes = [path for path in (inside / "proc").iterdir() if path.name.isdigit()]
        if len(processes) > limits.processes:
            raise OverLimit(_message(f"{limits.processes:,} processes", "processes"))
        most = limits.memory or int(psutil.virtual_memory().total * SHARE_OF_MEMORY)
        disks = (os.statvfs(inside / name) for name in IN_MEMORY)
        room = most - sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        # The first count is quick, but counts shared pages once for each process. The second confirms it.
        counts = {"status": "RssAnon|RssShmem", "smaps_rollup": "Pss_Anon|Pss_Shmem"}
        if all(_memory_bytes(processes, file, fields) > room for file, fields in counts.items()):
            raise OverLimit(_message(f"{most / 2**20:,.0f} MiB of memory", "memory"))


def _memory_bytes(processes: list[Path], file: str, fields: str) -> int:
    total = 0
    for process in processes:
        with suppress(OSError):
            text = (process / file).read_text(errors="replace")
            total += sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", text, re.MULTILINE))) * 1024
    return total


def _message(limit: str, key: str) -> str:
    return f"it took more than {limit}; the operator can raise `{key}` under [limits] in the MISSION_CONFIG file"
