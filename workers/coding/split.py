"""Splits a change into its source and its tests, so that either side's tests can run on the other's source."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from pathspec import GitIgnoreSpec

from mission.domain.paths import globs
from mission.domain.plans import Request
from mission.system.git import ABSENT, LINK
from workers.coding import command_paths, inline_tests
from workers.patched_repo import Edit, Overlay, PatchedRepo, TreeEntry

# Where each ecosystem keeps its tests and what they stand on, in lower case.
USUAL_TEST_PATHS = GitIgnoreSpec.from_lines(
    """
    test/ tests/ __tests__/ /testing/ /spec/ /specs/ /t/ e2e/ cypress/ *_test/ *_tests/ *-test/ *-tests/ *.tests/
    test_*/ test-*/ testdata/ testutil*/ testhelper*/ testfixtures/ testsuite/ fixtures/ __fixtures__/ __mocks__/
    snapshots/ __snapshots__/ golden/ goldens/ expected/ baselines/ cassettes/
    test.* tests.* test_* test-* *_test.* *_tests.* *-test.* *.test.* *.test-d.* *.spec.* *_spec.rb
    testutil* testhelper* *.snap *.ambr *.golden *.golden.* golden.* *.expected *.expected.* *.approved.*
    expected*.txt expected*.json expected*.csv expected*.out expected*.html expected*.xml *.out *.want
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml .mocharc* jest.config.* jest.setup.* setuptests.*
    vitest.config.* vitest.setup.* vitest.workspace.* karma.conf.* playwright.config.* .rspec nextest.toml
    """.split()  # noqa: SIM905
)
# Settings by which a linter, a type checker or a coverage tool can be told to look away.
TOOL_SETTINGS = GitIgnoreSpec.from_lines(
    """
    .*ignore .editorconfig .eslintrc* eslint.config.* .prettierrc* prettier.config.* biome.json* .oxlintrc*
    .stylelintrc* .markdownlint* tsconfig*.json .nycrc* .c8rc* .flake8 .pylintrc pylintrc ruff.toml .ruff.toml mypy.ini
    .mypy.ini pyrightconfig.json .isort.cfg .bandit .codespellrc .golangci.* staticcheck.conf clippy.toml
    .clippy.toml rustfmt.toml .rustfmt.toml .yamllint* .shellcheckrc .rubocop* .clang-format .clang-tidy checkstyle*.xml
    """.split()  # noqa: SIM905
)
# A file that a check names is the check's own if its name says so, unless it lies among the source.
CHECK_NAME = re.compile(r"(^|[_.-])(checks?|tests?|verify|asserts?|smoke|expected|golden|answers?)([_.-]|$)")
SOURCE_FOLDER = re.compile(r"(^|/)(src|lib)/")
EXPECTED_OUTPUTS = (".out", ".want", ".expected", ".golden")
# Examples in these are tests through and through, with no source around them.
DOCUMENTS = (".md", ".rst", ".txt")
MOST_SCRIPTS = 50


def is_test_path(request: Request, path: str) -> bool:
    """Whether `tests.paths` covers a path. An untrusted specification can only add to the usual places."""
    tests = request.specification.repository and request.specification.repository.tests
    given = tests.paths if tests else []
    if not (given and request.author == "person") and USUAL_TEST_PATHS.match_file(path.lower()):
        return True
    return bool(given) and globs(given).match_file(path)


def tool_settings(paths: Iterable[str]) -> set[str]:
    return {path for path in paths if TOOL_SETTINGS.match_file(path.lower())}


@dataclass
class Split:
    """A patched tree, with each changed file on the side of the tests or of the source."""

    request: Request
    repo: PatchedRepo
    # Files that are tests wherever they lie: those in which a runner found some, and a check's own scripts.
    known_tests: Collection[str] = ()

    @cached_property
    def edits(self) -> list[Edit]:
        return self.repo.edits(self.repo.base_tree)

    @cached_property
    def before(self) -> dict[str, TreeEntry]:
        """Each changed path, as the base has it."""
        absent = {edit.path: TreeEntry(ABSENT, edit.blob) for edit in self.edits}
        return absent | {edit.old_path: TreeEntry(edit.old_mode, edit.old_blob) for edit in self.edits}

    @cached_property
    def changed_tests(self) -> set[str]:
        declared = self._test_modules()
        return {
            path
            for path in self.before
            if path in self.known_tests or path in declared or is_test_path(self.request, path)
        }

    @cached_property
    def allowed(self) -> set[str]:
        repository = self.request.specification.repository
        return set(repository.allow if repository else ())

    def is_new(self, path: str) -> bool:
        return path in self.before and self.before[path].mode == ABSENT

    @cached_property
    def base_tests(self) -> Overlay:
        """What makes this tree the changed source with the base's tests."""
        overlay = {path: self.before[path] for path in self.changed_tests - self.allowed}
        for edit, old, new in self._edited_sources:
            if edit.path not in self.allowed and (mixed := inline_tests.with_tests_of(edit.path, new, old)) != new:
                overlay |= {edit.path: TreeEntry(edit.mode, "", mixed)} if mixed is not None else {}
        return overlay

    @cached_property
    def base_source(self) -> Overlay:
        """What makes this tree the base's source with the changed tests."""
        overlay = {path: entry for path, entry in self.before.items() if path not in self.changed_tests}
        for edit, old, new in self._edited_sources:
            if (mixed := inline_tests.with_tests_of(edit.old_path, old, new)) not in (None, old):
                overlay[edit.old_path] = TreeEntry(edit.old_mode, "", mixed)
        return overlay

    @cached_property
    def inseparable(self) -> list[str]:
        """The source files whose own tests have changed, and can't be put back."""
        sources = (each for each in self._edited_sources if each[0].path not in self.allowed)
        return [edit.path for edit, old, new in sources if inline_tests.with_tests_of(edit.path, new, old) is None]

    @cached_property
    def _edited_sources(self) -> list[tuple[Edit, bytes, bytes]]:
        return [
            (edit, self.repo.read(edit.old_blob), self.repo.read(edit.blob))
            for edit in self.edits
            if self.changed_tests.isdisjoint(edit.paths)
            and {ABSENT, LINK}.isdisjoint((edit.mode, edit.old_mode))
            and edit.path.endswith((".rs", ".py", *inline_tests.SCRIPTS))
        ]

    def _test_modules(self) -> set[str]:
        """Find the changed Rust files that a module beside or above them declares for tests alone."""
        found: set[str] = set()
        for path in (path for path in self.before if path.endswith(".rs")):
            folder = posixpath.dirname(path.removesuffix("/mod.rs"))
            # The change has a say only about files that it adds.
            tree = self.repo.tree if self.is_new(path) else self.repo.base_tree
            for parent in (f"{folder}.rs", f"{folder}/mod.rs", f"{folder}/lib.rs", f"{folder}/main.rs"):
                source = folder and self.repo.read_file(parent, tree)
                found.update({path}.intersection(inline_tests.test_files_of(parent, source) if source else ()))
        return found


def own_files(repo: PatchedRepo, command: str) -> tuple[set[str], set[str]]:
    """Find the files that are surely a command's own, such as `check.sh`, and those that may be, such as `run.py`.

    It follows the scripts that the command runs, as the base has them.
    """
    paths = repo.paths(repo.base_tree) | repo.paths(repo.tree)
    sure: set[str] = set()
    doubtful: set[str] = set()
    scripts = [command]
    for script in scripts:
        named = command_paths.resolve(command_paths.named_paths(script), f"{command}\n{script}", paths)
        deciding = command_paths.resolve(command_paths.deciding_paths(script), f"{command}\n{script}", paths)
        unread = sorted(deciding - sure - doubtful)
        sure.update(_named_as_checks(deciding))
        # What is only named may be the very thing under test, as `check_digit.py` is in a search of it.
        doubtful.update(deciding, _named_as_checks(named))
        # An input lies beside the output that is expected of it, as `a.ini` does beside `a.out`.
        stems = {posixpath.splitext(path)[0] for path in deciding if path.endswith(EXPECTED_OUTPUTS)}
        doubtful.update(path for path in named if posixpath.splitext(path)[0] in stems)
        shell = (
            path for path in unread if path.endswith((".sh", ".bash", *command_paths.MAKEFILES)) or "." not in path
        )
        for path in shell if len(scripts) < MOST_SCRIPTS else ():
            scripts.append((repo.read_file(path, repo.base_tree) or b"").decode(errors="replace"))
        if command_paths.PACKAGE_SCRIPT.search(script) and len(scripts) < MOST_SCRIPTS:
            for manifest in sorted(command_paths.resolve(["package.json"], command, paths)):
                started = command_paths.package_scripts(script, repo.read_file(manifest, repo.base_tree))
                scripts += [each for each in started if each not in scripts]
    return sure, doubtful - sure


def _named_as_checks(paths: Iterable[str]) -> Iterable[str]:
    return (path for path in paths if CHECK_NAME.search(posixpath.basename(path)) and not SOURCE_FOLDER.search(path))
