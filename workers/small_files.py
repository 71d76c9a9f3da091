"""Keeps a cache's small files few. They are quick to fetch again, and millions would fit under its limit in bytes."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SMALL_BYTES = 2**18
MOST_KEPT = 500
# A small file is copied or opened as soon as it is fetched, and never mounted.
IN_USE_SECONDS = 60
SWEEP_SECONDS = 10
# The name of stored bytes, with their size. Any other file of the cache can't be fetched again.
STORED = re.compile(r"[0-9a-f]{64}-(\d+)x?")


class SmallFiles:
    def __init__(self, cache: Path) -> None:
        self._cache, self._swept_at = cache, time.monotonic()

    def use(self, path: Path, at_ns: int) -> None:
        """Mark a file as used, by its ctime. Unless this raises FileNotFoundError, no sweep takes it for a while."""
        with self._locked(fcntl.LOCK_SH):
            os.utime(path, ns=(at_ns, at_ns))

    def sweep_if_due(self) -> None:
        if time.monotonic() < self._swept_at + SWEEP_SECONDS:
            return
        self._swept_at, unused_since, used = time.monotonic(), time.time() - IN_USE_SECONDS, []
        with suppress(FileNotFoundError):
            for path in self._cache.iterdir():
                if (name := STORED.fullmatch(path.name)) and int(name[1]) < SMALL_BYTES:
                    with suppress(FileNotFoundError):
                        used.append((path.stat().st_ctime, path))
        for used_at, path in sorted(used, reverse=True)[MOST_KEPT:]:
            if used_at <= unused_since:
                with suppress(FileNotFoundError), self._locked(fcntl.LOCK_EX):
                    if path.stat().st_ctime <= unused_since:
                        path.unlink()

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        descriptor = os.open(self._cache, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)
