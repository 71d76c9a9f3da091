"""A store that keeps each object as a file, in a folder that every role has at the same path."""

import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mission.domain.outages import StoreFault
from mission.ledger.object_stores.interface import PIECE_BYTES

# The ledger's transaction is idle during a sync, so no sync may be long.
PIECES_BETWEEN_SYNCS = 64


class FolderStore:
    def __init__(self, address: str, folder: Path) -> None:
        self.address, self._folder = address, folder

    def write(self, name: str, size: int, pieces: Iterable[bytes]) -> None:
        draft = self._folder / f"{name}.{secrets.token_hex(8)}.partial"
        with self._faults():
            try:
                with draft.open("xb") as file:
                    for number, piece in enumerate(pieces, 1):
                        file.write(piece)
                        if number % PIECES_BETWEEN_SYNCS == 0:
                            os.fsync(file.fileno())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
            self._sync_names()

    def read(self, name: str) -> Iterator[bytes]:
        if self.size(name):
            with self._faults(), (self._folder / name).open("rb") as file:
                yield from iter(partial(file.read, PIECE_BYTES), b"")

    def size(self, name: str) -> int | None:
        with self._faults():
            try:
                return (self._folder / name).stat().st_size
            except FileNotFoundError:
                # If the whole folder is gone, its disk may only be unmounted. That is also why it is never made here.
                self._folder.stat()
                return None

    def delete(self, names: Collection[str]) -> None:
        wanted = set(names)
        with self._faults():
            for path in self._folder.iterdir():
                # This takes the drafts of a writer that was killed too.
                if path.name.partition(".")[0] in wanted:
                    path.unlink(missing_ok=True)

    def _sync_names(self) -> None:
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "check that the folder exists, has room and is open to this user"
            raise StoreFault(f"can't use the artifact store {self.address} ({error.strerror}); {remedy}") from None
