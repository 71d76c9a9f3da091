"""Runs the repository's tests on the base, the change and the two mixtures, and remembers every run of a tree."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path

from pydantic import TypeAdapter

from mission.domain import change
from mission.domain.jobs import Patches
from mission.domain.values import digest
from mission.system.git import ABSENT
from workers.coding import kept_base, split, worktree
from workers.coding.comparison import Comparison
from workers.coding.results import Results
from workers.coding.runners.running import run_suite
from workers.coding.runners.suite_run import Case, SuiteRun
from workers.coding.setup import cached_setup
from workers.context import BaseJobContext
from workers.patched_repo import Overlay

MOST_RUNS_KEPT = 256
# Once a test is seen to waver on one side, the other gets this many times `reruns` to show the same.
PATIENCE = 4


class TreeResults(Results):
    """The results of one tree. Earlier runs count too, so a later attempt can't get lucky with the same tree."""

    def __init__(self, context: BaseJobContext, key: str, is_base: bool) -> None:
        self._context, self._key, self._is_base = context, key, is_base
        super().__init__(self._run(0))
        while context.worker.scratch.is_cached("suites", f"{key}-{self.runs}"):
            self.run_again()

    def run_again(self) -> None:
        self.add(self._run(self.runs))

    def _run(self, number: int) -> SuiteRun:
        # Only the base's first run outlives the mission, so that a test's tally is not of other missions' runs.
        store = _take_or_run if self._is_base and number == 0 and kept_base.host_key(self._context) else _run_and_store
        scratch, build = self._context.worker.scratch, partial(store, self._context)
        with scratch.cached("suites", f"{self._key}-{number}", build, self._context.stop, MOST_RUNS_KEPT) as cached:
            return TypeAdapter(SuiteRun).validate_json((cached / "results").read_bytes())


def _run_and_store(context: BaseJobContext, cached: Path) -> None:
    repository = context.mission.request.specification.repository
    assert repository and repository.tests
    tests = repository.tests
    context = context.with_tree(context.files, context.patches, context.overlay)
    with worktree.checked_out(context, cleared=[tests.junit] if tests.junit else []) as (folder, tree):
        assert tree
        run = run_suite(context, tests, folder, frozenset({*tree.repo.paths(tree.repo.tree), *context.files}))
    (cached / "results").write_bytes(TypeAdapter(SuiteRun).dump_json(run))


class _NotToKeep(Exception):
    """The run may have ended as it did for a passing reason, such as the load on its host."""


def _take_or_run(context: BaseJobContext, cached: Path) -> None:
    """Take the base's results from an earlier mission of the same day, as a test may depend on the date."""
    repository = context.mission.request.specification.repository
    assert repository

    def build(kept: Path) -> None:
        _run_and_store(context, cached)
        run = TypeAdapter(SuiteRun).validate_json((cached / "results").read_bytes())
        if run.cut_short or (run.exit_code and not run.cases):
            raise _NotToKeep
        shutil.copy(cached / "results", kept)

    with cached_setup(context) as setup:
        # A `setup` that has run again may have installed other versions.
        made = setup and [setup.parent.name, (setup / "products").stat().st_mtime_ns]
        key = digest([repository.tests, made, context.mission.created_at.date().isoformat(), version("mission")])
        with suppress(_NotToKeep), kept_base.cached(context, "suites", key, build, MOST_RUNS_KEPT) as kept:
            shutil.copy(kept / "results", cached)


def _is_in_a_test_file(case: Case, read: Callable[[str], bytes | None]) -> bool:
    if case.file_is_guessed:
        name = case.name.partition("[")[0]
        return "test" in name.lower() and name.encode() in (read(case.file) or b"")
    return case.file.endswith(split.DOCUMENTS) or not case.inline


class Suite:
    """Each tree runs when its results are first asked for. Two that turn out to be the same share their runs."""

    def __init__(self, context: BaseJobContext) -> None:
        repository = context.mission.request.specification.repository
        assert repository and repository.tests
        self.context, self.tests = context, repository.tests
        self._repo = context.cleanup.enter_context(context.repo(context.patches))
        self._results: dict[str, TreeResults] = {}

    def _on(self, patches: Patches, overlay: Overlay) -> TreeResults:
        files = {path: blob for path, blob in self.context.files.items() if path != self.tests.junit}
        context, mission = self.context.with_tree(files, patches, overlay), self.context.mission
        with context.repo() as repo:
            # The revision is in the key, so that `mission retry` starts afresh.
            seen = [repo.tree, given := change.without_patches(files), list(context.setup_patches.values())]
            key = digest([mission.id, mission.revision, *seen])
            is_base = repo.tree == repo.base_tree and not (context.setup_patches or given)
        if key not in self._results:
            self._results[key] = TreeResults(context, key, is_base)
        return self._results[key]

    @cached_property
    def base(self) -> TreeResults:
        return self._on({}, {})

    @cached_property
    def change(self) -> TreeResults:
        return self._on(self.context.patches, {})

    @cached_property
    def base_tests(self) -> TreeResults:
        """The base's tests on the changed source."""
        return self._on(self.context.patches, self.split.base_tests)

    @cached_property
    def base_source(self) -> TreeResults:
        """The change's tests on the base's source."""
        return self._on(self.context.patches, self.split.base_source)

    @cached_property
    def split(self) -> split.Split:
        edits = self._repo.edits(self._repo.base_tree)
        added = {edit.path for edit in edits if edit.old_mode == ABSENT}
        # The change has a say only about files that it adds, or it could pass off its source as a test.
        cases = [*self.base.first.cases, *(case for case in self.change.first.cases if case.file in added)]
        read = cache(
            lambda path: self._repo.read_file(path, self._repo.tree if path in added else self._repo.base_tree)
        )
        changed = {path for edit in edits for path in edit.paths}
        found = {case.file for case in cases if case.file in changed and _is_in_a_test_file(case, read)}
        scripts, _ = split.own_files(self._repo, self.tests.run)
        known = {path for path in found if not path.endswith(".rs")} | scripts | split.tool_settings(changed)
        return split.Split(self.context.mission.request, self._repo, known)

    def compare(self, complete: bool) -> Comparison:
        """Compare the runs, after running again wherever a test may be flaky."""
        moved = {edit.old_path: edit.path for edit in self.split.edits if edit.old_path != edit.path}
        make = partial(Comparison, self.base, self.base_tests, self.change, complete, self.split.allowed, moved)
        for side in dict.fromkeys([self.base_tests, self.change]):
            self._rerun(make(), side)
        # A flaky test may have failed twice by chance.
        while any(self.change[test].passed for test in make().silenced()) and self.base_tests.runs <= self.tests.reruns:
            self.base_tests.run_again()
        return make()

    def _rerun(self, comparison: Comparison, side: TreeResults) -> None:
        base, reruns = self.base, self.tests.reruns
        # A failure that would end the attempt gets fresh runs each time. One for the operator needs them only once.
        done = 0 if comparison.suspects(self.change) else side.runs - 1
        for count in range(done, 0 if side.first.cut_short else PATIENCE * reruns):
            suspects = comparison.suspects(side)
            if not suspects or (count >= reruns and not any(base[t].is_flaky or side[t].is_flaky for t in suspects)):
                return
            if not all(base[test].failed for test in suspects):
                base.run_again()
            if side is not base and not all(side[test].passed for test in suspects):
                side.run_again()
