"""The folder of an attempt or a check, and ways to clear what work has left in one without following a link."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mission.domain.paths import with_parents, without_slash


@dataclass(frozen=True)
class Folder:
    """One attempt's or check's own folder. Its files are in `work`."""

    root: Path
    # Large files that a sandbox mounts from the cache, by their paths in `work`.
    mounted: dict[str, Path] = field(default_factory=dict)
    # Folders that it mounts likewise, by their paths in `home`.
    mounted_in_home: dict[str, Path] = field(default_factory=dict)
    # Raises DiskFilled if the work has filled the disk.
    check_room: Callable[[], None] = lambda: None
    # If its files are lent from a pool, this ends the loan before the folder's end. `work` is then gone.
    hand_back: Callable[[], None] | None = None

    @cached_property
    def work(self) -> Path:
        return self.root / "work"


def make_room(top: Path, path: str) -> str:
    """Clear a path in a folder, never following a link there. Returns the path that had to give way."""
    for each in reversed(list(with_parents(path))):
        place = top / each
        if place.is_symlink() or (place.exists() and not place.is_dir()):
            place.unlink()
            return each
    remove(top / path)
    return without_slash(path)


def delete_inside(top: Path, path: str) -> None:
    """Delete a file or folder if it is there, and no link leads to it."""
    parent = (top.resolve() / path).parent
    if parent.is_dir() and parent.resolve() == parent:
        make_room(parent, Path(path).name)


def remove(path: Path) -> None:
    """Delete a folder, whatever state a task left it in."""
    try:
        shutil.rmtree(path)
    except FileNotFoundError:
        return
    except (OSError, RecursionError):
        # Work may leave folders that it has locked, or nested deeper than Python can follow.
        subprocess.run(["/bin/sh", "-c", 'chmod -R u+rwX "$0"; rm -rf "$0"', path], capture_output=True)
