"""The guard: checks what a patch touches and holds, whatever the tests say."""

import os
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from importlib.metadata import packages_distributions
from itertools import dropwhile, islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.mission_file import Repository
from mission.domain.paths import globs, with_parents
from mission.domain.plans import Patch, Request, Step
from mission.domain.records import Evidence
from mission.system.git import ABSENT, LINK
from workers.coding.linked_files import linked_file_faults
from workers.coding.setup import cached_setup, setup_paths
from workers.coding.worktree import MOST_BYTES, MOST_FILES
from workers.context import BaseJobContext
from workers.patched_repo import Edit, PatchedRepo

MOST_NAMED = 20
# Only detect-secrets' known formats. Its detectors that go by entropy or a nearby word would refuse honest patches.
DETECTORS = (
    *("AWS Access Key", "Azure Storage Account access key", "GitHub Token", "GitLab Token", "NPM tokens"),
    *("OpenAI Token", "Private Key", "PyPI Token", "SendGrid API Key", "Slack Token", "Stripe Access Key"),
)
# Some patterns take quadratic time, so text is searched in overlapping windows.
WINDOW, STRIDE = 2000, 1500
# Only `allow` lets these be touched. They match in any letter case, as some file systems ignore case.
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
    ),
    "is run by CI or by git": (
        ".github/ .gitlab-ci.yml .gitlab/ .circleci/ .ci/ .buildkite/ .travis.yml azure-pipelines.yml jenkinsfile"
        " bitbucket-pipelines.yml .pre-commit-config.yaml .husky/ .githooks/ .gitattributes .gitmodules .lfsconfig"
    ),
}
PROTECTED_SPECS = {why: GitIgnoreSpec.from_lines(patterns.split()) for why, patterns in PROTECTED.items()}
TEST_FILE = re.compile(r"(^|[/._-])(tests?|specs?)([/._-]|$)|[a-z]Tests?\.", re.ASCII)
# Some packages install these by mistake, and every project has its own.
GENERIC_NAMES = {"test", "tests", "docs", "examples", "scripts"}


def check_patch(context: BaseJobContext) -> Evidence:
    """Check a task's own patch, or else the combined one, which has to equal the sum of the tasks' patches."""
    step, files = context.step, context.files
    assert step and step.patch
    if files[step.patch].size > MOST_BYTES:
        return evidence("failed", f"the patch is over {MOST_BYTES // 2**20} MB")
    with context.repo({patch: files[patch.path] for patch in step.patches}) as upstream:
        before = upstream.tree
        if not step.combines:
            upstream.apply(context.worker.scratch, {Patch(step.id, step.patch): files[step.patch]})
            return _judge(context, step, upstream, before)
    with context.repo() as combined:
        if combined.tree != before:
            return evidence("failed", "this is not what the tasks' own patches add up to")
        return _judge(context, step, combined, combined.base_tree)


def _judge(context: BaseJobContext, step: Step, repo: PatchedRepo, before: str) -> Evidence:
    edits = repo.edits(before)
    # A task with checks of its own, such as a formatter, may rightly find nothing to do.
    if not edits and not any(check.kind.counts for check in step.task.checks):
        return evidence("failed", "the patch is empty: no file was changed, or only ignored ones")
    if len(edits) > MOST_FILES:
        return evidence("failed", f"it changes over {MOST_FILES:,} files")
    with cached_setup(context) as setup:
        protection, secrets = Protection(context.mission.request, repo, before, setup), context.worker.known_secrets
        if _growth_bytes(repo, edits) > MOST_BYTES:
            return evidence("failed", f"it adds over {MOST_BYTES // 2**20} MB to the repository")
        scope = globs(step.task.edits or ["./"])

        def faults() -> Iterator[str]:
            yield from linked_file_faults(repo, edits)
            for edit in edits:
                outside = (path for path in sorted(edit.paths) if not scope.match_file(path))
                yield from (f"`{path}` is outside `edits` ({', '.join(step.task.edits)})" for path in outside)
                yield from protection.faults(edit)
                yield from _content_faults(repo, edit, secrets)

        if found := list(islice(faults(), MOST_NAMED)):
            return evidence("failed", "\n".join(found))
    if not step.combines:
        return evidence("passed", f"files changed: {len(edits)}")
    diff = repo.git("diff-tree", "--stat", "-p", "-M", before, repo.tree).decode(errors="backslashreplace")
    return evidence("passed", diff, changed=repo.changed(before))


def _growth_bytes(repo: PatchedRepo, edits: list[Edit]) -> int:
    """Measure how much a change adds. A small patch can unpack into a great deal."""

    def total(blobs: Iterator[str]) -> int:
        asked = "".join(f"{blob}\n" for blob in blobs).encode()
        sizes = repo.git("cat-file", "--batch-check=%(objectsize)", stdin=asked).splitlines()
        return sum(int(size) for size in sizes if size.isdigit())

    return total(edit.blob for edit in edits) - total(edit.old_blob for edit in edits)


def _content_faults(repo: PatchedRepo, edit: Edit, secrets: Mapping[str, str]) -> Iterator[str]:
    if edit.path != os.fsencode(edit.path).decode(errors="replace") or re.search(r"[\x00-\x1f\x7f]", edit.path):
        yield f"the name {edit.path!a} is not plain UTF-8 text"
    if edit.mode == LINK and _may_escape(edit.path, target := os.fsdecode(repo.read(edit.blob))):
        yield f"`{edit.path}` is a link that may lead out of the tree, to {target}"
    elif edit.mode != ABSENT and (kind := _find_secret(os.fsdecode(repo.added(edit)), secrets)):
        yield f"`{edit.path}` holds a secret ({kind})"


def _may_escape(path: str, target: str) -> bool:
    """Whether a link may lead out of the tree. So may a `..` after a name, as that name may be a link too."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    names = list(dropwhile(lambda part: part == "..", parts))
    climbs = len(parts) - len(names)
    return target.startswith("/") or climbs > path.count("/") or not {"..", ".git"}.isdisjoint(map(str.lower, names))


def _find_secret(text: str, secrets: Mapping[str, str]) -> str | None:
    if name := next((name for name, value in secrets.items() if value in text), None):
        return name
    windows = (text[start : start + WINDOW] for start in range(0, len(text), STRIDE))
    return next((kind for window in windows for kind, pattern in _secret_patterns() if pattern.search(window)), None)


@cache
def _secret_patterns() -> list[tuple[str, re.Pattern[str]]]:
    # Slow to load, and most verifiers never see a patch.
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    classes: Mapping[str, type] = get_mapping_from_secret_type_to_class()
    known = [(kind, pattern) for kind in DETECTORS for pattern in classes[kind]().denylist]
    return [*known, ("Anthropic API Key", re.compile(r"sk-ant-[a-z]+\d\d-[\w-]{40}"))]


class Protection:
    """Finds edits to the files through which a patch could change how it is judged."""

    def __init__(self, request: Request, repo: PatchedRepo, before: str, setup: Path | None) -> None:
        assert request.specification.repository
        self._repository, self._repo, self._before, self._setup = request.specification.repository, repo, before, setup
        self._protect = globs(self._repository.protect)
        self._scripts = set(_scripts(self._repository))
        self._mission_files = {*request.inputs, *request.fixtures, *repo.base.private}
        self._mission_folders = {folder for path in self._mission_files for folder in with_parents(path)}
        self._setup_paths = set(setup_paths(setup))
        self._paths_in = cache(repo.paths)

    def faults(self, edit: Edit) -> Iterator[str]:
        for path in sorted(edit.paths):
            if path in self._mission_folders or not self._mission_files.isdisjoint(with_parents(path)):
                yield f"`{path}` is among the mission's own files, which never change"
            elif not self._setup_paths.isdisjoint(with_parents(path)):
                yield f"`{path}` is made by `setup`"
            elif path not in self._repository.allow and (why := self._why_protected(path, edit)):
                yield f"`{path}` is protected: it {why}. Only `allow: [{path}]` in the mission lifts that"

    def _why_protected(self, path: str, edit: Edit) -> str | None:
        if self._protect.match_file(path) or self._protect.match_file(f"{path}/"):
            return "is under `protect`"
        # As a folder too, since a link can stand in for one.
        if why := next((why for why, spec in PROTECTED_SPECS.items() if spec.match_file(f"{path.lower()}/")), None):
            return why
        if path in self._scripts:
            return "is named by the command for `tests` or `setup`"
        if path == edit.old_path and self._holds_a_required_test(edit):
            return "holds a test of `must_pass`"
        if path == edit.path and (name := self._shadowed_module(edit)):
            return f"would be imported in place of the module `{name}`"
        return None

    def _holds_a_required_test(self, edit: Edit) -> bool:
        for test in self._repository.must_pass if edit.old_mode != ABSENT else ():
            file, _, inside = test.removeprefix("./").partition("::")
            named = file in with_parents(edit.old_path)
            if named and not inside:
                return True
            name = re.split(r"::|\.", (inside or test).partition("[")[0])[-1]
            may_hold_it = named or (not inside and TEST_FILE.search(edit.old_path))
            if may_hold_it and name.encode() in self._repo.read(edit.old_blob):
                return True
        return False

    def _shadowed_module(self, edit: Edit) -> str | None:
        """Name the installed module, if any, in whose place Python would import a new file."""
        if not edit.is_new and edit.mode == edit.old_mode:
            return None
        # A link with a bare name may lead to a package.
        path = f"{edit.path}.py" if edit.mode == LINK and "." not in posixpath.basename(edit.path) else edit.path
        folder, name = posixpath.split(re.sub(r"/__init__(?=\.[^/]+$)", "", path))
        found = re.fullmatch(r"(\w+)(\.py|\.pyc|(\.[\w-]+)?\.so)", name)
        if not found or edit.mode == ABSENT or found[1] not in self._importable:
            return None
        was_there = {posixpath.join(folder, found[1] + ending) for ending in (".py", "/__init__.py")}
        in_a_package = folder and f"{folder}/__init__.py" in self._paths_in(self._repo.tree)
        return None if in_a_package or not was_there.isdisjoint(self._paths_in(self._before)) else found[1]

    @cached_property
    def _importable(self) -> set[str]:
        places = (self._setup / "work" / path for path in self._setup_paths if self._setup)
        installed = {each.name.partition(".")[0] for place in places for each in place.glob("lib/*/site-packages/*")}
        return {*sys.stdlib_module_names, "pytest", "_pytest", *(installed or _installed_modules())} - GENERIC_NAMES


@cache
def _installed_modules() -> set[str]:
    """List the modules installed with Mission, on whose Python a suite runs if it has no virtualenv of its own."""
    return {name for name, distributions in packages_distributions().items() if "mission" not in distributions}


def _scripts(repository: Repository) -> Iterable[str]:
    """Yield each path that the commands for `tests` and `setup` may name."""
    commands = f"{repository.tests.run if repository.tests else ''}\n{repository.setup_command or ''}"
    for word in re.findall(r"[\w./+@-]+", commands):
        yield posixpath.normpath(word)
    for quoted in re.findall(r"\"([^\"]+)\"|'([^']+)'", commands):
        yield posixpath.normpath("".join(quoted))
    for module in re.findall(r"-m\s*([\w.]+)", commands):
        yield from (module.replace(".", "/") + ending for ending in (".py", "/__main__.py"))
    if re.search(r"\bmake\b", commands):
        yield from ("Makefile", "makefile", "GNUmakefile")
