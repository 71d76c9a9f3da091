"""The folder of an attempt or a check: the repository's tree, what `setup` made, and the mission's files on top."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mission.domain import change
from mission.domain.paths import with_parents, without_slash
from mission.domain.values import digest
from mission.system.git import nul_terminated
from workers import revision
from workers.interrupt import TimedOut
from workers.job_context import BaseJobContext
from workers.output_log import Log, readable
from workers.revision import Revision, TreeError
from workers.sandbox.host_view import mount_hint
from workers.scratch import Folder, remove

MOST_SETUPS_KEPT = 8
SETUP_SECONDS = 3600
# How this host reaches its package registries. Nothing under a home folder, which is where tokens are kept.
REGISTRY_FILES = ("/etc/pip.conf", "/etc/xdg/pip", "/etc/npmrc")
REGISTRY_VARIABLES = re.compile(
    r"(PIP|UV)_(\w*INDEX(_URL)?|CERT|TRUSTED_HOST)|NPM_CONFIG_REGISTRY|GOPROXY|(HTTPS?|NO)_PROXY"
    r"|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|NODE_EXTRA_CA_CERTS",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Worktree:
    revision: Revision
    # The tree as it was checked out, which lacks the base's private files.
    start: str
    # Files and folders that are there for another reason than the tree, and so are no part of a patch.
    foreign: set[str]


@contextmanager
def checked_out(
    context: BaseJobContext, sandboxed: bool = True, fresh: Collection[str] = ()
) -> Iterator[tuple[Folder, Worktree | None]]:
    """Lay out a job's folder. Nothing is at the paths in `fresh`, so whatever is there afterwards is the work's."""
    scratch, repository = context.worker.scratch, context.mission.request.specification.repository
    if repository is None:
        with scratch.folder(context.files, sandboxed) as folder:
            yield folder, None
        return
    files = change.without_patches(context.files)
    with scratch.folder({}, sandboxed) as folder, context.revision(work=folder.work) as at:
        with setup_products(context) as made:
            foreign = set(products(made))
            if made and subprocess.run(["cp", "-a", "--reflink=auto", f"{made}/work/.", folder.work]).returncode:
                raise TreeError("what `setup` made could not be copied; is the disk full?")
        start = _check_out(at, folder.work)
        foreign.update(_clear(folder.work, path) for path in [*files, *fresh])
        if repository.tests:
            # An agent that runs the suite leaves its report behind.
            foreign.add(without_slash(repository.tests.junit))
        scratch.add_files(folder, files, sandboxed)
        yield folder, Worktree(at, start, foreign)


def _check_out(at: Revision, work: Path) -> str:
    """Check the tree out, with a `.git` of one commit for the work to look at. The runtime never reads that back."""
    git, base, tree = at.git, at.base, at.tree
    if base.private:
        git("update-index", "--force-remove", "-z", "--stdin", stdin=nul_terminated(base.private))
        tree = git.line("write-tree")
    git("checkout-index", "--all", "--force", "--index")
    commit = base.commit if tree == at.base_tree else git.commit(tree, [], "The start of this task", base.author, 0)
    shown = revision.create(work / ".git", work, commit)
    shown("config", "user.name", base.author[0])
    shown("config", "user.email", base.author[1])
    # It was made by its path on the host, and has to work by its path in the sandbox.
    shown("config", "--unset", "core.worktree", ok_codes=(0, 5))
    objects = git("rev-list", "--objects", "--max-count=1", commit, "--")
    git("pack-objects", "--quiet", "--window=0", work / ".git/objects/pack/pack", stdin=objects)
    shown("update-ref", "HEAD", commit)
    (work / ".git/index").write_bytes(Path(git.line("rev-parse", "--git-path", "index")).read_bytes())
    return tree


def _clear(work: Path, path: str) -> str:
    """Make room for a path, never following a link of the tree's. Returns the path that had to give way."""
    for each in reversed(list(with_parents(path))):
        place = work / each
        if place.is_symlink() or place.is_file():
            place.unlink()
            return each
    remove(work / path)
    return without_slash(path)


@contextmanager
def setup_products(context: BaseJobContext) -> Iterator[Path | None]:
    """Yield the folder that holds what `setup` made. A verifier runs it for itself, and trusts no worker's copy."""
    base, repository = context.mission.request.base, context.mission.request.specification.repository
    if not (base and repository and repository.setup):
        yield None
        return
    key, build = digest([base.commit, base.private, repository.setup]), partial(_set_up, context, repository.setup)
    with context.worker.scratch.cached("setups", key, build, context.stop, MOST_SETUPS_KEPT) as made:
        yield made


def products(made: Path | None) -> list[str]:
    return os.fsdecode((made / "products").read_bytes()).split("\0")[:-1] if made else []


def _set_up(context: BaseJobContext, command: str, made: Path) -> None:
    worker, online = context.worker, context.worker.sets_up_online(context.mission)
    environment = {name: value for name, value in os.environ.items() if online and REGISTRY_VARIABLES.fullmatch(name)}
    passwords = re.findall(r"://([^/@\s]+)@", " ".join(environment.values()))
    log = Log([*passwords, *worker.masked])
    sandbox = worker.sandbox.with_mounts(data=map(Path, REGISTRY_FILES if online else ()))
    with worker.scratch.folder({}, True) as folder, context.revision({}, folder.work) as at:
        _check_out(at, folder.work)
        try:
            code = context.run_sandboxed(
                command,
                folder,
                sandbox,
                seconds=SETUP_SECONDS,
                stdout=log.write,
                environment=environment,
                network=online,
            )
        except TimedOut:
            raise TreeError(f"`setup` did not end in an hour:\n{readable(log.finish(), most=2000)}") from None
        if code or folder.work.is_symlink():
            offline = "" if online else "\nIt had no network; `setup_network = true` under [policy] gives it that."
            printed = readable(log.finish(), most=2000) + mount_hint(log.finish())
            raise TreeError(f"`setup` exited with code {code} on the base commit:\n{printed}{offline}")
        others = map(without_slash, at.git.fields("ls-files", "--others", "--directory", "-z"))
        # Bytecode of the base's sources could be taken for that of the patched ones.
        kept = [path for path in others if path.rpartition("/")[2] != "__pycache__"]
        (made / "work").mkdir()
        for path in kept:
            (made / "work" / path).parent.mkdir(parents=True, exist_ok=True)
            (folder.work / path).rename(made / "work" / path)
        (made / "products").write_bytes(nul_terminated(kept))
