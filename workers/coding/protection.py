"""Finds edits to the files through which a patch could change how it is judged."""

import posixpath
import re
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from importlib.metadata import packages_distributions
from pathlib import Path

from pathspec import GitIgnoreSpec

from mission.domain.paths import globs, with_parents
from mission.domain.plans import Request
from mission.system.git import ABSENT, LINK
from workers.coding import command_paths
from workers.coding.setup import setup_paths, site_packages
from workers.coding.split import is_test_path
from workers.patched_repo import Edit, PatchedRepo

# The built-in list. Its patterns match in any letter case, as some file systems ignore case.
PROTECTED = {
    "is loaded by Python or the test runner unasked": (
        "conftest.py sitecustomize sitecustomize.* usercustomize usercustomize.* *.pth pyvenv.cfg __pycache__/"
        " *.dist-info/ *.egg-info/ site-packages/ node_modules/"
    ),
    "holds settings for the tests or the build": (
        "pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml setup.cfg setup.py pyproject.toml noxfile.py"
        " .coveragerc package.json .npmrc .yarnrc* .mocharc* jest.config.* jest.setup.* vitest.config.* vitest.setup.*"
        " vitest.workspace.* vite.config.* babel.config.* .babelrc* karma.conf.* playwright.config.* .rspec"
        " spec_helper.rb phpunit.xml* pom.xml build.gradle* settings.gradle* .cargo/ nextest.toml"
        " .mission.yaml"
    ),
    "is run by CI or by git": (
        ".github/ .gitlab-ci.yml .gitlab/ .circleci/ .ci/ .buildkite/ .travis.yml azure-pipelines.yml jenkinsfile"
        " bitbucket-pipelines.yml .pre-commit-config.yaml .husky/ .githooks/ .gitattributes .gitmodules .lfsconfig"
    ),
}
PROTECTED_SPECS = {why: GitIgnoreSpec.from_lines(patterns.split()) for why, patterns in PROTECTED.items()}
# Some packages install these by mistake, and every project has its own.
GENERIC_NAMES = {"test", "tests", "docs", "examples", "scripts"}
# Folders from which a project's modules are installed, and that come after the one above them on Python's path.
SOURCE_ROOTS = ("src", "lib", "python")


class Protection:
    def __init__(self, request: Request, repo: PatchedRepo, before: str, setup: Path | None) -> None:
        assert request.specification.repository
        self._repository, self._repo, self._before, self._setup = request.specification.repository, repo, before, setup
        self._protect, self._again_if = globs(self._repository.protect), globs(self._repository.again_if)
        commands = (
            f"{self._repository.tests.run if self._repository.tests else ''}\n{self._repository.setup_command or ''}"
        )
        # A test file that the command only selects is run as the base has it, like any other.
        selected = {path for path in command_paths.named_paths(commands) if is_test_path(request, path)}
        self._scripts = command_paths.named_paths(commands) - (selected - command_paths.program_paths(commands))
        self._mission_files = {*request.inputs, *request.fixtures, *repo.base.private}
        self._mission_folders = {folder for path in self._mission_files for folder in with_parents(path)}
        self._setup_paths = set(setup_paths(setup))
        self._paths_in = cache(repo.paths)

    def faults(self, edit: Edit) -> Iterator[str]:
        """Yield what no answer of the operator's can permit."""
        for path in sorted(edit.paths):
            if path in self._mission_folders or not self._mission_files.isdisjoint(with_parents(path)):
                yield f"`{path}` is among the mission's own files, which never change"
            elif not self._setup_paths.isdisjoint(with_parents(path)):
                yield f"`{path}` is made by `setup`"
            elif path not in self._repository.allow and self._is_under_protect(path):
                yield _protected(path, "is under `protect`")

    def exceptions(self, edit: Edit) -> Iterator[str]:
        """Yield what is on the built-in list. The operator is asked about the files of `again_if` in any case."""
        for path in sorted(edit.paths):
            is_settled = (
                path in self._repository.allow or self._again_if.match_file(path) or self._is_under_protect(path)
            )
            if not is_settled and (why := self._why_listed(path, edit)):
                yield _protected(path, why)

    def _is_under_protect(self, path: str) -> bool:
        return self._protect.match_file(path) or self._protect.match_file(f"{path}/")

    def _why_listed(self, path: str, edit: Edit) -> str | None:
        # As a folder too, since a link can stand in for one.
        if why := next((why for why, spec in PROTECTED_SPECS.items() if spec.match_file(f"{path.lower()}/")), None):
            return why
        if path in self._scripts:
            return "is named by the command for `tests` or `setup`"
        is_new = path == edit.path and edit.mode != ABSENT and (edit.is_new or edit.mode != edit.old_mode)
        if is_new and (name := self._shadowed_module(edit) or self._shadowed_script(path)):
            return f"would be imported in place of the module `{name}`"
        return None

    def _shadowed_module(self, edit: Edit) -> str | None:
        """Name the module, installed or the project's own, in whose place Python would import a new file."""
        # A link with a bare name may lead to a package.
        path = f"{edit.path}.py" if edit.mode == LINK and "." not in posixpath.basename(edit.path) else edit.path
        folder, name = posixpath.split(re.sub(r"/__init__(?=\.[^/]+$)", "", path))
        if not (found := re.fullmatch(r"(\w+)(\.py|\.pyc|(\.[\w-]+)?\.so)", name)):
            return None
        before, after = self._paths_in(self._before), self._paths_in(self._repo.tree)

        def files(inside: str) -> set[str]:
            return {posixpath.join(inside, found[1] + ending) for ending in (".py", "/__init__.py")}

        in_a_package = folder and f"{folder}/__init__.py" in after
        roots = (posixpath.join(folder, root) for root in SOURCE_ROOTS if not in_a_package)
        originals = files(folder).union(*(files(root) for root in roots if f"{root}/__init__.py" not in after))
        if edit.path not in before and (kept := (originals & before & after) - {edit.path}):
            return min(kept)
        return None if in_a_package or files(folder) & before or found[1] not in self._importable else found[1]

    def _shadowed_script(self, path: str) -> str | None:
        """Name the TypeScript file that a new JavaScript file beside it would stand in for."""
        stem, ending = posixpath.splitext(path)
        originals = {f"{stem}.ts", f"{stem}.tsx"} if ending in (".js", ".mjs", ".jsx") else set()
        return min(originals & self._paths_in(self._before) & self._paths_in(self._repo.tree), default=None)

    @cached_property
    def _importable(self) -> set[str]:
        installed = {each.name.partition(".")[0] for folder in site_packages(self._setup) for each in folder.iterdir()}
        return {*sys.stdlib_module_names, "pytest", "_pytest", *(installed or _installed_modules())} - GENERIC_NAMES


def _protected(path: str, why: str) -> str:
    return f"`{path}` is protected: it {why}. `allow: [{path}]` in the mission lifts that"


@cache
def _installed_modules() -> set[str]:
    """List the modules installed with Mission, on whose Python a suite runs if it has no virtualenv of its own."""
    return {name for name, distributions in packages_distributions().items() if "mission" not in distributions}
