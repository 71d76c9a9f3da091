"""Writes a tree into a folder, with a `.git` for the work to look at."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mission.domain.plans import Tag
from mission.system.git import Git, nul_terminated
from workers.patched_repo import PatchedRepo, init_git

HEAD_MESSAGE = "The start of this task"
EMPTY_MESSAGE = "An empty commit in place of an earlier one, so that `git describe` counts rightly"


def check_out(repo: PatchedRepo, work: Path) -> str:
    """Check the index out, and return that tree. The runtime never reads the folder's own `.git` back."""
    tree = stage(repo)
    repo.git("checkout-index", "--all", "--force", "--index")
    write_git_folder(repo, work, tree, {})
    return tree


def stage(repo: PatchedRepo) -> str:
    """Put the linked files in the index and take the base's private ones out, and return that tree."""
    git, base = repo.git, repo.base
    if base.linked_tree:
        git.stage(git.entries(base.linked_tree))
    if base.private:
        git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(base.private))
    return git.line("write-tree")


def pack_objects(git: Git, revisions: Sequence[str], folder: Path) -> None:
    objects = git("rev-list", "--objects", "--max-count=1", *revisions, "--")
    git("pack-objects", "--quiet", "--window=0", folder / "pack", stdin=objects)


def write_git_folder(
    repo: PatchedRepo, work: Path, tree: str, settings: Mapping[str, str], packed: tuple[str, Path] | None = None
) -> None:
    """Make a repository whose one commit with any files is HEAD, and which has the base's tags at their distances.

    `packed` is a similar tree and a folder that has its pack, which is quicker to copy than to make.
    """
    git, base = repo.git, repo.base
    task_git = init_git(work / ".git", work, base.commit)
    for name, value in {"user.name": base.author[0], "user.email": base.author[1], **settings}.items():
        task_git("config", name, value)
    # It was made by its path on the host, and has to work by its path in the sandbox.
    task_git("config", "--unset", "core.worktree", ok_codes=(0, 5))
    with (work / ".git/info/attributes").open("a") as attributes:
        # The work may define a filter, as `git lfs install` does.
        attributes.write("* -filter\n")
    is_base = tree == repo.base_tree and not (base.tags or base.subfolder)
    revisions, packs = [base.commit if is_base else tree], work / ".git/objects/pack"
    if packed:
        shutil.copytree(packed[1], packs, dirs_exist_ok=True)
        revisions.append(f"^{packed[0]}")
    pack_objects(git, revisions, packs)
    if is_base:
        task_git("update-ref", "HEAD", base.commit)
    else:
        (work / ".git/shallow").unlink()
        at_seconds = git.line("log", "-1", "--format=%ct", base.commit, "--") or "0"
        task_git("fast-import", "--quiet", stdin=os.fsencode("".join(_history(tree, base.tags, int(at_seconds)))))
    for name in ("index", "info/exclude"):
        (work / ".git" / name).write_bytes((repo.git_folder / name).read_bytes())


def _history(tree: str, tags: Sequence[Tag], at_seconds: int) -> Iterator[str]:
    """Yield the commands for `git fast-import`. A commit's mark is its distance from HEAD, plus one."""
    who = "Mission <mission@localhost>"
    for distance in range(max((tag.distance for tag in tags), default=0), -1, -1):
        message = EMPTY_MESSAGE if distance else HEAD_MESSAGE
        yield f"commit refs/heads/main\nmark :{distance + 1}\ncommitter {who} {at_seconds} +0000\n"
        yield f"data {len(message)}\n{message}\n"
    yield f'M 040000 {tree} ""\n\n'
    for rank, tag in enumerate(tags):
        if tag.annotated:
            # Of two on one commit, git takes the newer.
            yield f"tag {tag.name}\nfrom :{tag.distance + 1}\ntagger {who} {max(at_seconds - rank, 0)} +0000\ndata 0\n"
        else:
            yield f"reset refs/tags/{tag.name}\nfrom :{tag.distance + 1}\n\n"
