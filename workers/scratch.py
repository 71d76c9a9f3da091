"""A role's own disk: its caches, and a fresh folder for each attempt and check."""

import fcntl
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from mission import artifacts
from mission.domain.outages import HostFault
from mission.domain.records import EMPTY, Blob, Files
from mission.system.disk import shortage
from workers.disk_watch import DiskFilled, DiskWatch
from workers.file_cache import INTACT, FileCache
from workers.folder_cache import Build, cached_folder, evict_folders, locked
from workers.folders import Folder, remove
from workers.interrupt import StopSignal
from workers.tree_pool import FEWEST_FILES, Source, TreePool

LARGE_BYTES = 8 * 2**20
# Each mount slows the sandbox's launch, so past this many the smaller files are copied.
MOST_MOUNTED = 200
# On a disk that is nearly full, the cache keeps only what was used this recently.
JUST_USED_SECONDS = 5
# The kind of cached folder that trees of a repository are copied from.
EXPORTS = "exports"


class ScratchCleaned(HostFault):
    """Something has deleted files of the work in hand, so not even its success means anything."""


class Scratch:
    def __init__(self, parent: Path, store: artifacts.Store) -> None:
        self._store = store
        # Empty folders, by the process that may use them again.
        self._spares: dict[int, list[Path]] = {}
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(parent, fcntl.LOCK_EX):
            # Its lock dies with a role, so what a killed one left behind can be told from a live one's.
            for other in parent.glob("*/"):
                with suppress(OSError), locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove(other)
            self.root = Path(tempfile.mkdtemp(dir=parent))
            # Under Landlock a command can ask whether any path exists, and so could test guesses at a fixture's hash.
            self._cache = FileCache(self.root / f"cache-{secrets.token_hex(16)}", store)
            self._disk = DiskWatch(parent / "last-full")
            self._lay_out()
        self._trees = TreePool(self.root / "trees", self._cache)

    def _lay_out(self) -> None:
        """Make the root, unless another slot has, and lock it. The caller holds the parent's lock."""
        if self._identity() is None:
            # What a cleaner has left may be half of something that looks whole.
            remove(self.root)
            self.root.mkdir(0o700)
            self._cache.folder.mkdir()
            (self._cache.folder / INTACT).touch()
        if not self._disk.mark.exists():
            self._disk.mark.touch()
        fcntl.flock(os.open(self.root, os.O_RDONLY), fcntl.LOCK_SH)
        self._laid_out = self._identity()

    def _identity(self) -> tuple[int, int] | None:
        """Return a value that changes if the root is deleted or emptied."""
        with suppress(OSError):
            status = (self._cache.folder / INTACT).stat()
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
                with locked(parent, fcntl.LOCK_EX):
                    self._lay_out()
            if self._disk.room().is_low:
                self._trees.evict(0)
                evict_folders(self.root / EXPORTS, 0)
                self._cache.evict(0, JUST_USED_SECONDS)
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
        with self._disk.writing(blob.size):
            return self._cache.fetch(blob)

    def has_cached(self, blob: Blob) -> bool:
        return self._cache.has(blob)

    def temporary(self, pieces: Iterable[bytes], executable: bool) -> AbstractContextManager[Blob]:
        return self._cache.temporary(pieces, executable)

    def check_stored(self, blob: Blob) -> None:
        """Raise CorruptArtifact unless the store itself, whatever is cached, still has these bytes."""
        deque(self._store.read(blob), maxlen=0)

    @contextmanager
    def folder(self, files: Files, sandboxed: bool) -> Iterator[Folder]:
        """Make a folder that holds these files and nothing else, and remove it afterwards."""
        lent = ExitStack() if len(files) >= FEWEST_FILES else None
        folder = Folder(
            self.root / secrets.token_hex(8), check_room=self._disk.check, hand_back=lent.close if lent else None
        )
        spares = self._spares.setdefault(os.getpid(), [])
        self._disk.folders[folder.root] = self._disk.room().free
        try:
            if sandboxed or not _reuse(spares, folder):
                folder.root.mkdir(0o700)
                for name in ("home", "tmp", "work") if sandboxed else ("work",):
                    (folder.root / name).mkdir()
            if lent:
                # An empty file keeps the place of each that is mounted.
                files = files | dict.fromkeys(self._mount(folder, files, sandboxed), EMPTY)
                tree = self._trees.lend(folder.work, files, "sandboxed" if sandboxed else "plain")
                # A file is in the cache as well as in the tree.
                with self._disk.writing(2 * sum(blob.size for blob in files.values())):
                    self._disk.folders[folder.root] += lent.enter_context(tree)
            else:
                self.add_files(folder, files, sandboxed)
            yield folder
        finally:
            with suppress(DiskFilled):
                self._disk.check()
            del self._disk.folders[folder.root]
            if lent:
                lent.close()
            # Making and removing folders costs more than a short plugin does. No command has been in a spare one.
            if not sandboxed and _is_empty(folder.work):
                spares.append(folder.root)
            else:
                remove(folder.root)

    @contextmanager
    def lend(self, folder: Folder, files: Files, source: Source) -> Iterator[None]:
        """Fill a sandboxed folder that is empty with files that aren't stored ones. Its `work` is gone afterwards."""
        with self._trees.lend(folder.work, files, f"from{source.at_ns}", source) as kept_bytes:
            self._disk.folders[folder.root] += kept_bytes
            try:
                yield
            finally:
                # While the work's files are still there to be blamed.
                with suppress(DiskFilled):
                    self._disk.check()

    def add_files(self, folder: Folder, files: Files, sandboxed: bool, newest: bool = False) -> None:
        """Copy stored files into a folder. For a sandbox, a large one gets a placeholder and is mounted over it.

        All get one time, so that no index looks older than its data. With `newest`, the copies get the present time
        even beside a mounted file, so that nothing that was built in the folder looks newer than they do.
        """
        mounted = self._mount(folder, files, sandboxed)
        at_ns = self._cache.at_ns if mounted and not newest else time.time_ns()
        for path, blob in files.items():
            target = folder.work / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.endswith("/"):
                target.mkdir(exist_ok=True)
            elif path in mounted:
                target.touch()
            else:
                source = self.fetch(blob)
                with self._disk.writing(blob.size):
                    shutil.copy(source, target)
                os.utime(target, ns=(at_ns, at_ns))

    def _mount(self, folder: Folder, files: Files, sandboxed: bool) -> set[str]:
        """Choose the files that a sandbox will mount from the cache, and return their paths."""
        large = [path for path, blob in files.items() if blob.size >= LARGE_BYTES] if sandboxed else []
        chosen = sorted(large, key=lambda path: -files[path].size)[:MOST_MOUNTED]
        folder.mounted.update({path: self.fetch(files[path]) for path in chosen})
        return set(chosen)

    def is_cached(self, kind: str, key: str) -> bool:
        return (self.root / kind / key / "whole").exists()

    def cached(self, kind: str, key: str, build: Build, stop: StopSignal, most: int) -> AbstractContextManager[Path]:
        return cached_folder(self.root / kind / key, build, stop, most)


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
