"""Folders that one process builds and all may then read, and the locks that keep them while they are in use."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from workers.folders import remove
from workers.interrupt import Stopped, StopSignal

POLL_SECONDS = 0.05

Build = Callable[[Path], None]


@contextmanager
def cached_folder(entry: Path, build: Build, stop: StopSignal, most: int) -> Iterator[Path]:
    """Yield a read-only folder, which one process builds for all. Only the `most` last used beside it are kept."""
    while True:
        entry.mkdir(parents=True, exist_ok=True)
        if held := try_lock(entry, fcntl.LOCK_SH):
            with held:
                if (entry / "whole").exists():
                    os.utime(entry)
                    yield entry / "whole"
                    return
        if held := try_lock(entry, fcntl.LOCK_EX):
            with held:
                if not (entry / "whole").exists():
                    evict_folders(entry.parent, most)
                    remove(entry / "partial")
                    (entry / "partial").mkdir()
                    try:
                        build(entry / "partial")
                    except BaseException:
                        # Half a build may still hold a registry's password.
                        remove(entry)
                        raise
                    (entry / "partial").rename(entry / "whole")
        elif stop.requested:
            raise Stopped
        else:
            time.sleep(POLL_SECONDS)


def try_lock(entry: Path, how: int) -> ExitStack | None:
    """Lock a folder, unless another slot has locked it or has just removed it."""
    with ExitStack() as stack, suppress(BlockingIOError, FileNotFoundError):
        descriptor = stack.enter_context(locked(entry, how | fcntl.LOCK_NB))
        if os.path.samestat(os.fstat(descriptor), entry.stat()):
            return stack.pop_all()
    return None


def evict_folders(kind: Path, most: int) -> None:
    """Delete the folders that are neither in use nor among the `most` last used."""
    with suppress(FileNotFoundError):
        for entry in sorted(kind.iterdir(), key=lambda entry: -entry.stat().st_mtime)[most:]:
            if held := try_lock(entry, fcntl.LOCK_EX):
                with held:
                    # A slot that dies here must not leave half of it looking whole.
                    with suppress(FileNotFoundError):
                        (entry / "whole").rename(entry / "evicted")
                    remove(entry)


@contextmanager
def locked(path: Path, how: int) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)
