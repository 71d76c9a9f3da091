"""Room that the local stack holds back, so that Postgres can recover, cancel and prune on a full disk."""

import fcntl
import os
import shutil
from contextlib import suppress

from mission.local.home import Home
from mission.system.disk import LEAST_ROOM_BYTES, Room

# Three files of Postgres's log. Even with this given up the disk is low, so no task starts and takes it.
RESERVE_BYTES = 48 * 2**20
LEAST_WAL_MEGABYTES, MOST_WAL_MEGABYTES = 32, 1024


def adjust(home: Home) -> None:
    """Give the reserve up if the disk is full, and take it again once there is room to spare."""
    file, room = home.root / "reserve", Room.at(home.root)
    if room.is_full:
        _clear_abandoned_scratch(home)
        shutil.rmtree(home.root / "packs", ignore_errors=True)
        if Room.at(home.root).is_full:
            file.unlink(missing_ok=True)
    elif room.free > RESERVE_BYTES + LEAST_ROOM_BYTES * 3 // 2 and not file.exists():
        with suppress(OSError), file.open("wb") as reserve:
            os.posix_fallocate(reserve.fileno(), 0, RESERVE_BYTES)


def wal_megabytes(home: Home) -> int:
    """Return how large Postgres's log may grow between checkpoints. Its default alone would fill a small disk."""
    return min(max(Room.at(home.root).free // 8 // 2**20, LEAST_WAL_MEGABYTES), MOST_WAL_MEGABYTES)


def _clear_abandoned_scratch(home: Home) -> None:
    """Delete what killed roles left. A new role would, but none starts before Postgres has."""
    for folder in home.root.glob("scratch/*/"):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
            finally:
                os.close(descriptor)
