"""Writes a tree into a folder, with a `.git` for the work to look at."""

from pathlib import Path

from mission.system.git import nul_terminated
from workers.patched_repo import PatchedRepo, init_git


def check_out(repo: PatchedRepo, work: Path) -> str:
    """Check the tree out, with a `.git` of one commit for the work to look at. The runtime never reads that back."""
    git, base, tree = repo.git, repo.base, repo.tree
    if base.private:
        git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(base.private))
        tree = git.line("write-tree")
    git("checkout-index", "--all", "--force", "--index")
    commit = base.commit if tree == repo.base_tree else git.commit(tree, [], "The start of this task", base.author, 0)
    task_git = init_git(work / ".git", work, commit)
    task_git("config", "user.name", base.author[0])
    task_git("config", "user.email", base.author[1])
    # It was made by its path on the host, and has to work by its path in the sandbox.
    task_git("config", "--unset", "core.worktree", ok_codes=(0, 5))
    objects = git("rev-list", "--objects", "--max-count=1", commit, "--")
    git("pack-objects", "--quiet", "--window=0", work / ".git/objects/pack/pack", stdin=objects)
    task_git("update-ref", "HEAD", commit)
    (work / ".git/index").write_bytes(Path(git.line("rev-parse", "--git-path", "index")).read_bytes())
    return tree
