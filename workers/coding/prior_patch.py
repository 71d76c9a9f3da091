"""Puts the edits of an earlier attempt into a task's folder, as work that is not yet committed."""

from collections.abc import Iterator
from dataclasses import replace

from mission.domain import change
from mission.domain.jobs import Job
from mission.domain.paths import with_parents
from mission.system import merging
from mission.system.git import ABSENT, Entry, GitError
from workers.coding import patch_guard
from workers.coding.worktree import Worktree
from workers.context import BaseJobContext
from workers.patched_repo import PatchedRepo


def lay_out(context: BaseJobContext, job: Job, worktree: Worktree) -> Iterator[str]:
    """Apply the job's earlier patch as far as it goes, and yield what the work has to be told of the rest."""
    assert job.prior
    repo, git, scratch = worktree.repo, worktree.repo.git, context.worker.scratch
    own, upstream = (change.only_patches(files).values() for files in (job.prior.outputs, job.prior.consumed))
    if not any(blob.size for blob in own):
        return
    with scratch.folder({}, sandboxed=False) as folder:
        trees, subfolder = merging.Trees(folder.work, git, repo.base.subfolder, repo.base.private), repo.base.subfolder
        try:
            ancestor, earlier, present = (
                trees.patched(repo.base.commit, map(scratch.fetch, blobs))
                for blobs in (upstream, [*upstream, *own], job.patches.values())
            )
            merged = trees.merge(ancestor, present, earlier)
        except GitError as error:
            yield f"The earlier edits could not be applied, so none of them is in this folder: {error}"
            return
        if merged.conflicts:
            yield merging.describe_conflicts([path.removeprefix(subfolder) for path in merged.conflicts])
        before, after = trees.inside(present), trees.inside(merged.tree)
        made = trees.git(
            "pack-objects", "--revs", "--local", "--stdout", "--quiet", stdin=f"{before}\n{after}\n".encode()
        )
    git("unpack-objects", "-q", stdin=made)
    refused = _check_out_allowed(context, job, worktree, replace(repo, tree=after), before)
    if refused:
        yield f"The guard would refuse the earlier edits to these files, so they are undone: {merging.named(refused)}"


def _check_out_allowed(
    context: BaseJobContext, job: Job, worktree: Worktree, draft: PatchedRepo, before: str
) -> list[str]:
    """Check out the draft's edits but those that the guard refuses, which must never run. List their files."""
    edits, git = draft.edits(before), draft.git
    refused = patch_guard.refused_edits(context, job.task, draft, before, edits)
    # A link in place of a folder would lead the outputs that are put back to another place.
    above = {folder for path in worktree.excluded for folder in with_parents(path)}
    for edit in edits:
        if any(path in above or not worktree.excluded.isdisjoint(with_parents(path)) for path in edit.paths):
            refused.add(edit)
    kept = [edit for edit in edits if edit not in refused]
    apart = git.with_variables(GIT_INDEX_FILE=str(git.path("prior-index")))
    apart("read-tree", worktree.start_tree)
    apart.stage(Entry(edit.old_path, ABSENT, "0" * len(edit.blob), 0) for edit in kept)
    apart.stage(Entry(edit.path, edit.mode, edit.blob, 0) for edit in kept)
    git("read-tree", "--reset", "-u", apart.line("write-tree"))
    return sorted({path for edit in refused for path in edit.paths})
