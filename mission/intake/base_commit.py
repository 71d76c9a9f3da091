"""Resolves a repository's ref to one commit and packs it, so that no worker needs the user's disk."""

import logging
import os
from collections.abc import Collection
from pathlib import Path

from mission.artifacts import describe
from mission.domain.mission_file import Repository
from mission.domain.plans import BaseCommit
from mission.domain.text import suggestion
from mission.errors import Fault, Invalid
from mission.system.git import SUBMODULE, Git, GitError

MOST_FILES = 500_000
MOST_BYTES = 4 * 2**30
DEFAULT_AUTHOR = ("Mission", "mission@localhost")

log = logging.getLogger(__name__)


def pin(
    repository: Repository, folder: Path, private: Collection[Path], pack: Path, confined: bool = False
) -> BaseCommit:
    """Pack the commit into the file `pack`, or raise Invalid. `private` are the real paths that no task may see."""
    # pathlib raises an error where no user has the name after `~`.
    location = (folder / os.path.expanduser(repository.path)).resolve()  # noqa: PTH111
    if confined and not location.is_relative_to(folder.resolve()):
        raise _fault("path", f"`{repository.path}` leaves the server's working folder", "name a repository inside it")
    git = Git.with_user_config(location)
    try:
        git_folder = Path(git.line("rev-parse", "--path-format=absolute", "--git-common-dir")).resolve()
        top = git_folder if _is_bare(git) else Path(git.line("rev-parse", "--show-toplevel")).resolve()
        if top != location:
            raise _fault("path", f"{location} is a folder inside the repository {top}", "name the repository's top")
        commit, branch = _resolve(git, repository)
        paths = _list_files(git, commit)
        with pack.open("wb") as file:
            objects = git("rev-list", "--objects", "--max-count=1", commit, "--")
            # One commit's files have little in common, so looking for deltas would take most of the time for nothing.
            git("pack-objects", "--stdout", "--quiet", "--window=0", "--compression=1", stdin=objects, stdout=file)
        blob = describe(pack)
        name, email = (git.line("config", "--get", f"user.{key}", ok_codes=(0, 1)) for key in ("name", "email"))
    except GitError as error:
        raise _fault("path", f"git can't read {location}: {error}", "name the top folder of a git repository") from None
    inside = {str(path.relative_to(location)) for path in private if path.is_relative_to(location)}
    return BaseCommit(
        commit=commit,
        pack=blob,
        location=str(location),
        branch=branch,
        private=sorted(inside & paths),
        git_folder=None if git_folder.is_relative_to(location) else str(git_folder),
        author=(name, email) if name and email and (name + email).isprintable() else DEFAULT_AUTHOR,
    )


def _fault(key: str, problem: str, remedy: str) -> Invalid:
    return Invalid([Fault(("repository", key), problem, remedy)])


def _is_bare(git: Git) -> bool:
    return git.line("rev-parse", "--is-bare-repository") == "true"


def _resolve(git: Git, repository: Repository) -> tuple[str, str | None]:
    ref = repository.ref
    if (commit := git.commit_at(ref)) is None:
        names = git.line("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/tags").split()
        otherwise = f"it has {', '.join(names[:8])}" if names else "make a first commit"
        raise _fault("ref", f"the repository has no commit `{ref}`", suggestion(ref, names, otherwise))
    flags = ("--verify", "--quiet", "--symbolic-full-name", "--end-of-options")
    name = git.line("rev-parse", *flags, ref, ok_codes=(0, 1))
    branch = name if name.startswith("refs/heads/") else None
    if repository.apply == "merge" and branch is None:
        raise _fault("ref", f"`{ref}` is not one local branch, so nothing can be merged into it", "name a branch")
    return commit, branch


def _list_files(git: Git, commit: str) -> set[str]:
    """List the commit's files. Raises Invalid for a submodule, Git LFS or too much data."""
    paths, size = set(), 0
    for entry in git.fields("ls-tree", "-r", "-l", "-z", commit):
        header, _, path = entry.partition("\t")
        mode, _, oid, length = header.split()
        if mode == SUBMODULE:
            raise _fault("path", f"`{path}` is a submodule, and those are not supported", "use a ref that has none")
        if path.rpartition("/")[2] == ".gitattributes" and _uses_lfs(git("cat-file", "blob", oid)):
            raise _fault("path", f"`{path}` turns on Git LFS, which is not supported", "use a ref that doesn't need it")
        paths.add(path)
        size += int(length)
    if len(paths) > MOST_FILES or size > MOST_BYTES:
        problem = f"the commit is over {MOST_FILES:,} files or {MOST_BYTES // 2**30} GB"
        raise _fault("path", problem, "use a smaller repository")
    return paths


def _uses_lfs(attributes: bytes) -> bool:
    return any(b"filter=lfs" in line.split() for line in attributes.splitlines() if not line.lstrip().startswith(b"#"))


def warn_of_uncommitted_work(base: BaseCommit, seen: Collection[Path]) -> None:
    """Warn of what is uncommitted in the checkout, except the files that the mission brings along itself."""
    git = Git.with_user_config(Path(base.location))
    if _is_bare(git):
        return
    found = (entry[3:] for entry in git.fields("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"))
    if paths := [path for path in found if Path(base.location, path) not in seen]:
        listed = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
        log.warning("the mission starts from %s and won't see the uncommitted work in %s", base.commit[:12], listed)
