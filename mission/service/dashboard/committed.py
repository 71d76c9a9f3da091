"""The files of a mission's repository that a command names, as the command will find them."""

import posixpath
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from mission.artifacts import CorruptArtifact
from mission.domain.records import Blob
from mission.domain.text import is_binary, storable
from mission.domain.values import digest
from mission.ledger.sized_cache import SizedCache
from mission.rules.state import State
from mission.system.git import LINK, SUBMODULE, Entry, Git, GitError
from mission.system.merging import Trees
from mission.views.named_paths import NamedPaths

# The page waits while git indexes the pack.
LARGEST_PACK = 2**25
LARGEST_FILE = 2**18
MOST_FILES = 10


class CommittedFile(NamedTuple):
    path: str
    text: str = ""
    # Why it has no text.
    note: str = ""


class Committed(NamedTuple):
    files: Sequence[CommittedFile] = ()
    # What is not shown, and why.
    note: str = ""


_CACHE: SizedCache[Committed] = SizedCache(2**24)
_CACHE_LOCK = threading.Lock()


class CommittedReader:
    """Reads for one page, and unpacks the base at most once, in `folder`. `state` is unscreened."""

    def __init__(self, state: State, folder: Path) -> None:
        assert state.request.base
        self._state, self._base, self._folder = state, state.request.base, folder
        self._trees: Trees | None = None

    def read(self, named: NamedPaths, patches: Sequence[Blob], replaced: Collection[str]) -> Committed:
        """Read the named files with the patches applied, but for those that the mission's own files replace."""
        if self._base.pack.size + sum(each.size for each in patches) > LARGEST_PACK:
            return Committed(note="The repository is too large for its files to be shown here.")
        key = digest([self._base, list(patches), sorted(named.words), sorted(p for p in replaced if p in named)])
        with _CACHE_LOCK:
            if (found := _CACHE.get(key)) is not None:
                return found
        try:
            found = self._read(named, patches, replaced)
        except (GitError, CorruptArtifact, OSError) as error:
            return Committed(note=f"The repository's files can't be shown here: {error}")
        with _CACHE_LOCK:
            if _CACHE.get(key) is None:
                _CACHE.add(key, found, 2**10 + sum(len(each.text) for each in found.files))
        return found

    def _read(self, named: NamedPaths, patches: Sequence[Blob], replaced: Collection[str]) -> Committed:
        trees = self._trees = self._trees or self._unpack()
        for blob in patches:
            (self._folder / blob.sha256).write_bytes(self._state.read_artifact(blob))
        tree = trees.inside(trees.patched(self._base.commit, [self._folder / blob.sha256 for blob in patches]))
        entries = {each.path: each for each in trees.git.entries(tree) if each.path not in replaced}
        paths, files = [path for path in entries if path in named], list[CommittedFile]()
        while len(files) < min(len(paths), MOST_FILES):
            entry = entries[paths[len(files)]]
            if entry.mode != LINK:
                files.append(_file(trees.git, entry))
                continue
            target = trees.git.line("cat-file", "blob", entry.oid)
            files.append(CommittedFile(storable(entry.path), note=f"It is a link to {storable(target)}."))
            target = posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), target))
            paths += [target] if target in entries and target not in paths else []
        return Committed(files, f"It names {len(paths) - len(files):,} more." if len(paths) > len(files) else "")

    def _unpack(self) -> Trees:
        base, lender = self._base, Git.isolated(self._folder / "base", self._folder)
        lender("init", "--quiet", "--template=", f"--object-format={'sha1' if len(base.commit) == 40 else 'sha256'}")
        lender("index-pack", "--stdin", stdin=self._state.read_artifact(base.pack))
        return Trees(self._folder, lender, base.subfolder, base.private)


@contextmanager
def open_reader(state: State) -> Iterator[CommittedReader]:
    with tempfile.TemporaryDirectory(prefix="mission-") as folder:
        yield CommittedReader(state, Path(folder))


def _file(git: Git, entry: Entry) -> CommittedFile:
    path = storable(entry.path)
    if entry.mode == SUBMODULE:
        return CommittedFile(path, note="It is a submodule, whose files are not shown.")
    if entry.size > LARGEST_FILE:
        return CommittedFile(path, note="It is too large to show here.")
    data = git("cat-file", "blob", entry.oid)
    if is_binary(data):
        return CommittedFile(path, note="It is not text.")
    return CommittedFile(path, data.decode(errors="backslashreplace"), "" if data else "It is empty.")
