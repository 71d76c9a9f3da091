"""Tells each of a verifier's processes whether it has a slot, or is the spare.

A verifier has one process more than it has slots. While every slot is held by a slow check, that spare judges the other
missions' reports, so no mission can hold up the rest. The processes see each other through a file in memory.
"""

import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

from celery.utils.log import current_process_index  # type: ignore[attr-defined]

from mission.rules import batching
from mission.system.linux import memfd_create

# When a process began on its present mission, or 0 if it is free, and that mission.
ENTRY = struct.Struct("d64s")
POLL_SECONDS = 0.02


class VerifierSlots:
    def __init__(self, slots: int) -> None:
        """Make this before the processes are forked."""
        self.processes = slots + 1
        self._mission_id: str | None = None
        self._file = memfd_create("slots")
        os.ftruncate(self._file, self.processes * ENTRY.size)

    @contextmanager
    def held(self) -> Iterator[set[str] | None]:
        """Give None for a slot. The spare is given the missions that hold the slots, whose reports it has to leave."""
        deadline = time.monotonic() + batching.SLOW_SECONDS
        try:
            # Each says that it is busy before it looks, so no two can take the last slot.
            self.begin("")
            while (others := self._others()) and all(began for began, _ in others):
                if time.monotonic() > min(max(others)[0] + batching.SLOW_SECONDS, deadline):
                    yield {mission_id for _, mission_id in others}
                    return
                # Quick checks will soon free a slot. Two that wait must not keep each other from it.
                self.release()
                time.sleep(POLL_SECONDS)
                self.begin("")
            yield None
        finally:
            self.release()

    def begin(self, mission_id: str) -> None:
        if mission_id != self._mission_id:
            self._write(time.monotonic(), mission_id)
        self._mission_id = mission_id

    def release(self) -> None:
        """Mark this process free. A new one does this too, as it has the place of one that may have been killed."""
        self._write(0, "")
        self._mission_id = None

    def _write(self, began: float, mission_id: str) -> None:
        os.pwrite(self._file, ENTRY.pack(began, mission_id.encode()), _own_place() * ENTRY.size)

    def _others(self) -> list[tuple[float, str]]:
        entries = list(ENTRY.iter_unpack(os.pread(self._file, self.processes * ENTRY.size, 0)))
        del entries[_own_place()]
        return [(began, mission_id.rstrip(b"\0").decode()) for began, mission_id in entries]


def _own_place() -> int:
    return current_process_index(base=0) or 0
