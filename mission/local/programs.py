"""Finds Postgres, Redis and bubblewrap: the machine's own, or else conda-forge's in the user's cache.

`python -m mission.local.programs PACKAGE PREFIX` installs one conda-forge package, with all that it needs.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import platformdirs

from mission.errors import Unavailable
from mission.system.threads import announcing

Program = Literal["postgres", "redis-server", "bwrap"]

PACKAGES: dict[Program, str] = {"postgres": "postgresql", "redis-server": "redis-server", "bwrap": "bubblewrap"}
OLDEST_POSTGRES = 14
INSTALLED_POSTGRES = 17
INSTALL_SECONDS = 1800


def _cache() -> Path:
    return platformdirs.user_cache_path("mission") / "programs"


def _candidates(program: Program) -> Iterator[Path]:
    if on_path := shutil.which(program):
        # Debian's redis-server is a link to redis-check-rdb, which goes by the name that it is called.
        yield Path(on_path).absolute() if program == "redis-server" else Path(on_path).resolve()
    if program == "postgres":
        # Debian and Red Hat keep the server off the PATH.
        for pattern in ("lib/postgresql/*/bin/postgres", "pgsql-*/bin/postgres"):
            yield from sorted(Path("/usr").glob(pattern), reverse=True)
    for marker in sorted(_cache().glob(f"{PACKAGES[program]}*/complete"), reverse=True):
        yield marker.parent / "bin" / program


def _has_usable_version(postgres: Path, major: int | None) -> bool:
    if not postgres.with_name("initdb").exists():
        return False
    match = re.search(r"\) (\d+)", subprocess.run([postgres, "--version"], capture_output=True, text=True).stdout)
    return match is not None and (int(match[1]) == major if major else int(match[1]) >= OLDEST_POSTGRES)


def find(program: Program, major: int | None = None) -> Path | None:
    """Return a program's path, if it is installed. `major` is the Postgres version that the data folder needs."""
    usable = (path for path in _candidates(program) if os.access(path, os.X_OK))
    return next((path for path in usable if program != "postgres" or _has_usable_version(path, major)), None)


def ensure(program: Program, major: int | None = None) -> Path:
    """Return a program's path, after installing it if it is missing."""
    if found := find(program, major):
        return found
    # A client of a fleet loads this module too, and Windows has no fcntl.
    import fcntl

    package = PACKAGES[program]
    version = major or INSTALLED_POSTGRES
    name, wanted = (f"{package}-{version}", f"{package} {version}.*") if program == "postgres" else (package, package)
    prefix, problem = _cache() / name, "it is not in the package"
    try:
        _cache().mkdir(parents=True, exist_ok=True)
        with (_cache() / "lock").open("w") as lock, announcing(f"{package} to be installed from conda-forge"):
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not find(program, major):
                print(f"installing {package} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                # In a process of its own, as the caller may already be running an event loop.
                command = [sys.executable, "-P", "-m", "mission.local.programs", wanted, str(prefix)]
                done = subprocess.run(command, capture_output=True, text=True, timeout=INSTALL_SECONDS)
                problem = done.stderr.strip() or problem
    except subprocess.TimeoutExpired:
        problem = f"it took over {INSTALL_SECONDS // 60} minutes"
    except OSError as error:
        problem = str(error)
    if found := find(program, major):
        return found
    raise Unavailable(f"can't install {wanted} ({problem}); install it with your package manager, or get online")


async def _install(package: str, prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = prefix.with_name("downloads")
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], [package], gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    # A prefix can't be moved into place, so this is what tells a whole one from an interrupted one.
    (prefix / "complete").touch()


if __name__ == "__main__":
    # A plain exit won't do. Rattler's threads can't be joined, and abort the process if they call into Python while it
    # shuts down: https://github.com/PyO3/pyo3-async-runtimes/issues/40
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        print(*str(error).split(), file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
