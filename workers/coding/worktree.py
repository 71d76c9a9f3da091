"""Sets up a job's folder from the repository's tree, what `setup` made and the mission's files, and takes its patch."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mission.domain import change
from mission.domain.change import CACHES, MOST_BYTES, MOST_FILES
from mission.domain.paths import with_parents, within, without_slash
from mission.system.git import nul_terminated
from workers.coding import kept_checkout
from workers.coding.checkout import check_out
from workers.coding.linked_files import filled_submodules, linked_file_faults
from workers.coding.setup import cached_setup, copy_setup, setup_paths
from workers.context import BaseJobContext
from workers.folders import Folder, make_room
from workers.patched_repo import PatchedRepo, TreeError

# Only so that no time goes into hashing what the guard would refuse anyway.
MOST_READ_BYTES = 2**30
ADVICE = "remove what the task leaves behind, or split the change"


@dataclass(frozen=True)
class Worktree:
    repo: PatchedRepo
    # The tree as it was checked out, which a patch is taken against.
    start_tree: str
    # Files and folders that are there for another reason than the tree, and so are no part of a patch.
    excluded: set[str]


@contextmanager
def checked_out(
    context: BaseJobContext, sandboxed: bool = True, cleared: Collection[str] = (), may_install: bool = False
) -> Iterator[tuple[Folder, Worktree | None]]:
    """Set up a job's folder. Nothing is at the `cleared` paths, so whatever is there afterwards is the work's.

    Work that `may_install` more dependencies gets its own copy even of those that are otherwise mounted read-only.
    """
    scratch, repository = context.worker.scratch, context.mission.request.specification.repository
    if repository is None:
        with scratch.folder(context.files, sandboxed) as folder:
            yield folder, None
        return
    files = change.without_patches(context.files)
    with (
        cached_setup(context) as setup,
        scratch.folder({}, sandboxed) as folder,
        context.repo(work=folder.work) as repo,
        ExitStack() as loan,
    ):
        # A patch is taken by the index's exact record of each file, so a task's folder is always written afresh.
        is_lent = context.verifies and sandboxed and kept_checkout.is_worthwhile(repo)
        rest = loan.enter_context(kept_checkout.lend_base(context, repo, folder, setup)) if is_lent else None
        if setup:
            copy_setup(setup, folder, with_home=sandboxed, may_install=may_install)
        # After the copy, so that every source is newer than whatever `setup` built.
        start_tree = rest.check_out() if rest else check_out(repo, folder.work)
        excluded = {*setup_paths(setup), *(make_room(folder.work, path) for path in [*files, *cleared])}
        if repository.tests and repository.tests.junit:
            # An agent that runs the suite leaves its report behind.
            excluded.add(without_slash(repository.tests.junit))
        scratch.add_files(folder, files, sandboxed, newest=True)
        yield folder, Worktree(repo, start_tree, excluded)


def capture_patch(worktree: Worktree, work: Path, target: Path, secrets: Mapping[str, str]) -> None:
    """Write the work's edits to `target`, using the runtime's own git folder. Its processes have to be gone."""
    repo, git, start_tree = worktree.repo, worktree.repo.git, worktree.start_tree
    if not stat.S_ISDIR(work.lstat().st_mode):
        raise TreeError("its folder was replaced")

    def in_patch(path: str) -> bool:
        return worktree.excluded.isdisjoint(with_parents(path))

    for path in filter(in_patch, filled_submodules(repo, work)):
        if not any(within(each, path) for each in worktree.excluded):
            raise TreeError(f"it wrote in the submodule `{path}`, and a change can't touch a submodule")
    git("update-index", "-q", "--ignore-submodules", "--refresh")
    fields = git.fields("diff-files", "--name-status", "--ignore-submodules=dirty", "-z")
    touched = {path: status for status, path in zip(fields[::2], fields[1::2], strict=True) if in_patch(path)}
    deleted = (path for path in touched if touched[path] == "D")
    git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(deleted))
    others = git.fields("ls-files", "--others", "--exclude-standard", *(f"--exclude={name}" for name in CACHES), "-z")
    present = [*(path for path in touched if touched[path] != "D"), *filter(in_patch, others)]
    if len(present) > MOST_FILES:
        raise TreeError(f"it changed over {MOST_FILES:,} files, such as `{present[-1]}`; {ADVICE}")
    sizes = {path: _file_size(work, path) for path in present}
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if sum(sizes.values()) > MOST_READ_BYTES:
        raise TreeError(f"the files that it changed are too large, such as `{largest}`; {ADVICE}")
    git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_terminated(present))
    repo.tree = git.line("write-tree")
    edits = repo.edits(start_tree)
    if fault := next(linked_file_faults(repo, edits), None):
        raise TreeError(fault)
    # The guard would refuse it too, but by then the secret would be in the ledger for good.
    for edit in edits if secrets else ():
        added = repo.added(edit)
        if name := next((name for name, value in secrets.items() if os.fsencode(value) in added), None):
            raise TreeError(f"`{edit.path}` holds the secret {name}, so its patch was not stored")
    repo.write_patch(start_tree, target)
    if target.stat().st_size > MOST_BYTES:
        hint = f", and its largest file is `{largest}`" if largest else ""
        raise TreeError(f"its patch is over {MOST_BYTES // 2**20} MB{hint}; {ADVICE}")


def _file_size(work: Path, path: str) -> int:
    status = (work / path).lstat()
    if stat.S_ISDIR(status.st_mode):
        raise TreeError(f"`{path}` is a repository of its own, and a change can't add a submodule")
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        raise TreeError(f"`{path}` is neither a file nor a link")
    return status.st_size
