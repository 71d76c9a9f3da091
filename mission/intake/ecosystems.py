"""Works out from a project's files how to install what its tests need, and how to run them."""

import configparser
import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

# An extra or a group that holds the tests' packages. The first that the project has is taken.
TEST_GROUPS = ("test", "tests", "testing", "dev")
REQUIREMENTS = re.compile(
    r"(requirements|requirements[-_/](tests?|testing|dev)|(tests?|dev)[-_/]requirements)\.txt", re.IGNORECASE
)
PYTHON_TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg")
PACKAGE = re.compile(r"[A-Za-z][\w.\[\],-]*\s*([<>=!~]=?[\w.*,<>=!~ ]+)?")
# The newest pnpm that reads each version of its lock file.
PNPM_FOR_LOCK = {"5": "7", "6": "8", "9": "10"}


@dataclass(frozen=True)
class ProjectFiles:
    paths: frozenset[str]
    # A file's text, which is empty if there is no such file.
    read: Callable[[str], str]

    def among(self, *paths: str) -> list[str]:
        return [path for path in paths if path in self.paths]


@dataclass(frozen=True)
class Commands:
    ecosystem: str
    tests: str
    setup: str | None
    # The files that list its dependencies.
    manifests: list[str]
    # What goes before another command for the tests, so that it finds what `setup` installed.
    activation: str = ""


def detect(files: ProjectFiles) -> list[Commands]:
    """List the ecosystems whose tests the project has, the likeliest first."""
    found = [each for find in (_go, _cargo, _maven, _python, _node) if (each := find(files))]
    # One with no manifest may be only some helper scripts.
    return sorted(found, key=lambda each: not each.manifests) or list(filter(None, [_make(files)]))


def _go(files: ProjectFiles) -> Commands | None:
    if "go.mod" not in files.paths:
        return None
    # Building fills the cache. The base's tests may be what doesn't build.
    setup = "go mod download && (go test -run NONE ./... || true)"
    return Commands("Go", "go test ./...", setup, files.among("go.mod", "go.sum"))


def _cargo(files: ProjectFiles) -> Commands | None:
    if "Cargo.toml" not in files.paths:
        return None
    setup = "cargo fetch && (cargo test --workspace --no-run || true)"
    return Commands("Cargo", "cargo test --workspace --offline", setup, files.among("Cargo.toml", "Cargo.lock"))


def _maven(files: ProjectFiles) -> Commands | None:
    if "pom.xml" not in files.paths:
        return None
    # Maven fetches its test runner only when a test runs. What it built may not outlive a deleted source file.
    setup = "mvn -B -q test -Dmaven.test.failure.ignore; mvn -B -q clean"
    return Commands("Maven", "mvn -B --offline test", setup, ["pom.xml"])


def _make(files: ProjectFiles) -> Commands | None:
    text = "\n".join(map(files.read, files.among("GNUmakefile", "makefile", "Makefile")[:1]))
    targets = (name for name in ("test", "check") if re.search(rf"^([\w.-]+ +)*{name}( +[\w.-]+)* *:(?!=)", text, re.M))
    return next((Commands("make", f"make {name}", None, []) for name in targets), None)


def _node(files: ProjectFiles) -> Commands | None:
    package = _parsed(json.loads, files.read("package.json"))
    script = _at(package, "scripts").get("test")
    if not isinstance(script, str) or "no test specified" in script:
        return None
    manifests = files.among("package.json", "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
    pinned = re.match(r"(pnpm|yarn)@(\d+\.\d+\.\d+)", str(package.get("packageManager")))
    manager = pinned[1] if pinned else "pnpm" if "pnpm-lock.yaml" in manifests else "yarn" * ("yarn.lock" in manifests)
    if not manager:
        needs_packages = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
        install = "npm ci" if manifests[1:] else "npm install --no-package-lock"
        return Commands("npm", "npm test", f"{install} --no-audit --no-fund" if needs_packages else None, manifests)
    if manager == "pnpm":
        lock = re.match(r"lockfileVersion: '?(\d+)", files.read("pnpm-lock.yaml"))
        program = f"pnpm@{pinned[2] if pinned else PNPM_FOR_LOCK.get(lock[1] if lock else '', 'latest')}"
    else:
        version = pinned[2] if pinned else "4" if "__metadata:" in files.read("yarn.lock") else "1"
        program = f"yarn@{version}" if version.partition(".")[0] == "1" else f"@yarnpkg/cli-dist@{version}"
    # The host's own may be another version, or a stand-in that needs the network.
    first = "PATH=~/.local/bin:$PATH; "
    setup = f"{first}npm install --global --prefix ~/.local {program} && {manager} install"
    return Commands(manager, f"{first}{manager} test", setup, manifests, first)


def _python(files: ProjectFiles) -> Commands | None:
    if not any(map(PYTHON_TEST.fullmatch, files.paths)):
        return None
    lists = sorted(filter(REQUIREMENTS.fullmatch, files.paths))
    manifests = [*files.among(*PYTHON_PROJECT, "uv.lock"), *lists]
    project = _parsed(tomllib.loads, files.read("pyproject.toml"))
    steps, wanted = ["python3 -m venv --without-pip .venv"], [word for path in lists for word in ("-r", path)]
    extras = {*_at(project, "project", "optional-dependencies"), *_ini(files, "setup.cfg", "options.extras_require")}
    extras.update(re.findall(r"[\"'](\w+)[\"']\s*:", files.read("setup.py").partition("extras_require")[2]))
    extra = next((name for name in TEST_GROUPS if name in extras), None)
    if "uv.lock" in files.paths:
        options = f" --extra {extra}" if extra else ""
        options += "".join(f" --group {name}" for name in TEST_GROUPS if name in _at(project, "dependency-groups"))
        steps.append(f"uv export --frozen --no-hashes --quiet{options} --output-file .venv/locked.txt")
        wanted = ["-r", ".venv/locked.txt"]
    else:
        if "setup.py" in files.paths or project.keys() & {"project", "build-system"}:
            wanted += ["-e", f".[{extra}]" if extra else "."]
        wanted += dict.fromkeys(each for each in _test_packages(files, project) if each != "pytest")
    steps.append(f"pip --python .venv/bin/python install --quiet {shlex.join([*wanted, 'pytest'])}")
    first = "PATH=$PWD/.venv/bin:$PATH; "
    return Commands("pytest", f"{first}python3 -m pytest", " && ".join(steps), manifests, first)


def _test_packages(files: ProjectFiles, project: dict[str, Any]) -> Iterator[str]:
    """Yield the packages that a dependency group, Poetry or tox lists for the tests."""
    groups, poetry = _at(project, "dependency-groups"), _at(project, "tool", "poetry")
    listed: list[object] = next((groups[name] for name in TEST_GROUPS if isinstance(groups.get(name), list)), [])
    yield from (each for each in listed if isinstance(each, str) and not each.startswith("-"))
    tables = [*(_at(poetry, "group", name, "dependencies") for name in TEST_GROUPS), _at(poetry, "dev-dependencies")]
    lines = map(str.strip, _ini(files, "tox.ini", "testenv").get("deps", "").splitlines())
    yield from filter(PACKAGE.fullmatch, [*next(filter(None, tables), {}), *lines])


def _parsed(parse: Callable[[str], object], text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return _at(parse(text))
    return {}


def _at(data: object, *keys: str) -> dict[str, Any]:
    """Return the table under some keys, or an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _ini(files: ProjectFiles, path: str, section: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error):
        parser.read_string(files.read(path))
    return dict(parser[section]) if section in parser else {}
