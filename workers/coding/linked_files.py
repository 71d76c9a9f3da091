"""Files that a commit only points to, in submodules and Git LFS. Work can read them, and no change may touch them."""

from collections.abc import Iterator
from pathlib import Path

from mission.domain.paths import with_parents
from mission.system.git import SUBMODULE
from workers.patched_repo import Edit, PatchedRepo


def linked_file_faults(repo: PatchedRepo, edits: list[Edit]) -> Iterator[str]:
    """Name each edit that the repository's own commit could not hold."""
    submodules = {entry.path for entry in repo.git.entries(repo.base_tree, sizes=False) if entry.mode == SUBMODULE}
    submodules.update(edit.path for edit in edits if edit.mode == SUBMODULE)
    paths = sorted({path for edit in edits for path in edit.paths})
    in_lfs = repo.git.kept_in_lfs(paths) | (repo.paths(repo.base.linked_tree) if repo.base.linked_tree else set())
    for path in paths:
        if submodule := next((each for each in with_parents(path) if each in submodules), None):
            where = "a submodule" if path == submodule else f"in the submodule `{submodule}`"
            yield f"`{path}` is {where}, and a change can't touch a submodule. Change that in its own repository"
        elif path in in_lfs:
            yield f"`{path}` belongs in Git LFS, and a change can't touch such a file. Commit that one yourself"


def filled_submodules(repo: PatchedRepo, work: Path) -> list[str]:
    """List the submodules that were checked out as empty folders, and now hold something. Git doesn't look there."""
    staged = (line.partition("\t") for line in repo.git.fields("ls-files", "--stage", "-z"))
    folders = {path: work.resolve() / path for facts, _, path in staged if facts.startswith(SUBMODULE)}
    return [path for path, at in folders.items() if at.is_dir() and at.resolve() == at and any(at.iterdir())]
