"""Writes one git pack with all that a commit's checkout needs: its own files, its submodules' and those in Git LFS."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mission.artifacts import describe
from mission.domain.paths import with_parents
from mission.domain.records import Blob
from mission.domain.values import digest
from mission.errors import UnplacedFault
from mission.intake.pack_cache import PackCache
from mission.system.git import SUBMODULE, Entry, Git, GitError, add_alternate

MOST_FILES = 500_000
MOST_BYTES = 4 * 2**30
LARGEST_POINTER_BYTES = 1024
POINTER = re.compile(rb"version https://\S+\noid sha256:([0-9a-f]{64})\nsize (\d+)\n")

log = logging.getLogger(__name__)


def write_pack(
    git: Git, commit: str, subfolder: str, pack: Path, home: Path | None
) -> tuple[Blob, set[str], str | None]:
    """Return the pack, the paths of a checkout, and the tree of what the commit only points to, if there is any."""
    with tempfile.TemporaryDirectory(dir=pack.parent) as folder:
        packer = _Packer(Path(folder), git.line("rev-parse", "--show-object-format"))
        packer.add(git, commit, subfolder=subfolder)
        linked_tree = packer.linked_tree()
        write = partial(packer.write, commit, subfolder, linked_tree, pack)
        # These three name every object in the pack.
        key = digest([commit, subfolder, linked_tree])
        return PackCache(home).get(key, pack, write) if home else write(), packer.paths, linked_tree


class _Packer:
    """Gathers objects in a repository of its own, which borrows from the user's and writes nothing to them."""

    def __init__(self, folder: Path, object_format: str) -> None:
        self.paths: set[str] = set()
        self._own = Git.isolated(folder / "git", folder)
        self._own("init", "--quiet", "--template=", f"--object-format={object_format}")
        self._git_folder = folder / "git"
        self._linked: dict[str, Entry] = {}
        self._lfs_bytes = 0

    def add(self, git: Git, commit: str, prefix: str = "", subfolder: str = "") -> None:
        """Add the repository's commit or one folder of it, or the submodule whose files start with `prefix`."""
        _fetch_absent(git, commit)
        add_alternate(self._git_folder, git.path("objects"))
        if self._own.line("cat-file", "-t", f"{commit}:{subfolder}", ok_codes=(0, 128)) != "tree" and subfolder:
            raise UnplacedFault(f"the commit {commit[:12]} has no folder `{subfolder}`", "commit it, or name the top")
        entries = self._own.entries(f"{commit}:{subfolder}", sizes=False)
        self.paths.update(prefix + entry.path for entry in entries)
        self._require_small(0)
        for entry in [*(entries if prefix else ()), *self._lfs_files(git, commit, subfolder, entries)]:
            self._linked[prefix + entry.path] = entry._replace(path=prefix + entry.path)
        for entry in (entry for entry in entries if entry.mode == SUBMODULE):
            if inner := _find_submodule(git, commit, entry._replace(path=subfolder + entry.path)):
                self._linked.pop(prefix + entry.path, None)
                self.add(inner, entry.oid, f"{prefix}{entry.path}/")

    def linked_tree(self) -> str | None:
        if not self._linked:
            return None
        self._own("read-tree", "--empty")
        self._own.stage(self._linked.values())
        return self._own.line("write-tree")

    def write(self, commit: str, subfolder: str, linked_tree: str | None, pack: Path) -> Blob:
        own = self._own
        trees = list(filter(None, [own.line("rev-parse", f"{commit}:{subfolder}"), linked_tree]))
        self._require_small(sum(entry.size for tree in trees for entry in own.entries(tree)))
        above = "".join(f"{oid}\n" for oid in (commit, *self._above(commit, subfolder)))
        objects = above.encode() + own("rev-list", "--objects", *trees, "--")
        with pack.open("wb") as file:
            # One commit's files have little in common, so looking for deltas would take most of the time for nothing.
            own("pack-objects", "--stdout", "--quiet", "--window=0", "--compression=1", stdin=objects, stdout=file)
        return describe(pack)

    def _above(self, commit: str, subfolder: str) -> Iterator[str]:
        """Yield the trees that lead to a folder, and those of their files that tell git how to treat it."""
        for folder in with_parents(subfolder):
            parent = folder[: folder.rfind("/") + 1]
            for path in (parent, f"{parent}.gitignore", f"{parent}.gitattributes"):
                yield from self._own.line(
                    "rev-parse", "--verify", "--quiet", f"{commit}:{path}", ok_codes=(0, 1)
                ).split()

    def _require_small(self, size: int) -> None:
        if len(self.paths) > MOST_FILES or size > MOST_BYTES:
            problem = f"the commit is over {MOST_FILES:,} files or {MOST_BYTES // 2**30} GB"
            raise UnplacedFault(problem, "use a smaller repository")

    def _lfs_files(self, git: Git, commit: str, subfolder: str, entries: list[Entry]) -> Iterator[Entry]:
        """Yield the content of each pointer for which the clone has it. This needs no git-lfs."""
        own = self._own
        if not subfolder and not any(entry.path.rpartition("/")[2] == ".gitattributes" for entry in entries):
            return
        own("read-tree", commit)
        if not (in_lfs := own.kept_in_lfs(subfolder + entry.path for entry in entries)):
            return
        sized, absent = own.entries(f"{commit}:{subfolder}"), []
        small = [entry for entry in sized if entry.mode.startswith("100") and entry.size < LARGEST_POINTER_BYTES]
        storage = git.line("config", "--get", "lfs.storage", ok_codes=(0, 1)) or "lfs"
        objects = git.path("objects").parent / storage / "objects"
        for entry in (entry for entry in small if subfolder + entry.path in in_lfs):
            if not (pointer := POINTER.fullmatch(own("cat-file", "blob", entry.oid))):
                continue
            sha256, size = pointer[1].decode(), int(pointer[2])
            if _has_hash(file := objects / sha256[:2] / sha256[2:4] / sha256, sha256):
                self._lfs_bytes += size
                self._require_small(self._lfs_bytes)
                yield entry._replace(oid=own.line("hash-object", "-w", "--no-filters", file), size=size)
            else:
                absent.append(str(git.folder / subfolder / entry.path))
        if absent:
            listed = absent[0] + (f" and {len(absent) - 1} more" if absent[1:] else "")
            log.warning(
                "tasks and tests will see only Git LFS's pointer for %s; `git lfs fetch` gets the content", listed
            )


def _has_hash(file: Path, sha256: str) -> bool:
    if not (os.access(file, os.R_OK) and file.is_file()):
        return False
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest() == sha256


def _find_submodule(git: Git, commit: str, entry: Entry) -> Git | None:
    """Find the repository that has a submodule's commit. None means that the submodule was never initialised."""
    # Git keeps it under its name, which is how to find one that the present checkout has moved or removed.
    settings = git.fields("config", "-z", f"--blob={commit}:.gitmodules", "--get-regexp", r"\.path$", ok_codes=(0, 1))
    keys = (key for key, _, path in (each.partition("\n") for each in settings) if path == entry.path)
    names = [key.removeprefix("submodule.").removesuffix(".path") for key in keys]
    homes = (git.path("modules"), git.path("objects").parent / "modules")
    kept = [Path(f"{home}/{name}") for home in homes for name in names if ".." not in name.split("/")]
    clones = [Git.with_user_config(git.folder / entry.path)] if (git.folder / entry.path / ".git").exists() else []
    # Its settings name a work tree that may be gone.
    clones += [
        Git.with_user_config(each).with_variables(GIT_DIR=".", GIT_WORK_TREE=".") for each in kept if each.is_dir()
    ]
    path, remedy = git.folder / entry.path, "run `git submodule update --init --recursive`"
    if not clones:
        log.warning("the submodule %s is not initialised, so its folder will be empty; to fill it, %s", path, remedy)
        return None
    if found := next((clone for clone in clones if clone.commit_at(entry.oid)), None):
        return found
    raise UnplacedFault(f"the submodule {path} lacks its commit {entry.oid[:12]}", remedy)


def _fetch_absent(git: Git, commit: str) -> None:
    """Fetch what a partial clone lacks of a commit. Git itself would fetch each file separately."""
    marked = git.fields("config", "-z", "--type=bool", "--get-regexp", r"^remote\..*\.promisor$", ok_codes=(0, 1))
    remotes = [each.removeprefix("remote.").removesuffix(".promisor\ntrue") for each in marked if each.endswith("true")]
    remotes = remotes or git.line("config", "--get", "extensions.partialClone", ok_codes=(0, 1)).split()
    # A clone without trees learns which files it lacks only once it has the trees.
    for remote in remotes * 2:
        listed = git("rev-list", "--objects", "--missing=print", "--max-count=1", commit, "--").split(b"\n")
        if not (absent := [line[1:] + b"\n" for line in listed if line.startswith(b"?")]):
            return
        options = (
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--recurse-submodules=no",
            "--filter=blob:none",
        )
        try:
            git(
                "-c",
                "fetch.negotiationAlgorithm=noop",
                "fetch",
                *options,
                "--stdin",
                "--",
                remote,
                stdin=b"".join(absent),
            )
        except GitError as error:
            reason = str(error).partition("\n")[0]
            problem = f"{git.folder} is a partial clone, and `{remote}` did not send the files that it lacks: {reason}"
            raise UnplacedFault(problem, "try again when that remote can be reached, or use a full clone") from None
