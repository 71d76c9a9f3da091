"""Resolves a repository's ref to one commit and packs it, so that no worker needs the user's disk."""

import logging
import os
from collections.abc import Collection
from pathlib import Path

from mission.domain.mission_file import Repository
from mission.domain.plans import BaseCommit
from mission.domain.text import suggestion
from mission.errors import Fault, Invalid, UnplacedFault
from mission.intake.base_pack import write_pack
from mission.intake.base_tags import nearest_tags
from mission.system.git import Git, GitError

DEFAULT_AUTHOR = ("Mission", "mission@localhost")

log = logging.getLogger(__name__)


def pin(
    repository: Repository,
    folder: Path,
    private: Collection[Path],
    pack: Path,
    confined: bool = False,
    home: Path | None = None,
) -> BaseCommit:
    """Pack the commit into the file `pack`, or raise Invalid. `private` are the real paths that no task may see.

    With `home`, a large pack is kept there for the next time.
    """
    # pathlib raises an error where no user has the name after `~`.
    location = (folder / os.path.expanduser(repository.path)).resolve()  # noqa: PTH111
    if confined and not location.is_relative_to(folder.resolve()):
        raise _fault("path", f"`{repository.path}` leaves the server's working folder", "name a repository inside it")
    git = Git.with_user_config(location)
    try:
        git_folder = Path(git.line("rev-parse", "--path-format=absolute", "--git-common-dir")).resolve()
        top = git_folder if _is_bare(git) else Path(git.line("rev-parse", "--show-toplevel")).resolve()
        subfolder = _subfolder(repository, location, top, confined and not top.is_relative_to(folder.resolve()))
        git = Git.with_user_config(top)
        commit, branch = _resolve(git, repository)
        blob, paths, linked_tree = write_pack(git, commit, subfolder, pack, home)
        tags = nearest_tags(git, commit)
        name, email = (git.line("config", "--get", f"user.{key}", ok_codes=(0, 1)) for key in ("name", "email"))
    except UnplacedFault as error:
        raise _fault("path", *error.args) from None
    except GitError as error:
        raise _fault("path", f"git can't read {location}: {error}", "name the top folder of a git repository") from None
    inside = {path.relative_to(location).as_posix() for path in private if path.is_relative_to(location)}
    return BaseCommit(
        commit=commit,
        pack=blob,
        location=str(top),
        branch=branch,
        private=sorted(inside & paths),
        uncommitted_private=sorted(inside - paths),
        git_folder=None if git_folder.is_relative_to(top) else str(git_folder),
        author=(name, email) if name and email and (name + email).isprintable() else DEFAULT_AUTHOR,
        tags=tags,
        linked_tree=linked_tree,
        subfolder=subfolder,
    )


def _fault(key: str, problem: str, remedy: str) -> Invalid:
    return Invalid([Fault(("repository", key), problem, remedy)])


def _subfolder(repository: Repository, location: Path, top: Path, out_of_bounds: bool) -> str:
    if location == top:
        return ""
    problem = f"{location} is a folder inside the repository {top}"
    if out_of_bounds or not location.is_relative_to(top):
        raise _fault("path", problem, "name the repository's top")
    # A mission file that is only kept in a folder must not narrow its mission unasked.
    if "path" not in repository.model_fields_set:
        raise _fault("path", problem, "name the repository's top, or say `path: .` to work on this folder alone")
    return f"{location.relative_to(top).as_posix()}/"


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


def warn_of_uncommitted_work(base: BaseCommit, seen: Collection[Path]) -> None:
    """Warn of what is uncommitted in the checkout, except the files that the mission brings along itself."""
    git = Git.with_user_config(Path(base.location))
    if _is_bare(git):
        return
    options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    found = (entry[3:] for entry in git.fields("status", *options, "--", base.subfolder or "."))
    if paths := [path for path in found if Path(base.location, path) not in seen]:
        listed = ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if len(paths) > 5 else "")
        log.warning("the mission starts from %s and won't see the uncommitted work in %s", base.commit[:12], listed)
