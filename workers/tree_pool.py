"""Keeps a role's large trees of files between one piece of work and the next. Only one has a tree at a time."""

import marshal
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from mission.domain.records import Blob, Files
from mission.system.disk import Room
from workers.file_cache import FileCache
from workers.folders import remove
from workers.tree import Stamps, Tree

# Fewer are as quick to copy.
FEWEST_FILES = 200
MOST_TREES = 32
MOST_BYTES = 10 * 2**30
BLOCK_BYTES = 4096
# A tree is chosen by this many of its files.
SAMPLED = 16
UNUSABLE = (OSError, ValueError, EOFError)


class Source(Protocol):
    """Where the files that a tree lacks are copied from, and the time that they get."""

    @property
    def at_ns(self) -> int: ...

    def fetch(self, blob: Blob) -> Path: ...


class TreePool:
    """An idle tree is a folder, named for its last use, kind and size, that holds `work`, `stamps` and `sample`.

    A slot takes one by renaming it. So one that a slot has when it dies is never seen again.
    """

    def __init__(self, folder: Path, cache: FileCache) -> None:
        self._folder, self._cache = folder, cache

    @contextmanager
    def lend(self, work: Path, files: Files, kind: str, source: Source | None = None) -> Iterator[int]:
        """Fill an empty folder, and take the files away again at the end. Yields the bytes that took no new room."""
        tree, entry, stamps = Tree(work, files), self._new_place(), Stamps()
        size = sum(blob.size for blob in files.values()) + BLOCK_BYTES * len(files)
        try:
            try:
                if self._take(files, kind, entry):
                    tree.adopt(entry / "work", stamps := _read(entry / "stamps"))
            except UNUSABLE:
                remove(entry)
                remove(work)
                work.mkdir()
                tree, stamps = Tree(work, files), {}
            kept_bytes = size * sum(map(len, tree.stamps.values())) // (len(files) or 1)
            tree.fill(partial(_fetched, source) if source else self._cache.contents, (source or self._cache).at_ns)
            try:
                yield kept_bytes
            finally:
                with suppress(OSError):
                    if tree.release():
                        if tree.stamps != stamps:
                            _describe(entry, files, tree.stamps)
                        work.rename(entry / "work")
                        self._keep(entry, kind, size)
        finally:
            remove(entry)

    def evict(self, kept_bytes: int) -> None:
        """Delete the trees that have been idle for longest."""
        for count, entry in enumerate(self._idle()):
            kept_bytes -= int(entry.name.split("-")[2])
            if kept_bytes < 0 or count >= MOST_TREES:
                with suppress(OSError):
                    remove(entry.rename(self._new_place()))

    def _new_place(self) -> Path:
        return self._folder.with_name(secrets.token_hex(8))

    def _idle(self) -> list[Path]:
        """List the trees, the last used first."""
        with suppress(OSError):
            return sorted(self._folder.iterdir(), reverse=True)
        return []

    def _take(self, files: Files, kind: str, place: Path) -> bool:
        """Move to `place` the tree that seems to have most of these files, unless most of its own aren't wanted."""
        shares = {entry: _wanted_files(entry, files) for entry in self._idle() if entry.name.split("-")[1] == kind}
        for entry in sorted(filter(shares.get, shares), key=lambda entry: -shares[entry]):
            with suppress(FileNotFoundError):
                entry.rename(place)
                return True
        return False

    def _keep(self, entry: Path, kind: str, size: int) -> None:
        self._folder.mkdir(exist_ok=True)
        entry.rename(self._folder / f"{time.monotonic_ns():020}-{kind}-{size}-{entry.name}")
        self.evict(min(MOST_BYTES, Room.at(self._folder).free // 4))


def _fetched(source: Source, blobs: Sequence[Blob]) -> Iterator[bytes | Path]:
    return (source.fetch(blob) if blob.size else b"" for blob in blobs)


def _describe(entry: Path, files: Files, stamps: Stamps) -> None:
    entry.mkdir(exist_ok=True)
    sample = {path: files[path].sha256 for path in islice(files, 0, None, len(files) // SAMPLED + 1)}
    for name, value in (("sample", (len(files), sample)), ("stamps", stamps)):
        # ext4 sends a file that is written over to the disk at once.
        (entry / name).unlink(missing_ok=True)
        (entry / name).write_bytes(marshal.dumps(value, 2))


def _read(file: Path) -> Any:
    """Read what this role wrote. JSON has no bytes, and takes three times as long."""
    return marshal.loads(file.read_bytes())


def _wanted_files(entry: Path, files: Files) -> float:
    """Estimate how many of a tree's files are among these. If that is under half, return 0."""
    with suppress(*UNUSABLE):
        count, sample = _read(entry / "sample")
        same = sum(path in files and files[path].sha256 == held for path, held in sample.items())
        if 2 * same >= len(sample) > 0:
            return float(count * same / len(sample))
    return 0
