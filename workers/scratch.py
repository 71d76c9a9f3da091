"""A role's own disk: a cache of stored bytes, and a fresh folder for each attempt and check."""

import fcntl
import os
import secrets
import shutil
import stat
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mission import artifacts
from mission.domain.outages import HostFault
from mission.domain.paths import with_parents, without_slash
from mission.domain.records import Blob, Files
from mission.system.disk import shortage
from workers.disk_watch import DiskFilled, DiskWatch
from workers.interrupt import Stopped, StopSignal
from workers.small_files import SmallFiles

LARGE_BYTES = 8 * 2**20
# Each mount slows the sandbox's launch, so past this many the smaller files are copied.
MOST_MOUNTED = 200
CACHE_BYTES = 10 * 2**30
IN_USE_SECONDS = 600
# On a disk that is nearly full, the cache keeps only what was used this recently.
JUST_USED_SECONDS = 5
POLL_SECONDS = 0.05

# The oldest file of a role's root, and so the first that a cleaner takes.
INTACT = "intact"

Build = Callable[[Path], None]


class ScratchCleaned(HostFault):
    """Something has deleted files of the work in hand, so not even its success means anything."""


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

    @cached_property
    def work(self) -> Path:
        return self.root / "work"


class Scratch:
    def __init__(self, parent: Path, store: artifacts.Store) -> None:
        self._store = store
        self._added_bytes = 0
        # Every cached file has this as its time, since many folders may mount it at once. Its ctime tells its last use.
        self._cached_at_ns = time.time_ns()
        # Empty folders, by the process that may use them again.
        self._spares: dict[int, list[Path]] = {}
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _locked(parent, fcntl.LOCK_EX):
            # Its lock dies with a role, so what a killed one left behind can be told from a live one's.
            for other in parent.glob("*/"):
                with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove(other)
            self.root = Path(tempfile.mkdtemp(dir=parent))
            # Under Landlock a command can ask whether any path exists, and so could test guesses at a fixture's hash.
            self._cache = self.root / f"cache-{secrets.token_hex(16)}"
            self._disk = DiskWatch(parent / "last-full")
            self._lay_out()
        self._small_files = SmallFiles(self._cache)

    def _lay_out(self) -> None:
        """Make the root, unless another slot has, and lock it. The caller holds the parent's lock."""
        if self._identity() is None:
            # What a cleaner has left may be half of something that looks whole.
            remove(self.root)
            self.root.mkdir(0o700)
            self._cache.mkdir()
            (self._cache / INTACT).touch()
        if not self._disk.mark.exists():
            self._disk.mark.touch()
        fcntl.flock(os.open(self.root, os.O_RDONLY), fcntl.LOCK_SH)
        self._laid_out = self._identity()

    def _identity(self) -> tuple[int, int] | None:
        """Return a value that changes if the root is deleted or emptied."""
        with suppress(OSError):
            status = (self._cache / INTACT).stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def require_ready(self) -> None:
        """Make the root again if it was cleaned, and raise HostFault unless work can start in it."""
        parent = self.root.parent
        try:
            if self._identity() != self._laid_out:
                parent.mkdir(mode=0o700, exist_ok=True)
                if (status := parent.lstat()).st_uid != os.getuid() or status.st_mode & stat.S_IWOTH:
                    raise HostFault(f"{parent} is no longer a private folder; remove it", before_work=True)
                with _locked(parent, fcntl.LOCK_EX):
                    self._lay_out()
            if self._disk.room().is_low:
                self._evict(0, JUST_USED_SECONDS)
                if (room := self._disk.room()).is_low:
                    raise HostFault(shortage(parent, room), before_work=True)
        except OSError as error:
            raise HostFault(f"can't write in {parent}: {error.strerror}", before_work=True) from None

    def watch(self) -> Callable[[], DiskFilled | HostFault | None]:
        """Begin a piece of work, or raise HostFault. The result, called at its end, says what befell the disk."""
        self.require_ready()
        identity, last_full, self._disk.filled = self._laid_out, self._disk.last_full(), None

        def mishap() -> DiskFilled | HostFault | None:
            with suppress(DiskFilled):
                self._disk.check()
            if self._disk.filled:
                return self._disk.filled
            if self._identity() != identity:
                return ScratchCleaned(f"{self.root.parent} was cleaned while it was in use")
            with suppress(OSError):
                if not self._disk.room().is_full and self._disk.last_full() == last_full:
                    return None
            return HostFault(f"something else filled the disk that holds {self.root.parent}")

        return mishap

    def lacks(self, files: Iterable[Path]) -> bool:
        """Whether the whole folder of any of these files is gone. Only a cleaner does that to one that is in use."""
        own = (file.relative_to(self.root) for file in files if file.is_relative_to(self.root))
        return any(not (self.root / file.parts[0]).exists() for file in own)

    def fetch(self, blob: Blob) -> Path:
        """Return a cached file with these bytes, checked against their hash. It is shared, so it must only be read."""
        if not blob.sha256.isalnum():
            raise artifacts.CorruptArtifact(f"{blob.sha256!r} is not a hash")
        path = self._cached_path(blob)
        try:
            self._small_files.use(path, self._cached_at_ns)
        except FileNotFoundError:
            self._small_files.sweep_if_due()
            self._evict_files(blob.size)
            artifacts.save(self._store, blob, path, self._cached_at_ns)
        return path

    @contextmanager
    def temporary(self, pieces: Iterable[bytes], executable: bool) -> Iterator[Blob]:
        """Let `fetch` find bytes that are in no store. They get a name of their own, so that no one else has them."""
        name, draft = f"temporary{secrets.token_hex(16)}", self.root / secrets.token_hex(8)
        try:
            draft.touch(0o777 if executable else 0o666)
            with draft.open("wb") as file:
                file.writelines(pieces)
                blob = Blob(sha256=name, size=file.tell(), executable=executable)
            draft = draft.rename(self._cached_path(blob))
            yield blob
        finally:
            draft.unlink(missing_ok=True)

    def _cached_path(self, blob: Blob) -> Path:
        return self._cache / f"{blob.sha256}-{blob.size}{'x' if blob.executable else ''}"

    def check_stored(self, blob: Blob) -> None:
        """Raise CorruptArtifact unless the store itself, whatever is cached, still has these bytes."""
        deque(self._store.read(blob), maxlen=0)

    def _evict_files(self, size: int) -> None:
        self._added_bytes += size
        if self._added_bytes < CACHE_BYTES // 20:
            return
        self._added_bytes = 0
        self._evict(CACHE_BYTES - size, IN_USE_SECONDS)

    def _evict(self, kept_bytes: int, in_use_seconds: float) -> None:
        # Another slot may be clearing the same files, and then this one can leave the job to it.
        with suppress(FileNotFoundError):
            for status, path in sorted(((p.stat(), p) for p in self._cache.iterdir()), key=lambda f: -f[0].st_ctime):
                kept_bytes -= status.st_size
                if kept_bytes < 0 and status.st_ctime < time.time() - in_use_seconds and path.name != INTACT:
                    path.unlink()

    @contextmanager
    def folder(self, files: Files, sandboxed: bool) -> Iterator[Folder]:
        """Make a fresh folder that holds these files, and remove it afterwards."""
        folder = Folder(self.root / secrets.token_hex(8), check_room=self._disk.check)
        spares = self._spares.setdefault(os.getpid(), [])
        self._disk.folders[folder.root] = self._disk.room().free
        try:
            if sandboxed or not _reuse(spares, folder):
                folder.root.mkdir(0o700)
                for name in ("home", "tmp", "work") if sandboxed else ("work",):
                    (folder.root / name).mkdir()
            self.add_files(folder, files, sandboxed)
            yield folder
        finally:
            with suppress(DiskFilled):
                self._disk.check()
            del self._disk.folders[folder.root]
            # Making and removing folders costs more than a short plugin does. No command has been in a spare one.
            if not sandboxed and _is_empty(folder.work):
                spares.append(folder.root)
            else:
                remove(folder.root)

    def add_files(self, folder: Folder, files: Files, sandboxed: bool, newest: bool = False) -> None:
        """Copy stored files into a folder. For a sandbox, a large one gets a placeholder and is mounted over it.

        All get one time, so that no index looks older than its data. With `newest`, the copies get the present time
        even beside a mounted file, so that nothing that was built in the folder looks newer than they do.
        """
        large = [path for path, blob in files.items() if sandboxed and blob.size >= LARGE_BYTES]
        mounted = set(sorted(large, key=lambda path: -files[path].size)[:MOST_MOUNTED])
        at_ns = self._cached_at_ns if mounted and not newest else time.time_ns()
        for path, blob in files.items():
            target = folder.work / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.endswith("/"):
                target.mkdir(exist_ok=True)
            elif path in mounted:
                folder.mounted[path] = self.fetch(blob)
                target.touch()
            else:
                shutil.copy(self.fetch(blob), target)
                os.utime(target, ns=(at_ns, at_ns))

    def is_cached(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / "whole").exists()

    def cached(self, kind: str, key: str, build: Build, stop: StopSignal, most: int) -> AbstractContextManager[Path]:
        return cached_folder(self.root / kind / key, build, stop, most)


@contextmanager
def cached_folder(entry: Path, build: Build, stop: StopSignal, most: int) -> Iterator[Path]:
    """Yield a read-only folder, which one process builds for all. Only the `most` last used beside it are kept."""
    while True:
        entry.mkdir(parents=True, exist_ok=True)
        if held := _try_lock(entry, fcntl.LOCK_SH):
            with held:
                if (entry / "whole").exists():
                    os.utime(entry)
                    yield entry / "whole"
                    return
        if held := _try_lock(entry, fcntl.LOCK_EX):
            with held:
                if not (entry / "whole").exists():
                    _evict_folders(entry.parent, most)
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


def _reuse(spares: list[Path], folder: Folder) -> bool:
    """Rename a spare folder, and only then check that it is clean: its last plugin's thread may still be writing."""
    try:
        spare = spares.pop()
    except IndexError:
        return False
    with suppress(OSError):
        os.rename(spare, folder.root)  # noqa: PTH104
        usable = folder.work.lstat().st_mode & ~0o7077 == stat.S_IFDIR | stat.S_IRWXU
        if usable and os.listdir(folder.root) == ["work"] and _is_empty(folder.work):  # noqa: PTH208
            return True
    remove(folder.root)
    return False


def _is_empty(path: Path) -> bool:
    with suppress(OSError):
        return not os.listdir(path)  # noqa: PTH208
    return False


def _try_lock(entry: Path, how: int) -> ExitStack | None:
    """Lock a folder, unless another slot has locked it or has just removed it."""
    with ExitStack() as stack, suppress(BlockingIOError, FileNotFoundError):
        descriptor = stack.enter_context(_locked(entry, how | fcntl.LOCK_NB))
        if os.path.samestat(os.fstat(descriptor), entry.stat()):
            return stack.pop_all()
    return None


def _evict_folders(kind: Path, most: int) -> None:
    with suppress(FileNotFoundError):
        for entry in sorted(kind.iterdir(), key=lambda entry: -entry.stat().st_mtime)[most:]:
            if held := _try_lock(entry, fcntl.LOCK_EX):
                with held:
                    # A slot that dies here must not leave half of it looking whole.
                    with suppress(FileNotFoundError):
                        (entry / "whole").rename(entry / "evicted")
                    remove(entry)


@contextmanager
def _locked(path: Path, how: int) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


def make_room(top: Path, path: str) -> str:
    """Clear a path in a folder, never following a link there. Returns the path that had to give way."""
    for each in reversed(list(with_parents(path))):
        place = top / each
        if place.is_symlink() or place.is_file():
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
