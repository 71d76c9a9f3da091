"""The files through which a patch could change how it is judged. Only `allow`, by name, lets one be touched."""

import posixpath
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from importlib.metadata import packages_distributions
from pathlib import Path

from pathspec import GitIgnoreSpec

from mission.domain.mission_file import Repository
from mission.domain.paths import globs, with_parents
from mission.domain.plans import Request
from mission.system.git import ABSENT, LINK
from workers.coding import worktree
from workers.revision import Edit, Revision

# At any depth and in any letter case, since the branch may be checked out where case doesn't count.
BUILT_IN = {
    "is loaded by Python or the test runner unasked": (
        "conftest.py sitecustomize sitecustomize.* usercustomize usercustomize.* *.pth pyvenv.cfg __pycache__/"
        " *.dist-info/ *.egg-info/ site-packages/ node_modules/"
    ),
    "holds settings for the tests or the build": (
        "pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml setup.cfg setup.py pyproject.toml noxfile.py"
        " .coveragerc package.json .npmrc .yarnrc* .mocharc* jest.config.* jest.setup.* vitest.config.* vitest.setup.*"
        " vitest.workspace.* vite.config.* babel.config.* .babelrc* karma.conf.* playwright.config.* .rspec"
        " spec_helper.rb phpunit.xml* pom.xml build.gradle* settings.gradle* .cargo/ nextest.toml"
    ),
    "is run by CI or by git": (
        ".github/ .gitlab-ci.yml .gitlab/ .circleci/ .ci/ .buildkite/ .travis.yml azure-pipelines.yml jenkinsfile"
        " bitbucket-pipelines.yml .pre-commit-config.yaml .husky/ .githooks/ .gitattributes .gitmodules .lfsconfig"
    ),
}
SPECS = {why: GitIgnoreSpec.from_lines(patterns.split()) for why, patterns in BUILT_IN.items()}
TEST_FILE = re.compile(r"(^|[/._-])(tests?|specs?)([/._-]|$)|[a-z]Tests?\.", re.ASCII)
# Some packages install these by mistake, and every project has its own.
EVERYONES = {"test", "tests", "docs", "examples", "scripts"}


class Protection:
    def __init__(self, request: Request, at: Revision, before: str, made: Path | None) -> None:
        assert request.specification.repository
        self._repository, self._at, self._before, self._made = request.specification.repository, at, before, made
        self._protect = globs(self._repository.protect)
        self._scripts = set(_scripts(self._repository))
        self._given = {*request.inputs, *request.fixtures, *at.base.private}
        self._above_given = {folder for path in self._given for folder in with_parents(path)}
        self._products = set(worktree.products(made))

    def faults(self, edit: Edit) -> Iterator[str]:
        for path in sorted(edit.paths):
            if path in self._above_given or not self._given.isdisjoint(with_parents(path)):
                yield f"`{path}` is among the mission's own files, which never change"
            elif not self._products.isdisjoint(with_parents(path)):
                yield f"`{path}` is made by `setup`"
            elif path not in self._repository.allow and (why := self._why(path, edit)):
                yield f"`{path}` is protected: it {why}. Only `allow: [{path}]` in the mission lifts that"

    def _why(self, path: str, edit: Edit) -> str | None:
        if self._protect.match_file(path) or self._protect.match_file(f"{path}/"):
            return "is under `protect`"
        # As a folder too, since a link can stand in for one.
        if why := next((why for why, spec in SPECS.items() if spec.match_file(f"{path.lower()}/")), None):
            return why
        if path in self._scripts:
            return "is named by the command for `tests` or `setup`"
        if path == edit.old_path and self._holds_a_required_test(edit):
            return "holds a test of `must_pass`"
        if path == edit.path and (name := self._shadowed(edit)):
            return f"would be imported in place of the module `{name}`"
        return None

    def _holds_a_required_test(self, edit: Edit) -> bool:
        for test in self._repository.must_pass if edit.old_mode != ABSENT else ():
            file, _, inside = test.removeprefix("./").partition("::")
            named = file in with_parents(edit.old_path)
            if named and not inside:
                return True
            name = re.split(r"::|\.", (inside or test).partition("[")[0])[-1]
            if (named or (not inside and TEST_FILE.search(edit.old_path))) and name.encode() in self._at.read(
                edit.old_blob
            ):
                return True
        return False

    def _shadowed(self, edit: Edit) -> str | None:
        if not edit.is_new and edit.mode == edit.old_mode:
            return None
        # A link with a bare name may lead to a package.
        path = f"{edit.path}.py" if edit.mode == LINK and "." not in posixpath.basename(edit.path) else edit.path
        folder, name = posixpath.split(re.sub(r"/__init__(?=\.[^/]+$)", "", path))
        found = re.fullmatch(r"(\w+)(\.py|\.pyc|(\.[\w-]+)?\.so)", name)
        if not found or edit.mode == ABSENT or found[1] not in self._importable:
            return None
        was_there = {posixpath.join(folder, found[1] + ending) for ending in (".py", "/__init__.py")}
        in_a_package = folder and f"{folder}/__init__.py" in self._now
        return None if in_a_package or not was_there.isdisjoint(self._earlier) else found[1]

    @cached_property
    def _now(self) -> set[str]:
        return set(self._at.paths(self._at.tree))

    @cached_property
    def _earlier(self) -> set[str]:
        return set(self._at.paths(self._before))

    @cached_property
    def _importable(self) -> set[str]:
        places = (self._made / "work" / path for path in self._products if self._made)
        installed = {each.name.partition(".")[0] for place in places for each in place.glob("lib/*/site-packages/*")}
        return {*sys.stdlib_module_names, "pytest", "_pytest", *(installed or _installed_modules())} - EVERYONES


@cache
def _installed_modules() -> set[str]:
    """List the modules installed with Mission, on whose Python a suite runs if it has no virtualenv of its own."""
    return {name for name, distributions in packages_distributions().items() if "mission" not in distributions}


def _scripts(repository: Repository) -> Iterable[str]:
    commands = f"{repository.tests.run if repository.tests else ''}\n{repository.setup or ''}"
    for word in re.findall(r"[\w./+@-]+", commands):
        yield posixpath.normpath(word)
    for quoted in re.findall(r"\"([^\"]+)\"|'([^']+)'", commands):
        yield posixpath.normpath("".join(quoted))
    for module in re.findall(r"-m\s*([\w.]+)", commands):
        yield from (module.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
    if re.search(r"\bmake\b", commands):
        yield from ("Makefile", "makefile", "GNUmakefile")
