"""Moves a patch from one tree to another with git's own merge, in a repository that borrows another's objects."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from mission.domain.text import listed
from mission.system.git import Entry, Git, add_alternate, nul_terminated

PRESENT, EARLIER = "Mission: the present tree", "Mission: the earlier work"
CONFLICT_MARKER = re.compile(f"^(<{{7,}} {PRESENT}|>{{7,}} {EARLIER})".encode(), re.MULTILINE)
MOST_NAMED = 20


class Merged(NamedTuple):
    tree: str
    conflicts: list[str]


class Trees:
    """Trees with the paths that patches have, which start from the repository's top. None has a `private` file."""

    def __init__(self, folder: Path, lender: Git, subfolder: str, private: Collection[str]) -> None:
        self._folder, self._subfolder, self._private = folder, subfolder, [subfolder + path for path in private]
        self.git = Git.isolated(folder / "git", folder)
        self.git(
            "init", "--quiet", "--template=", f"--object-format={lender.line('rev-parse', '--show-object-format')}"
        )
        add_alternate(folder / "git", lender.path("objects"))
        (folder / "git/info").mkdir(exist_ok=True)
        # What a merge writes has to be read back as the same bytes.
        (folder / "git/info/attributes").write_text("* -text -ident -working-tree-encoding !diff\n")

    def patched(self, commit: str, patches: Iterable[Path]) -> str:
        git = self.git
        git("read-tree", "--empty")
        git("read-tree", *([f"--prefix={self._subfolder}"] if self._subfolder else []), f"{commit}:{self._subfolder}")
        # A merge would otherwise put a fixture's text beside a patch's own file of that name.
        self._remove_private()
        for patch in (patch for patch in patches if patch.stat().st_size):
            skipped = ["--exclude=" + re.sub(r"[][*?\\]", r"\\\g<0>", path) for path in self._touched_private(patch)]
            git("apply", "--cached", "--3way", "--whitespace=nowarn", *skipped, patch)
        return git.line("write-tree")

    def _remove_private(self) -> None:
        if self._private:
            self.git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(self._private))

    def _touched_private(self, patch: Path) -> set[str]:
        listed = self.git.fields("apply", "--numstat", "-z", patch) if self._private else []
        return {line.split("\t", 2)[-1] for line in listed}.intersection(self._private)

    def merge(self, ancestor: str, present: str, earlier: str) -> Merged:
        """Do to `present` what `earlier` did to `ancestor`. Lines that conflict get markers."""
        if ancestor == present:
            return Merged(earlier, [])
        # Unlike `merge-tree`, this is in every git that Mission supports. It writes only the files that it changes.
        with tempfile.TemporaryDirectory(dir=self._folder) as work:
            labels = {f"GITHEAD_{present}": PRESENT, f"GITHEAD_{earlier}": EARLIER}
            git = Git.isolated(self._folder / "git", Path(work)).with_variables(**labels)
            git("read-tree", present)
            # Since git 2.50, only those on disk can say that a file such as a changelog merges by `union`.
            attributes = git.fields("ls-files", "-z")
            attributes = [path for path in attributes if path.rpartition("/")[2] == ".gitattributes"]
            git("checkout-index", "--index", "-z", "--stdin", stdin=nul_terminated(attributes))
            sides = (ancestor, "--", present, earlier)
            git("-c", "merge.directoryRenames=true", "merge-recursive", *sides, ok_codes=(0, 1))
            conflicts = _stage_conflicts(git)
            return Merged(git.line("write-tree"), conflicts)

    def inside(self, tree: str) -> str:
        """Return the tree of the one folder that the mission works on. Git keeps none for a folder that is empty."""
        found = self.git.line("rev-parse", "--verify", "--quiet", f"{tree}:{self._subfolder}", ok_codes=(0, 1))
        return found or self.git.line("mktree")

    def write_patch(self, before: str, after: str, target: Path) -> None:
        with target.open("wb") as file:
            self.git("diff-tree", "-p", "-M", "--binary", "--full-index", before, after, stdout=file)


def _stage_conflicts(git: Git) -> list[str]:
    """Stage each file that conflicts as the merge wrote it, or else as the present tree has it. List them."""
    unmerged = [(*facts.split(), path) for facts, path in (e.split("\t", 1) for e in git.fields("ls-files", "-uz"))]
    # A file that is in a folder's way is set aside under another name.
    names = {path: path.removesuffix(f"~{PRESENT}").removesuffix(f"~{EARLIER}") for *_, path in unmerged}
    own = {path for path, name in names.items() if path == name}
    git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(names))
    git.stage(Entry(path, mode, oid, 0) for mode, oid, stage, path in unmerged if stage == "2" and path in own)
    written = (path for path in own if (git.folder / path).is_symlink() or (git.folder / path).is_file())
    git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_terminated(written))
    return sorted(set(names.values()))


def named(paths: list[str]) -> str:
    return listed([os.fsencode(path).decode(errors="replace") for path in paths], MOST_NAMED)


def describe_conflicts(paths: list[str]) -> str:
    """Tell a worker what to do about the conflicts of a merge."""
    return (
        f"The repository has changed, and the earlier work conflicts with it in: {named(paths)}\n"
        "Resolve each conflict so that both sides' purposes are kept, and leave no markers. Such a file with no markers"
        " is binary, or one side has deleted or moved it."
    )
