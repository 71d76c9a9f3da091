"""Makes a mission of a change that already exists. Nothing is written to its repository."""

import hashlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mission.domain import change
from mission.domain.text import one_line, storable
from mission.errors import Invalid, Refused
from mission.intake.project_settings import ProjectSettings
from mission.intake.submission import Intake, Submission
from mission.system.git import Git, GitError, add_alternate, nul_terminated

ADVICE = "ignore what doesn't belong in it, or split it"


@dataclass(frozen=True)
class ExistingChange:
    git: Git
    base: str
    # None for the working tree.
    head: str | None
    patch: bytes
    # The branch that it was compared with, by its full name, if it was one.
    branch: str | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.base.encode() + self.patch).hexdigest()

    def __str__(self) -> str:
        return f"{self.head[:12] if self.head else 'the working tree'} against {self.base[:12]}"

    @contextmanager
    def admitted(self, settings: ProjectSettings, intake: Intake) -> Iterator[Submission]:
        """Admit the mission that verifies it, or raise Invalid."""
        with tempfile.TemporaryDirectory(prefix="mission-") as folder:
            Path(folder, change.EXISTING).write_bytes(self.patch)
            try:
                with replace(intake, folder=Path(folder), existing_change=True).read(self._mission(settings)) as given:
                    assert given.request.base
                    base = given.request.base.model_copy(update={"branch": self.branch})
                    yield replace(given, request=given.request.model_copy(update={"base": base}))
            except Invalid as error:
                raise Invalid([settings.locate(fault) for fault in error.faults]) from None

    def _mission(self, settings: ProjectSettings) -> dict[str, Any]:
        subject = self.head and storable(self.git.line("log", "-1", "--no-show-signature", "--format=%s", self.head))
        task = {"run": f"git apply {change.EXISTING}", "files": [change.EXISTING], "edits": ["./"], "attempts": 1}
        return {
            "objective": f"Check {self}" + (f": {one_line(subject, 200)}" if subject else ""),
            "repository": settings.values | {"path": str(self.git.folder), "ref": self.base},
            "deliverables": {"change": {}},
            "tasks": {"change": task | {"delivers": ["change"]}},
        }


def open_repository(folder: Path) -> Git:
    """Find the top of the checkout that a folder is in."""
    try:
        return Git.with_user_config(Path(Git.with_user_config(folder).line("rev-parse", "--show-toplevel")))
    except GitError as error:
        raise Refused(f"git can't read {folder}: {error}; run this in a git checkout") from None


def read(git: Git, base: str | None, head: str | None, left_out: Collection[Path] = ()) -> ExistingChange:
    """Take the change that `head`, or else the working tree, has made since it left `base`.

    `left_out` are Mission's own files and folders, which are no part of it if they are untracked.
    """
    try:
        tip, start = _commit(git, head or "HEAD"), _commit(git, base or "HEAD")
        # What the base has gained since then would look like something that the change removes.
        start = git.line("merge-base", start, tip, ok_codes=(0, 1)) or start
        with tempfile.TemporaryDirectory(prefix="mission-") as folder:
            own = _with_own_index(git, Path(folder))
            tree = tip if head else _working_tree(own, Path(folder), left_out)
            with (file := Path(folder, "patch")).open("wb") as patch:
                own(
                    "diff-tree",
                    "-p",
                    "-M",
                    "--binary",
                    "--full-index",
                    "--ignore-submodules=none",
                    start,
                    tree,
                    stdout=patch,
                )
            if file.stat().st_size > change.MOST_BYTES:
                raise Refused(f"the change is over {change.MOST_BYTES // 2**20} MB as a patch; {ADVICE}")
            return ExistingChange(git, start, tip if head else None, file.read_bytes(), _branch(git, base or "HEAD"))
    except GitError as error:
        raise Refused(f"git can't read the change in {git.folder}: {error}") from None


def _commit(git: Git, ref: str) -> str:
    if (commit := git.commit_at(ref)) is None:
        remedy = "make a first commit" if ref == "HEAD" else "mend the name, or fetch it if the clone is shallow"
        raise Refused(f"the repository has no commit `{ref}`; {remedy}")
    return commit


def _branch(git: Git, ref: str) -> str | None:
    flags = ("--verify", "--quiet", "--symbolic-full-name", "--end-of-options")
    name = git.line("rev-parse", *flags, ref, ok_codes=(0, 1))
    return name if name.startswith(("refs/heads/", "refs/remotes/")) else None


def _with_own_index(git: Git, folder: Path) -> Git:
    """Give git a copy of the index, and another place for new objects."""
    (folder / "objects/info").mkdir(parents=True)
    add_alternate(folder, git.path("objects"))
    if (index := git.path("index")).exists():
        # With its time, by which git tells the entries that may be out of date.
        shutil.copy2(index, folder / "index")
    return git.with_variables(GIT_INDEX_FILE=str(folder / "index"), GIT_OBJECT_DIRECTORY=str(folder / "objects"))


def _working_tree(git: Git, folder: Path, left_out: Collection[Path]) -> str:
    # These would write in the repository's own git folder.
    apart = ("-c", "core.splitIndex=false", "-c", f"lfs.storage={folder / 'lfs'}", "-c", "core.safecrlf=false")
    own = [path.resolve() for path in left_out]
    found = git.fields("ls-files", "--others", "--exclude-standard", *(f"--exclude={c}" for c in change.CACHES), "-z")
    new = [path for path in found if not any(map((git.folder / path).is_relative_to, own))]
    if len(new) > change.MOST_FILES:
        raise Refused(f"the change has over {change.MOST_FILES:,} untracked files, such as `{new[-1]}`; {ADVICE}")
    for path in new:
        if path.endswith("/"):
            raise Refused(f"`{path}` is a repository of its own, and a change can't add one; ignore it or move it")
        if (git.folder / path).lstat().st_size > change.MOST_BYTES:
            raise Refused(f"the untracked file `{path}` is over {change.MOST_BYTES // 2**20} MB; {ADVICE}")
    git(*apart, "add", "--update")
    git(*apart, "update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_terminated(new))
    return git.line(*apart, "write-tree")
