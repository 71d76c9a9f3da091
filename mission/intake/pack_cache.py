"""Keeps the last few large packs in the home, so that a commit is packed once and always has the same hash."""

import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mission.artifacts import describe
from mission.domain.records import Blob
from mission.system.disk import LEAST_ROOM_BYTES, Room

# A smaller one is made as quickly.
LEAST_BYTES = 2**20
MOST_BYTES = 2**31
MOST_PACKS = 8


class PackCache:
    """A file is named for what it packs and for its own hash, so a damaged one is never used. No fault is an error."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "packs"

    def get(self, key: str, pack: Path, write: Callable[[], Blob]) -> Blob:
        """Put the kept pack at `pack`, or else have `write` make it there."""
        with suppress(OSError):
            for kept in self._folder.glob(f"{key}-*"):
                shutil.copyfile(kept, pack)
                if kept.name == f"{key}-{(blob := describe(pack)).sha256}":
                    kept.touch()
                    return blob
                kept.unlink()
        if LEAST_BYTES <= (blob := write()).size <= MOST_BYTES:
            with suppress(OSError):
                self._keep(pack, f"{key}-{blob.sha256}")
        return blob

    def _keep(self, pack: Path, name: str) -> None:
        self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._folder.mkdir(0o700, exist_ok=True)
        room = min(MOST_BYTES, Room.at(self._folder).free // 8 - LEAST_ROOM_BYTES) - pack.stat().st_size
        if room >= 0:
            shutil.copyfile(pack, draft := self._folder / secrets.token_hex(8))
            draft.replace(self._folder / name)
        others = [path for path in self._folder.iterdir() if path.name != name]
        for count, path in enumerate(sorted(others, key=lambda path: -path.stat().st_mtime), 1):
            if (room := room - path.stat().st_size) < 0 or count >= MOST_PACKS:
                path.unlink()
