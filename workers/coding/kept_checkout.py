"""Checks a large tree out by writing only what differs from the base. The base's other files are lent from a pool.

The folder depends on the tree alone, and not on what ran there before: the base's files all have one time, and the
change's are newer.
"""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path

from pydantic import TypeAdapter

from mission.domain.paths import with_parents
from mission.domain.records import Blob, Files
from mission.domain.values import digest
from mission.system.disk import Room
from mission.system.git import add_alternate
from workers.coding import checkout
from workers.coding.setup import setup_paths
from workers.context import BaseJobContext
from workers.folders import Folder
from workers.patched_repo import PatchedRepo
from workers.scratch import EXPORTS
from workers.tree_pool import BLOCK_BYTES

# Fewer are as quick to write.
FEWEST_FILES = 1000
MOST_EXPORTS_KEPT = 3
# Source grows about fivefold out of its pack, and is then there twice. That should take a small part of the free room.
ROOM_PER_PACKED_BYTE = 40
# With these, git knows a copy of a file by its size and time, and so one index fits every copy of a tree.
BY_SIZE_AND_TIME = {"core.checkStat": "minimal", "core.trustctime": "false"}
FILES = TypeAdapter(Files)


@dataclass(frozen=True)
class Export:
    """The base, checked out where no command ever sees it, with its index and a pack. It is only copied from."""

    folder: Path
    tree: str
    at_ns: int
    # Its plain files. Each blob has git's hash in place of a SHA-256, as the pool only compares them.
    files: Files

    def fetch(self, blob: Blob) -> Path:
        return self.folder / "work" / self._paths[blob.sha256]

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {blob.sha256: path for path, blob in self.files.items()}


@lru_cache(1)
def _read_files(export: Path) -> Files:
    return FILES.validate_json((export / "files").read_bytes())


def is_worthwhile(repo: PatchedRepo) -> bool:
    """Whether the tree is large, and the disk has ample room for a spare copy of it."""
    with repo.git_folder.joinpath("index").open("rb") as index:
        # The third word of an index is its number of entries.
        count = int.from_bytes(index.read(12)[8:])
    wanted_bytes = ROOM_PER_PACKED_BYTE * repo.base.pack.size + 8 * BLOCK_BYTES * count
    return count >= FEWEST_FILES and Room.at(repo.git_folder).free >= wanted_bytes


@contextmanager
def lend_base(context: BaseJobContext, repo: PatchedRepo, folder: Folder, setup: Path | None) -> Iterator["Rest"]:
    """Fill an empty folder with the files that the tree shares with the base, and yield what writes the others."""
    base, scratch = repo.base, context.worker.scratch
    # A `setup` that has run again needs sources that are newer than what it built.
    built = setup and [setup.parent.name, (setup / "products").stat().st_mtime_ns]
    key = digest([base.pack.sha256, base.commit, base.subfolder, base.private, base.linked_tree, built])
    with scratch.cached(EXPORTS, key, partial(_export, context), context.stop, MOST_EXPORTS_KEPT) as kept:
        base_tree, at_ns = (kept / "facts").read_text().split()
        export, tree = Export(kept, base_tree, int(at_ns), _read_files(kept)), checkout.stage(repo)
        # The list has no limit on its size, so it is kept only for this check's other runs.
        context.cleanup.callback(_read_files.cache_clear)
        # With linked or private files, the export's tree is one that only its own pack has.
        add_alternate(repo.git_folder, kept / "objects")
        changed = repo.git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", base_tree, tree)
        with scratch.lend(folder, _without(export.files, changed, setup_paths(setup)), export):
            yield Rest(repo, folder.work, tree, export)


@dataclass(frozen=True)
class Rest:
    repo: PatchedRepo
    work: Path
    tree: str
    export: Export

    def check_out(self) -> str:
        """Write what the folder still lacks, and return the tree."""
        git, kept = self.repo.git, self.export.folder
        options = [word for name, value in BY_SIZE_AND_TIME.items() for word in ("-c", f"{name}={value}")]
        shutil.copyfile(kept / "index", self.repo.git_folder / "index")
        # This keeps the sizes and times of the entries that are the same, and git then passes over their files.
        git(*options, "read-tree", "-m", "-i", self.tree)
        git(*options, "checkout-index", "--all", "--force", "--index")
        checkout.write_git_folder(
            self.repo, self.work, self.tree, BY_SIZE_AND_TIME, (self.export.tree, kept / "objects/pack")
        )
        return self.tree


def _without(files: Files, changed: Sequence[str], products: Sequence[str]) -> Files:
    """Leave out the changed files, and any that are in the way of what `setup` made."""
    above, below = {each for path in products for each in with_parents(path)}, tuple(f"{path}/" for path in products)
    left_out = above.union(changed)
    return {path: blob for path, blob in files.items() if path not in left_out and not path.startswith(below)}


def _export(context: BaseJobContext, folder: Path) -> None:
    (work := folder / "work").mkdir()
    (packs := folder / "objects/pack").mkdir(parents=True)
    with context.repo({}, work) as repo:
        git, tree, at_ns = repo.git, checkout.stage(repo), time.time_ns()
        git("checkout-index", "--all", "--force")
        # JSON can't hold a name that isn't UTF-8, so git writes such a file each time, as it does a link.
        plain = (entry for entry in git.entries(tree) if entry.mode.startswith("100") and entry.path.isprintable())
        files = {e.path: Blob(sha256=e.oid, size=e.size, executable=e.mode == "100755") for e in plain}
        for path in files:
            os.utime(f"{work}/{path}", ns=(at_ns, at_ns))
        git("update-index", "-q", "--ignore-submodules", "--refresh")
        shutil.copyfile(repo.git_folder / "index", folder / "index")
        checkout.pack_objects(git, [tree], packs)
    (folder / "files").write_bytes(FILES.dump_json(files))
    (folder / "facts").write_text(f"{tree} {at_ns}")
