"""Remembers the hashes of a mission file's inputs, so that one which hasn't changed is not read again."""

import hashlib
import json
import os
import secrets
import stat
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mission.domain.records import Blob
from mission.domain.values import digest

# A file that changed more recently may change again and keep its times: within one tick of the clock, or through a
# mapping whose pages have yet to be written back.
SETTLED_SECONDS = 60
# On these, the kernel moves a file's ctime with each change, by this machine's clock.
TRUSTED_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "apfs"}
# Less is hashed as quickly. Opening a file counts for this much, too.
LEAST_BYTES, OPENING_BYTES = 2**22, 2**14
MOST_CACHES = 32


class HashCache:
    """A hash is kept under its file's device, inode, size, mtime and ctime. Any fault only means hashing again."""

    def __init__(self, home: Path, mission_file: Path) -> None:
        self._file = home / "hashes" / digest(str(mission_file))
        self._used: dict[str, str] = {}
        # For each device, one path on it and the new hashes.
        self._new: dict[int, tuple[Path, dict[str, str]]] = {}
        self._new_bytes = 0

    @cached_property
    def _stored(self) -> dict[str, str]:
        with suppress(OSError, ValueError):
            checksum, _, text = self._file.read_bytes().partition(b"\n")
            if checksum == hashlib.sha256(text).hexdigest().encode():
                return dict(json.loads(text))
        return {}

    def describe(self, path: Path) -> Blob:
        # It is opened either way, so that a file which can't be read is refused either way.
        with path.open("rb", buffering=0) as file:
            settled_ns, status = time.time_ns() - SETTLED_SECONDS * 10**9, os.fstat(file.fileno())
            key, size = _key(status), status.st_size
            if sha256 := self._stored.get(key):
                self._used[key] = sha256
            else:
                sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
                is_same = (key, size) == (_key(os.fstat(file.fileno())), status.st_size)
                if is_same and status.st_ctime_ns < settled_ns:
                    self._new.setdefault(status.st_dev, (path, {}))[1][key] = sha256
                    self._new_bytes += size + OPENING_BYTES
        return Blob(sha256=sha256, size=size, executable=bool(status.st_mode & stat.S_IXUSR))

    def save(self) -> None:
        """Keep the hashes that were asked for, if enough of them are new."""
        if self._new_bytes < LEAST_BYTES:
            return
        draft = self._file.with_name(secrets.token_hex(8))
        with suppress(OSError):
            for path, hashes in self._new.values():
                self._used |= hashes if _file_system(path) in TRUSTED_FILE_SYSTEMS else {}
            if self._used:
                for folder in (draft.parent.parent, draft.parent):
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                text = json.dumps(self._used).encode()
                draft.write_bytes(hashlib.sha256(text).hexdigest().encode() + b"\n" + text)
                draft.replace(self._file)
                for old in sorted(draft.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[MOST_CACHES:]:
                    old.unlink()


def _key(status: os.stat_result) -> str:
    return f"{status.st_dev} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _file_system(path: Path) -> str:
    """Name the kind of the file system that a real path is on: that of the last mount at the nearest place above it."""
    import psutil

    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
