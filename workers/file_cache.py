"""A role's cache of stored bytes, one file for each hash."""

import hashlib
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mission import artifacts
from mission.domain.records import Blob
from workers.small_files import SMALL_BYTES, SmallFiles

CACHE_BYTES = 10 * 2**30
IN_USE_SECONDS = 600
# That many small files come to at most 16 MB.
READ_AT_ONCE, FEWEST_READ_AT_ONCE = 64, 8
# The oldest file of a role's root, and so the first that a cleaner takes.
INTACT = "intact"


class FileCache:
    def __init__(self, folder: Path, store: artifacts.Store) -> None:
        self.folder, self._store = folder, store
        self._added_bytes = 0
        # Every cached file has this as its time, since many folders may mount it at once. Its ctime tells its last use.
        self.at_ns = time.time_ns()
        self._small_files = SmallFiles(folder)

    def fetch(self, blob: Blob) -> Path:
        """Return a cached file with these bytes, checked against their hash. It is shared, so it must only be read."""
        if not blob.sha256.isalnum():
            raise artifacts.CorruptArtifact(f"{blob.sha256!r} is not a hash")
        path = self._cached_path(blob)
        try:
            self._small_files.use(path, self.at_ns)
        except FileNotFoundError:
            self._small_files.sweep_if_due()
            self._make_room(blob.size)
            artifacts.save(self._store, blob, path, self.at_ns)
        return path

    def has(self, blob: Blob) -> bool:
        return self._cached_path(blob).exists()

    def contents(self, blobs: Sequence[Blob]) -> Iterator[bytes | Path]:
        """Yield each blob's checked bytes, or a cached file that has them. Many small ones bypass the cache."""
        for start in range(0, len(blobs), READ_AT_ONCE):
            some, found = blobs[start : start + READ_AT_ONCE], {}
            small = {blob.sha256 for blob in some if blob.size < SMALL_BYTES and blob.sha256.isalnum()}
            if len(small) >= FEWEST_READ_AT_ONCE and isinstance(self._store, artifacts.BulkStore):
                found = self._store.first_pieces(small)
            for blob in some:
                data = found.get(blob.sha256, b"")
                is_whole = len(data) == blob.size and hashlib.sha256(data).hexdigest() == blob.sha256
                yield data if is_whole else self.fetch(blob)

    @contextmanager
    def temporary(self, pieces: Iterable[bytes], executable: bool) -> Iterator[Blob]:
        """Let `fetch` find bytes that are in no store. They get a name of their own, so that no one else has them."""
        name, draft = f"temporary{secrets.token_hex(16)}", self.folder.parent / secrets.token_hex(8)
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
        return self.folder / f"{blob.sha256}-{blob.size}{'x' if blob.executable else ''}"

    def _make_room(self, size: int) -> None:
        self._added_bytes += size
        if self._added_bytes < CACHE_BYTES // 20:
            return
        self._added_bytes = 0
        self.evict(CACHE_BYTES - size, IN_USE_SECONDS)

    def evict(self, kept_bytes: int, in_use_seconds: float) -> None:
        # Another slot may be clearing the same files, and then this one can leave the job to it.
        with suppress(FileNotFoundError):
            for status, path in sorted(((p.stat(), p) for p in self.folder.iterdir()), key=lambda f: -f[0].st_ctime):
                kept_bytes -= status.st_size
                if kept_bytes < 0 and status.st_ctime < time.time() - in_use_seconds and path.name != INTACT:
                    path.unlink()
