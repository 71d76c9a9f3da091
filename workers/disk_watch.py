"""Tells whose fault it is when a role's disk fills up or is cleaned: that of the work in hand, or the host's."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mission.system.disk import Room, has_free_inodes, used_bytes

# Work has filled the disk if it holds this much of the room that has gone since it began. Its inputs are there twice.
GUILTY_SHARE = 1 / 3


class DiskFilled(Exception):
    """The work has taken the last of the disk's room."""

    def __init__(self, size: int) -> None:
        super().__init__(f"No space left: it filled the disk with {size // 2**20:,} MB; free some room, or write less")


@dataclass
class DiskWatch:
    """One role's view of the disk that it shares with its host's other roles."""

    # The time of this file is when any of them last found the disk full. Setting it takes no room.
    mark: Path
    # For each folder that this process is using, the room that there was before it.
    folders: dict[Path, int] = field(default_factory=dict)
    # The last time that one of them filled it.
    filled: DiskFilled | None = None

    def room(self) -> Room:
        if (room := Room.at(self.mark.parent)).is_full:
            with suppress(OSError):
                self.mark.touch()
        return room

    @contextmanager
    def writing(self, size: int) -> Iterator[None]:
        """Mark the disk as full if the block runs out of room, though `size` bytes fit again a moment later.

        A large write that fails, of any process, gives its room back at once.
        """
        try:
            yield
        except OSError as error:
            with suppress(OSError):
                # The work's own files may have used up the inodes, and would do so each time.
                is_of_bytes = error.errno == errno.ENOSPC and has_free_inodes(self.mark.parent)
                if is_of_bytes and (room := self.room()).free - size >= room.least:
                    self.mark.touch()
            raise

    def last_full(self) -> int | None:
        """Return a value that changes whenever the disk is found full."""
        with suppress(OSError):
            return self.mark.stat().st_mtime_ns
        return None

    def check(self) -> None:
        """Raise DiskFilled if the disk is full, and this process's folders are why."""
        with suppress(OSError):
            if (folders := dict(self.folders)) and (room := Room.at(self.mark.parent)).is_full:
                size = sum(map(used_bytes, folders))
                if size >= max((max(folders.values()) - room.free) * GUILTY_SHARE, room.least / 4):
                    self.filled = DiskFilled(size)
                    self.room()
                    raise self.filled
