"""Putting a verified tree into the user's repository. One update of one ref decides it, so it is all or nothing."""

import os
from pathlib import Path

from mission.domain import change
from mission.domain.jobs import MissionContext
from mission.domain.paths import with_parents
from mission.system.git import ABSENT, Git, GitError
from workers.coding.revision import Revision, Unusable
from workers.finding import Finding

UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
AGAIN = "and then answer this with any word"


class InTheWay(Exception):
    """Something that only the operator can clear. The argument is the question."""


def commit_of(site: MissionContext, at: Revision) -> str:
    """The same wherever and whenever it is made, so an attempt can tell that a lost one has already applied it."""
    message = f"{site.request.specification.objective.strip()}\n\nMission: {site.mission}\n"
    return at.git.commit(at.tree, [at.base.commit], message, at.base.author, int(site.created_at.timestamp()))


def apply(site: MissionContext, at: Revision) -> str:
    base, repository, branch = at.base, site.request.specification.repository, change.branch(site.request, site.mission)
    assert repository
    git, ref, commit = Git.users(Path(base.location)), f"refs/heads/{branch}", commit_of(site, at)
    if not Path(base.location).is_dir() or not git.commit_at(base.commit):
        raise InTheWay(f"{base.location} is gone, or no longer has the commit {base.commit}. Put it back, {AGAIN}.")
    merges, tip = repository.apply == "merge", git.commit_at(ref)
    checkout = _checkout(git, ref) if merges else None
    if not git.has(ref, commit):
        if merges and tip != base.commit:
            raise InTheWay(
                f"`{branch}` has moved to {tip or 'nothing'}, and the change was verified on {base.commit}. It is not"
                f" applied on old evidence. Cancel this and run the file again, or move the branch back, {AGAIN}."
            )
        if tip and not merges:
            raise InTheWay(f"The branch `{branch}` is already there, at {tip}. Rename or delete it, {AGAIN}.")
        pack = at.git("pack-objects", "--revs", "--stdout", "--quiet", given=f"{commit}\n^{base.commit}\n".encode())
        git("unpack-objects", "-q", given=pack)
        if checkout:
            _make_sure_it_fits(checkout, at, commit)
        git("update-ref", "-m", f"mission {site.mission}", ref, commit, tip or "")
    if checkout and git.commit_at(ref) == commit:
        try:
            _bring_along(checkout, base.commit, commit)
        except GitError as error:
            problem = f"`{branch}` has the change, but the files in {checkout.folder} could not follow: {error}"
            raise InTheWay(f"{problem}\nClear that, {AGAIN}.") from None
    return f"{branch} has {commit}"


def _checkout(git: Git, ref: str) -> Git | None:
    """The folder in which the branch is checked out, unless git is in the middle of something there."""
    for entry in git.line("worktree", "list", "--porcelain").split("\n\n"):
        first, *facts = entry.split("\n")
        there = Git.users(Path(first.removeprefix("worktree ")))
        if "bare" in facts or not there.folder.is_dir():
            continue
        own = Path(there.line("rev-parse", "--absolute-git-dir"))
        # A branch that is being rebased shows as detached.
        rebased = [name.read_text(errors="replace").strip() for name in own.glob("rebase-*/head-name")]
        if f"branch {ref}" in facts or ref in rebased:
            if any((own / name).exists() for name in UNDER_WAY):
                raise InTheWay(f"A merge, rebase or the like is under way in {there.folder}. Finish it, {AGAIN}.")
            return there
    return None


def _make_sure_it_fits(checkout: Git, at: Revision, commit: str) -> None:
    edits = at.edits(at.base_tree)
    touched, gone = (
        {path for edit in edits for path in edit.paths},
        {e.old_path for e in edits if e.old_mode != ABSENT},
    )
    status = checkout.fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
    clashes = touched.intersection(entry[3:] for entry in status)
    # Git would write over an ignored file without a word.
    for edit in (edit for edit in edits if edit.is_new):
        there = (
            path for path in with_parents(edit.path) if os.path.lexists(checkout.folder / path) and path not in gone
        )
        clashes.update(path for path in there if not (checkout.folder / path).is_dir())
        if (checkout.folder / edit.path).is_dir():
            clashes.update(checkout.fields("ls-files", "--others", "-z", "--", edit.path))
    if clashes:
        listed = ", ".join(sorted(clashes)[:20])
        raise InTheWay(f"The change would overwrite uncommitted work in {listed}. Stash or move that, {AGAIN}.")
    try:
        _bring_along(checkout, at.base.commit, commit, "--dry-run")
    except GitError as error:
        raise InTheWay(f"The change can't go into {checkout.folder}: {error}\nClear that, {AGAIN}.") from None


def _bring_along(checkout: Git, old: str, new: str, *options: str) -> None:
    """As a fast-forward does: edits to other files stay, staged or not. Done a second time, it does nothing."""
    checkout("update-index", "-q", "--refresh", fine=(0, 1))
    checkout("read-tree", "-m", "-u", *options, old, new)


def review(site: MissionContext, at: Revision) -> Finding:
    """The verifier looks for itself, where it can."""
    branch, commit = change.branch(site.request, site.mission), commit_of(site, at)
    where = f"{commit} on `{branch}` in {at.base.location}"
    try:
        git = Git.users(Path(at.base.location))
        if not git.commit_at(at.base.commit):
            raise Unusable
    except (GitError, Unusable):
        return Finding(None, f"look for {where}")
    return (
        Finding("passed", where)
        if git.has(f"refs/heads/{branch}", commit)
        else Finding("failed", f"there is no {where}")
    )
