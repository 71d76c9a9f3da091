"""A base commit with patches applied, in a git folder of the runtime's own that no sandbox ever sees."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mission.domain import change
from mission.domain.jobs import Patches
from mission.domain.plans import BaseCommit
from mission.domain.records import Changed
from mission.system.git import ABSENT, LINK, Git, GitError, add_alternate, nul_terminated
from workers.interrupt import StopSignal
from workers.scratch import Scratch
from workers.subfolder import inherited_lines, nested

# These outrank any .gitattributes, so the bytes in a folder are exactly those in its tree. No filter runs either, as
# only git's settings could define one.
RAW_ATTRIBUTES = "* -text -ident -working-tree-encoding !diff !merge\n"
MOST_BASES_KEPT = 8
MOST_TEMPLATES_KEPT = 32


class TreeError(Exception):
    """A tree can't be made, or its edits can't be taken. The argument says why."""


@dataclass(frozen=True)
class Edit:
    """One file's part in a change. A rename has two paths."""

    old_path: str
    path: str
    old_mode: str
    mode: str
    old_blob: str
    blob: str

    @property
    def paths(self) -> set[str]:
        return {self.old_path, self.path}

    @property
    def is_new(self) -> bool:
        return self.old_mode == ABSENT or self.old_path != self.path


class TreeEntry(NamedTuple):
    """A file of a tree. With the mode `ABSENT`, there is none."""

    mode: str
    blob: str
    # Its bytes, if they are in neither the base nor a patch.
    content: bytes | None = None


# Files that take the place of a tree's own.
Overlay = Mapping[str, TreeEntry]


@dataclass
class PatchedRepo:
    base: BaseCommit
    git: Git
    base_tree: str
    tree: str

    @property
    def git_folder(self) -> Path:
        return Path(self.git.environment["GIT_DIR"])

    def apply(self, scratch: Scratch, patches: Patches) -> None:
        # A patch's paths start from the repository's top, so that `git apply` takes it there.
        subfolder = self.base.subfolder if patches else ""
        if subfolder:
            self.git("read-tree", nested(self.git, self.git.line("write-tree"), subfolder))
        for patch, blob in patches.items():
            try:
                if blob.size:
                    self.git("apply", "--cached", "--3way", "--whitespace=nowarn", scratch.fetch(blob))
            except GitError as error:
                clashes = {entry.partition("\t")[2] for entry in self.git.fields("ls-files", "--unmerged", "-z")}
                whose = "the change" if patch.path == change.COMBINED else f"the patch of `{patch.task}`"
                where = ", ".join(sorted(clashes)) or f"these files:\n{error}"
                raise TreeError(f"{whose} conflicts with another task's in {where}") from None
        if subfolder:
            paths = self.git.fields("ls-files", "-z")
            if outside := next((path for path in paths if not path.startswith(subfolder)), None):
                raise TreeError(f"`{outside}` is outside `{subfolder}`, the folder that this mission works on")
            self.git("read-tree", self.git.line("write-tree", f"--prefix={subfolder}") if paths else "--empty")
        if patches:
            self.tree = self.git.line("write-tree")

    def replace(self, overlay: Overlay) -> None:
        lines = []
        for path, (mode, blob, content) in overlay.items():
            stored = blob if content is None else self.git.line("hash-object", "-w", "--stdin", stdin=content)
            lines.append(f"{mode} {stored}\t{path}")
        if lines:
            self.git("update-index", "-z", "--index-info", stdin=nul_terminated(lines))
            self.tree = self.git.line("write-tree")

    def edits(self, since: str) -> list[Edit]:
        fields = iter(self.git.fields("diff-tree", "-r", "-z", "-M", since, self.tree))
        found = []
        for facts in fields:
            *modes_and_blobs, status = facts.removeprefix(":").split()
            old_path = next(fields)
            found.append(Edit(old_path, next(fields) if status.startswith("R") else old_path, *modes_and_blobs))
        return found

    def changed(self, since: str) -> Changed:
        """Count each file's changed lines, by its path from the repository's top. A binary or a link has no count."""
        counts = {}
        for entry in self.git.fields("diff-tree", "-r", "-z", "--numstat", since, self.tree):
            added, removed, path = entry.split("\t", 2)
            counts[path] = None if added == "-" else int(added) + int(removed)
        counts |= {path: None for e in self.edits(since) if LINK in (e.mode, e.old_mode) for path in e.paths}
        return {self.base.subfolder + path: count for path, count in counts.items()}

    def write_patch(self, since: str, target: Path) -> None:
        trees = [nested(self.git, tree, self.base.subfolder) for tree in (since, self.tree)]
        with target.open("wb") as file:
            self.git("diff-tree", "-p", "-M", "--binary", "--full-index", *trees, stdout=file)

    def read(self, blob: str) -> bytes:
        return self.git("cat-file", "blob", blob) if blob.strip("0") else b""

    def read_file(self, path: str, tree: str = "") -> bytes | None:
        """Return a plain file of the tree, or None if there is none at that path."""
        for each in filter(None, [self.base.linked_tree, tree or self.tree]):
            facts, _, name = next(iter(self.git.fields("ls-tree", "-z", each, "--", path)), "").partition("\t")
            if facts.startswith("100") and name == path:
                return self.read(facts.split()[2])
        return None

    def added(self, edit: Edit) -> bytes:
        """Return the lines that the file did not have before."""
        before = set(self.read(edit.old_blob).splitlines())
        return b"\n".join(line for line in self.read(edit.blob).splitlines() if line not in before)

    def paths(self, tree: str) -> set[str]:
        return set(self.git.fields("ls-tree", "-r", "-z", "--name-only", tree))


def init_git(git_folder: Path, work: Path, commit: str) -> Git:
    """Make an empty repository, in which `commit` will have no history."""
    git = Git.isolated(git_folder, work)
    object_format = "sha1" if len(commit) == 40 else "sha256"
    git("init", "--quiet", "--template=", "--initial-branch=main", f"--object-format={object_format}")
    (git_folder / "shallow").write_text(f"{commit}\n")
    (git_folder / "info").mkdir()
    (git_folder / "info/attributes").write_text(RAW_ATTRIBUTES)
    return git


@contextmanager
def open_patched(
    scratch: Scratch,
    base: BaseCommit,
    patches: Patches,
    stop: StopSignal,
    work: Path | None = None,
    overlay: Overlay | None = None,
) -> Iterator[PatchedRepo]:
    """Open the base commit with the patches applied, and then the overlay. `work` is where it may be checked out."""
    with (
        scratch.cached("bases", base.pack.sha256, partial(_unpack, scratch, base), stop, MOST_BASES_KEPT) as unpacked,
        _Templates(scratch, base, unpacked / "git/objects", stop).get(patches, overlay or {}) as template,
        scratch.folder({}, sandboxed=False) as own,
    ):
        yield _open(base, template, own.root, work or own.work)


def _open(base: BaseCommit, template: Path, root: Path, work: Path) -> PatchedRepo:
    """Make a git folder that starts as a template is, and borrows its objects."""
    for name in ("", "info", "refs", "objects", "objects/info"):
        (root / "git" / name).mkdir()
    for name in ("HEAD", "config", "index", "shallow", "info/attributes", "info/exclude"):
        shutil.copyfile(template / "git" / name, root / "git" / name)
    add_alternate(root / "git", template / "git/objects")
    return PatchedRepo(base, Git.isolated(root / "git", work), *(template / "trees").read_text().split())


@dataclass(frozen=True)
class _Templates:
    """One verdict opens the same few trees many times. So each is made once, and whoever opens it gets a copy."""

    scratch: Scratch
    base: BaseCommit
    objects: Path
    stop: StopSignal

    def get(self, patches: Patches, overlay: Overlay) -> AbstractContextManager[Path]:
        base = self.base
        named = [
            base.pack.sha256,
            base.commit,
            base.subfolder,
            [blob.sha256 for blob in patches.values()],
            [*overlay.items()],
        ]
        key, build = hashlib.sha256(ascii(named).encode()).hexdigest(), partial(self._build, patches, overlay)
        return self.scratch.cached("templates", key, build, self.stop, MOST_TEMPLATES_KEPT)

    def _build(self, patches: Patches, overlay: Overlay, root: Path) -> None:
        (work := root / "work").mkdir()
        if not (patches or overlay):
            repo = self._of_base(root / "git", work)
        else:
            with self.get(patches if overlay else {}, {}) as simpler:
                repo = _open(self.base, simpler, root, work)
                # Its objects and not a link to them, as it may be evicted first.
                shutil.copytree(simpler / "git/objects", root / "git/objects", dirs_exist_ok=True)
            if overlay:
                repo.replace(overlay)
            else:
                repo.apply(self.scratch, patches)
        (root / "trees").write_text(f"{repo.base_tree} {repo.tree}")

    def _of_base(self, git_folder: Path, work: Path) -> PatchedRepo:
        base = self.base
        git = init_git(git_folder, work, base.commit)
        add_alternate(git_folder, self.objects)
        tree = git.line("rev-parse", f"{base.commit}:{base.subfolder}")
        git("read-tree", tree)
        ignored = inherited_lines(git, base.commit, base.subfolder, ".gitignore")
        attributes = inherited_lines(git, base.commit, base.subfolder, ".gitattributes")
        (git_folder / "info/exclude").write_bytes(os.fsencode("\n".join(ignored)))
        (git_folder / "info/attributes").write_bytes(os.fsencode("\n".join([*attributes, RAW_ATTRIBUTES])))
        return PatchedRepo(base, git, tree, tree)


def _unpack(scratch: Scratch, base: BaseCommit, folder: Path) -> None:
    with scratch.fetch(base.pack).open("rb") as pack:
        init_git(folder / "git", folder, base.commit)("index-pack", "--stdin", stdin=pack)
