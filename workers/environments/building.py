"""Resolves an environment to a lock, and builds a lock once on a host."""

import json
import platform
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mission.domain.environments import Environment
from mission.domain.paths import is_plain
from mission.domain.records import Files, Lock
from mission.domain.values import digest
from mission.domain.variables import RESERVED, is_agents_own, unfit
from workers import registries
from workers.environments import conda_packages, listing, python_packages
from workers.environments.installer import BASE_PYTHON, BuildFailed, Host, installer
from workers.folder_cache import cached_folder
from workers.folders import remove

MOST_KEPT = 16


@dataclass(frozen=True)
class Built:
    prefix: Path
    variables: dict[str, str]


def resolve(host: Host, environment: Environment, given: Files, by_person: bool) -> Lock:
    """Pin an environment whose files are among `given`, and show that it can be built. Raises BuildFailed."""
    file = environment.file
    text = listing.text_of(host.scratch, file, given[file]) if file else "\n".join(environment.entries)
    if environment.uv:
        lock = Lock(project=environment.uv, files=python_packages.files_of_project(host, environment.uv, given))
    elif environment.tool == "pip":
        pins, files = python_packages.resolve(host, text, file, given)
        lock = Lock(requirements=pins, files=files)
    else:
        wanted = conda_packages.of_file(file, text) if file else conda_packages.of_list(environment.entries)
        lock = _resolve_conda(host, wanted, given)
    with built(host, lock) as found:
        python, packages = _contents(found.prefix, is_conda=lock.conda is not None)
    return lock.model_copy(update={"python": python, "packages": packages, "by_person": by_person})


def _resolve_conda(host: Host, wanted: conda_packages.Wanted, given: Files) -> Lock:
    records, files = conda_packages.resolve(host, wanted, given)
    if not wanted.pip:
        return Lock(conda=records, files=files)
    versions = {each["name"]: each["version"] for each in records}
    preferred = [f"{name}=={v}" for name, v in versions.items() if name[0].isalnum() and re.fullmatch(r"[\d.]+", v)]
    pins, more = python_packages.resolve(host, "\n".join(wanted.pip), None, given, versions["python"], preferred)
    return Lock(conda=records, requirements=pins, files=files | more)


def _contents(prefix: Path, is_conda: bool) -> tuple[str | None, dict[str, str]]:
    """Return the version of the host's Python if it runs on that, and of each package."""
    wheels = (path.stem.partition("-") for path in prefix.glob("lib/python*/site-packages/*.dist-info"))
    packages = {re.sub(r"[-_.]+", "-", name).lower(): version for name, _, version in wheels}
    of_conda = (path.stem.rsplit("-", 2) for path in prefix.glob("conda-meta/*-*-*.json"))
    packages = {name: version for name, version, _ in of_conda} | packages
    shown = {name: packages[name] for name in sorted(packages) if f"{name}{packages[name]}".isprintable()}
    return None if is_conda else platform.python_version(), shown


@contextmanager
def built(host: Host, lock: Lock) -> Iterator[Built]:
    """Yield an environment, which is built first if this host lacks it. Raises BuildFailed."""
    python = None if lock.conda is not None else [BASE_PYTHON, sys.version]
    # It works only at the path where it was built, and that depends on the sandbox and on where the cache is.
    key = digest([lock.recipe, platform.machine(), python, str(host.sandbox.prefix_of(host.caches[0] / "prefix"))])
    entry = next((cache / key for cache in host.caches if (cache / key / "whole").exists()), host.caches[-1] / key)
    with cached_folder(entry, partial(_build, host, lock, entry / "prefix"), host.stop, MOST_KEPT) as whole:
        yield Built(entry / "prefix", json.loads((whole / "variables.json").read_text()))


def _build(host: Host, lock: Lock, prefix: Path, draft: Path) -> None:
    """Build in `prefix`, which unlike `draft` is not renamed afterwards."""
    # A lock may come from anyone's bundle.
    if unsafe := [path for path in lock.files if not is_plain(path)]:
        raise BuildFailed(f"its lock has the unsafe name {unsafe[0][:200]!r}")
    # What a killed build left.
    remove(prefix)
    prefix.mkdir()
    with installer(host, lock.files, prefix) as tool:
        variables = {"VIRTUAL_ENV": tool.target}
        if lock.conda is None:
            python_packages.create(tool)
        else:
            conda_packages.install(tool, lock.conda)
            variables = conda_packages.activation_variables(tool)
        if lock.project:
            python_packages.install_project(tool, posixpath.normpath(lock.project))
        if lock.requirements.strip():
            python_packages.install(tool, lock.requirements)
        registries.remove_from_files(prefix.parent, [prefix.name], tool.settings.credentials)
    (draft / "variables.json").write_text(json.dumps({n: v for n, v in variables.items() if _may_set(n, v)}))


def _may_set(name: str, value: str) -> bool:
    is_name = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
    return bool(is_name) and not (RESERVED.fullmatch(name) or is_agents_own(name) or unfit(value))
