"""Reads what a running command prints, and holds it to its limits on time, memory, processes and disk."""

import os
import re
import selectors
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from mission.config.operator_file import Limits
from workers.interrupt import Stopped, TimedOut
from workers.sandbox.interface import Command, OverLimit, Sink

POLL_SECONDS = 0.1
LIMIT_CHECK_SECONDS = 0.25
SHARE_OF_MEMORY = 0.8


def read_until_closed(sinks: Mapping[int, Sink], command: Command, check_limits: Callable[[], None]) -> None:
    """Pass what comes from each descriptor to its sink."""
    deadline, checked = time.monotonic() + command.seconds, time.monotonic()
    with selectors.DefaultSelector() as selector:
        for descriptor in sinks:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            if command.stop.requested:
                raise Stopped
            if time.monotonic() > deadline:
                raise TimedOut
            if time.monotonic() > checked + LIMIT_CHECK_SECONDS:
                check_limits()
                command.folder.check_room()
                checked = time.monotonic()
            for key, _ in selector.select(POLL_SECONDS):
                if data := os.read(key.fd, 2**16):
                    sinks[key.fd](data)
                else:
                    selector.unregister(key.fd)


def enforce(limits: Limits, processes: Sequence[Path], file_bytes: int = 0) -> None:
    """Raise OverLimit if these folders of /proc, with the files that are held in memory, are over a limit.

    This is polled, as few users may make a cgroup.
    """
    if len(processes) > limits.processes:
        raise _over_limit(f"{limits.processes:,} processes", "processes")
    most = limits.memory or int(psutil.virtual_memory().total * SHARE_OF_MEMORY)
    # The first count is quick, but counts shared pages once for each process. The second confirms it.
    if all(sum(map(count, processes)) > most - file_bytes for count in (_resident_bytes, _proportional_bytes)):
        raise _over_limit(f"{most / 2**20:,.0f} MiB of memory", "memory")


def _resident_bytes(process: Path) -> int:
    with suppress(OSError):
        return _total(process / "status", "RssAnon|RssShmem")
    return 0


def _proportional_bytes(process: Path) -> int:
    with suppress(OSError):
        return _total(process / "smaps_rollup", "Pss_Anon|Pss_Shmem")
    # A process can make that unreadable.
    return _resident_bytes(process)


def _total(file: Path, fields: str) -> int:
    text = file.read_text(errors="replace")
    return sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", text, re.MULTILINE))) * 1024


def _over_limit(limit: str, key: str) -> OverLimit:
    remedy = f"the operator can raise `{key}` under [limits] in the MISSION_CONFIG file"
    return OverLimit(f"it took more than {limit}; {remedy}")
