"""Takes a patch out of a worktree, with the runtime's own git folder, once the work's processes are gone."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from mission.domain.paths import with_parents
from mission.system.git import nul_terminated
from workers.coding.worktree import Worktree
from workers.revision import TreeError

CACHES = (
    *("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/", ".nox/", ".venv/"),
    *(
        "*.egg-info/",
        ".coverage",
        ".coverage.*",
        "node_modules/",
        ".nyc_output/",
        ".eslintcache",
        ".DS_Store",
        ".aider*",
    ),
)
MOST_FILES = 2000
MOST_BYTES = 10 * 2**20
# Only so that no time goes into hashing what the guard would refuse anyway.
MOST_READ_BYTES = 2**30
ADVICE = "remove what the task leaves behind, or split the change"


def write_patch(worktree: Worktree, work: Path, target: Path, secrets: Mapping[str, str]) -> None:
    at, git = worktree.revision, worktree.revision.git
    if not stat.S_ISDIR(work.lstat().st_mode):
        raise TreeError("its folder was replaced")

    def own(path: str) -> bool:
        return worktree.foreign.isdisjoint(with_parents(path))

    git("update-index", "-q", "--refresh")
    fields = git.fields("diff-files", "--name-status", "-z")
    touched = {path: status for status, path in zip(fields[::2], fields[1::2], strict=True) if own(path)}
    deleted = (path for path in touched if touched[path] == "D")
    git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(deleted))
    others = git.fields("ls-files", "--others", "--exclude-standard", *(f"--exclude={name}" for name in CACHES), "-z")
    present = [*(path for path in touched if touched[path] != "D"), *filter(own, others)]
    if len(present) > MOST_FILES:
        raise TreeError(f"it changed over {MOST_FILES:,} files, such as `{present[-1]}`; {ADVICE}")
    sizes = {path: _size(work, path) for path in present}
    if sum(sizes.values()) > MOST_READ_BYTES:
        raise TreeError(
            f"the files that it changed are too large, such as `{max(sizes, key=sizes.__getitem__)}`; {ADVICE}"
        )
    git("update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_terminated(present))
    at.tree = git.line("write-tree")
    # The guard would refuse it too, but by then the secret would be in the ledger for good.
    for edit in at.edits(worktree.start) if secrets else ():
        added = at.added(edit)
        if name := next((name for name, value in secrets.items() if os.fsencode(value) in added), None):
            raise TreeError(f"`{edit.path}` holds the secret {name}, so its patch was not stored")
    at.write_patch(worktree.start, target)
    if target.stat().st_size > MOST_BYTES:
        largest = f", and its largest file is `{max(sizes, key=sizes.__getitem__)}`" if sizes else ""
        raise TreeError(f"its patch is over {MOST_BYTES // 2**20} MB{largest}; {ADVICE}")


def _size(work: Path, path: str) -> int:
    status = (work / path).lstat()
    if stat.S_ISDIR(status.st_mode):
        raise TreeError(f"`{path}` is a repository of its own, and submodules are not supported")
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        raise TreeError(f"`{path}` is neither a file nor a link")
    return status.st_size
