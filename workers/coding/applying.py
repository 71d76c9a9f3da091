"""Puts a verified tree into the user's repository. One update of one ref decides it, so it is all or nothing."""

import os
from dataclasses import replace
from pathlib import Path

from mission.domain import change
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import MissionContext
from mission.domain.paths import with_parents
from mission.domain.records import Evidence
from mission.domain.text import listed
from mission.system.git import ABSENT, Git, GitError
from workers.context import BaseJobContext
from workers.patched_repo import PatchedRepo
from workers.subfolder import nested

IN_PROGRESS_FILES = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class NeedsOperator(Exception):
    """Something that only the operator can clear. The argument says what is wrong and what to do."""

    def __str__(self) -> str:
        return f"{self.args[0]}, and then answer this with any word."


class BranchMoved(NeedsOperator):
    """The change was verified on a commit that is no longer its branch's tip."""

    def __str__(self) -> str:
        return str(self.args[0])


def make_commit(mission: MissionContext, repo: PatchedRepo) -> str:
    """Make the commit. Its hash is the same anywhere, so an attempt can tell that a lost one already applied it."""
    message = change.commit_message(mission.request, mission.id)
    at_seconds = int(mission.created_at.timestamp())
    tree = nested(repo.git, repo.tree, repo.base.subfolder, among=repo.base.commit)
    return repo.git.commit(tree, [repo.base.commit], message, repo.base.author, at_seconds)


def apply(mission: MissionContext, repo: PatchedRepo) -> str:
    """Put the commit on its branch, and say where it is. A second call does no more than finish the first."""
    base, repository = repo.base, mission.request.specification.repository
    assert repository
    branch = change.branch(mission.request, mission.id)
    git = Git.with_user_config(Path(base.location)).without_fetching()
    ref, commit = f"refs/heads/{branch}", make_commit(mission, repo)
    if not Path(base.location).is_dir() or not git.commit_at(base.commit):
        raise NeedsOperator(f"{base.location} is gone, or no longer has the commit {base.commit}. Put it back")
    merges, tip = repository.apply == "merge", git.commit_at(ref)
    checkout = _find_checkout(git, ref) if merges else None
    if not git.contains(ref, commit):
        if merges and tip != base.commit:
            raise BranchMoved(
                f"`{branch}` has moved to {tip or 'nothing'}, and the change was verified on {base.commit}. It is not"
                f" applied on old evidence. `mission rebase {mission.id}` verifies it there, and ends this mission"
            )
        if tip and not merges:
            raise NeedsOperator(f"The branch `{branch}` is already there, at {tip}. Rename or delete it")
        pack = repo.git("pack-objects", "--revs", "--stdout", "--quiet", stdin=f"{commit}\n^{base.commit}\n".encode())
        git("unpack-objects", "-q", stdin=pack)
        if checkout:
            _require_no_clash(checkout, repo, commit)
        git("update-ref", "-m", f"mission {mission.id}", ref, commit, tip or "")
    if checkout and git.commit_at(ref) == commit:
        try:
            _fast_forward(checkout, base.commit, commit)
        except GitError as error:
            problem = f"`{branch}` has the change, but the files in {checkout.folder} could not follow: {error}"
            raise NeedsOperator(f"{problem}\nClear that") from None
    return f"{branch} has {commit}"


def _find_checkout(git: Git, ref: str) -> Git | None:
    """Find the folder in which the branch is checked out. Refuse if git is in the middle of something there."""
    for entry in git.line("worktree", "list", "--porcelain").split("\n\n"):
        first, *facts = entry.split("\n")
        there = Git.with_user_config(Path(first.removeprefix("worktree ")))
        if "bare" in facts or not there.folder.is_dir():
            continue
        git_folder = Path(there.line("rev-parse", "--absolute-git-dir"))
        # A branch that is being rebased shows as detached.
        rebased = [name.read_text(errors="replace").strip() for name in git_folder.glob("rebase-*/head-name")]
        if f"branch {ref}" in facts or ref in rebased:
            if any((git_folder / name).exists() for name in IN_PROGRESS_FILES):
                raise NeedsOperator(f"A merge, rebase or the like is under way in {there.folder}. Finish it")
            return there
    return None


def _require_no_clash(checkout: Git, repo: PatchedRepo, commit: str) -> None:
    inside, prefix = repo.edits(repo.base_tree), repo.base.subfolder
    edits = [replace(edit, old_path=prefix + edit.old_path, path=prefix + edit.path) for edit in inside]
    touched = {path for edit in edits for path in edit.paths}
    replaced = {edit.old_path for edit in edits if edit.old_mode != ABSENT}
    status = checkout.fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    clashes = touched.intersection(entry[3:] for entry in status)
    # Git would write over an ignored file without a word.
    for edit in (edit for edit in edits if edit.is_new):
        there = (path for path in {*with_parents(edit.path)} - replaced if os.path.lexists(checkout.folder / path))
        clashes.update(path for path in there if not (checkout.folder / path).is_dir())
        if (checkout.folder / edit.path).is_dir():
            clashes.update(checkout.fields("ls-files", "--others", "-z", "--", edit.path))
    if clashes:
        named = listed(sorted(clashes), 20)
        raise NeedsOperator(f"The change would overwrite uncommitted work in {named}. Stash or move that")
    try:
        _fast_forward(checkout, repo.base.commit, commit, "--dry-run")
    except GitError as error:
        raise NeedsOperator(f"The change can't go into {checkout.folder}: {error}\nClear that") from None


def _fast_forward(checkout: Git, old: str, new: str, *options: str) -> None:
    """Update a checkout's files. Edits to other files stay, staged or not. A second call does nothing."""
    checkout("update-index", "-q", "--refresh", ok_codes=(0, 1))
    checkout("read-tree", "-m", "-u", "--no-recurse-submodules", *options, old, new)


def check_applied(context: BaseJobContext) -> Evidence:
    """Look for the commit in the repository. A verifier that can't reach it leaves that to the operator."""
    mission = context.mission
    with context.repo() as repo:
        base, branch, commit = repo.base, change.branch(mission.request, mission.id), make_commit(mission, repo)
    where = f"{commit} on `{branch}` in {base.location}"
    git = Git.with_user_config(Path(base.location)).without_fetching()
    try:
        reachable = git.commit_at(base.commit)
    except GitError:
        reachable = None
    if not reachable:
        return evidence(None, f"look for {where}")
    there = git.contains(f"refs/heads/{branch}", commit)
    return evidence("passed", where) if there else evidence("failed", f"there is no {where}")
