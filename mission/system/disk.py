"""How much room a disk has, and how little is too little."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# A new database takes 40 MB, and Postgres writes its log in files of 16.
LEAST_ROOM_BYTES = 64 * 2**20


class Room(NamedTuple):
    free: int
    total: int

    @classmethod
    def at(cls, path: Path) -> "Room":
        usage = shutil.disk_usage(path)
        return cls(usage.free, usage.total)

    @property
    def least(self) -> int:
        return min(LEAST_ROOM_BYTES, self.total // 4)

    @property
    def is_low(self) -> bool:
        """Whether no new work should start. What is left is for the ledger, if that shares the disk."""
        return self.free < self.least

    @property
    def is_full(self) -> bool:
        return self.free < self.least // 4


def has_free_inodes(path: Path) -> bool:
    """Whether a file can be added. A file system that has no fixed number of inodes, such as Btrfs, counts none."""
    status = os.statvfs(path)
    return bool(status.f_favail or not status.f_files)


def shortage(path: Path, room: Room) -> str:
    return f"the disk that holds {path} has {room.free // 2**20} MB left; free some room"


def used_bytes(folder: Path) -> int:
    """Add up the room that a folder's files take. No link is followed, and what can't be read counts as nothing."""
    total, pending = 0, [str(folder)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with suppress(OSError):
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
    return total
