"""Runs the repository's `setup` command once, and keeps what it made in the tree and in HOME."""

import copy
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mission.domain.paths import without_slash
from mission.domain.values import digest
from mission.system.git import nul_terminated
from workers import registries
from workers.coding import kept_base, relocation
from workers.coding.checkout import check_out
from workers.coding.linked_files import filled_submodules
from workers.context import BaseJobContext
from workers.folders import Folder, delete_inside
from workers.interrupt import TimedOut
from workers.output_log import Log, readable
from workers.patched_repo import PatchedRepo, TreeError
from workers.sandbox.missing_program import mount_hint

MOST_SETUPS_KEPT = 8
SETUP_SECONDS = 3600
# In HOME. What was installed from these doesn't need them.
DOWNLOAD_CACHES = (
    *(".cache/pip", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts", ".npm/_cacache", ".npm/_logs"),
    *(".cache/yarn", ".cache/pnpm", ".local/share/pnpm/store", ".cache/node-gyp", ".rustup/downloads"),
)
# In HOME. These are large, and only installing writes to them, so a check gets them mounted instead of copied.
MOUNTABLE = ("go/pkg/mod", ".rustup/toolchains", ".local/share/uv/python", ".cache/ms-playwright")
# The kernel stamps files by a clock that may be this far behind.
CLOCK_TICK_SECONDS = 0.02


@contextmanager
def cached_setup(context: BaseJobContext) -> Iterator[Path | None]:
    """Yield the folder that holds what `setup` made. A verifier runs it for itself, and trusts no worker's copy."""
    base, repository = context.mission.request.base, context.mission.request.specification.repository
    if not (base and repository and (command := repository.setup_command)):
        yield None
        return
    tree = None
    if context.setup_patches:
        with context.repo(context.setup_patches) as repo:
            tree = repo.tree
    context = copy.copy(context)
    context.environment = lock = context.mission.environment
    seen = [base.commit, base.private, base.subfolder, base.tags, base.linked_tree, tree]
    key = digest([*seen, command, lock and lock.key])
    build = partial(_build, context, command)
    with kept_base.cached(context, "setups", key, build, MOST_SETUPS_KEPT) as setup:
        yield setup


def setup_paths(setup: Path | None) -> list[str]:
    """List the files and folders that `setup` made in the tree."""
    return os.fsdecode((setup / "products").read_bytes()).split("\0")[:-1] if setup else []


def site_packages(setup: Path | None) -> list[Path]:
    """List the folders of packages in the virtualenvs that `setup` made."""
    places = (setup / "work" / path for path in setup_paths(setup) if setup)
    return [folder for place in places for folder in place.glob("lib/*/site-packages") if folder.is_dir()]


def copy_setup(setup: Path, folder: Folder, with_home: bool, may_install: bool) -> None:
    """Give a folder what `setup` made, in such a way that nothing written there reaches another."""
    # One command, which keeps the hard links between a package cache in HOME and what was installed from it.
    sources = ["work", "home"] if with_home else ["work"]
    _copy(*(setup / name for name in sources), folder.root)
    for index, path in enumerate(MOUNTABLE if with_home else ()):
        if not (kept := setup / "mountable" / str(index)).exists():
            continue
        if may_install or relocation.is_needed(setup):
            _copy("--no-target-directory", kept, folder.root / "home" / path)
        else:
            folder.mounted_in_home[path] = kept
    if relocation.is_needed(setup):
        relocation.apply(setup, folder.root.resolve())


def _copy(*arguments: str | Path) -> None:
    if subprocess.run(["cp", "-a", "--reflink=auto", *arguments]).returncode:
        raise TreeError("what `setup` made could not be copied; is the disk full?")


def _build(context: BaseJobContext, command: str, setup: Path) -> None:
    """Run `setup`, and move what it made into the cache."""
    worker, by_person = context.worker, context.mission.request.author == "person"
    online = worker.installs_online(context.mission.request, by_person)
    credentials = registries.known_credentials(command, online)
    with worker.scratch.folder({}, sandboxed=True) as folder, context.repo(context.setup_patches, folder.work) as repo:
        check_out(repo, folder.work)
        will_move = worker.sandbox.path_of(folder) == folder.root.resolve()
        _run(context, command, folder, online, credentials, relocation.VARIABLES if will_move else {})
        if not all(stat.S_ISDIR(_mode(folder.root / name)) for name in ("work", "home")):
            raise TreeError("`setup` removed or replaced its own folder, or HOME")
        # Go, for one, leaves folders that their owner can't move or delete from.
        _find(folder, "-type", "d", "!", "-perm", "-200", "-exec", "chmod", "u+w", "{}", "+")
        for path in DOWNLOAD_CACHES:
            delete_inside(folder.root, f"home/{path}")
        # With these, Maven takes a dependency only if it still knows the mirror that it came from.
        _find(folder, "-type", "f", "-path", "home/.m2/*/_remote.repositories", "-delete")
        registries.remove_credentials(folder.root, credentials)
        if will_move:
            relocation.record(folder.root.resolve(), setup)
        _outdate(folder)
        _keep_products(repo, folder.work, setup)
        _keep_home(folder.root.resolve() / "home", setup)


def _run(
    context: BaseJobContext,
    command: str,
    folder: Folder,
    online: bool,
    credentials: list[str],
    variables: dict[str, str],
) -> None:
    log = Log([*credentials, *context.worker.masked])
    sandbox = context.worker.sandbox.with_mounts(data=registries.host_paths() if online else ())
    options = {"stdout": log.write, "environment": registries.host_variables() if online else {}, "network": online}
    try:
        code = context.run_sandboxed(
            command, folder, sandbox, is_check=False, seconds=SETUP_SECONDS, variables=variables, **options
        )
    except TimedOut:
        raise TreeError(f"`setup` did not end in an hour:\n{readable(log.finish(), most=2000)}") from None
    if code:
        offline = "" if online else registries.OFFLINE_HINT
        printed = readable(log.finish(), most=2000) + mount_hint(log.finish())
        where = "the changed tree" if context.setup_patches else "the base commit"
        raise TreeError(f"`setup` exited with code {code} on {where}:\n{printed}{offline}")


def _mode(path: Path) -> int:
    return path.lstat().st_mode if os.path.lexists(path) else 0


def _find(folder: Folder, *expression: str) -> None:
    if errors := subprocess.run(["find", "work", "home", *expression], cwd=folder.root, capture_output=True).stderr:
        raise TreeError(f"what `setup` made could not be read: {readable(errors, most=500)}")


def _outdate(folder: Folder) -> None:
    """See to it that a file written from now on is newer than any here, even to a tool that compares whole seconds."""
    _find(folder, "-newermt", f"@{time.time()}", "-exec", "touch", "--no-dereference", "{}", "+")
    time.sleep(1 - time.time() % 1 + CLOCK_TICK_SECONDS)


def _keep_products(repo: PatchedRepo, work: Path, setup: Path) -> None:
    others = map(without_slash, repo.git.fields("ls-files", "--others", "--directory", "-z"))
    # Bytecode of the base's sources could be taken for that of the patched ones.
    kept = [path for path in others if path.rpartition("/")[2] != "__pycache__"]
    for path in filled_submodules(repo, work):
        # It points into the folder's own `.git`, which is not kept.
        delete_inside(work, f"{path}/.git")
        kept.append(path)
    (setup / "work").mkdir()
    for path in kept:
        (setup / "work" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(work / path, setup / "work" / path)
    (setup / "products").write_bytes(nul_terminated(kept))


def _keep_home(home: Path, setup: Path) -> None:
    (setup / "mountable").mkdir()
    for index, place in enumerate(home / path for path in MOUNTABLE):
        if place.is_dir() and place.resolve() == place:
            shutil.move(place, setup / "mountable" / str(index))
            place.mkdir()
    shutil.move(home, setup / "home")
