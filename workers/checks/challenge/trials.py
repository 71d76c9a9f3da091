"""Runs one check, or the repository's tests, on one copy of a deliverable."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from mission.domain.check_kinds.check_kind import COULD_NOT_START, evidence
from mission.domain.jobs import VerificationJob
from mission.domain.outages import StoreFault
from mission.domain.records import Blob, Evidence
from mission.domain.text import one_line
from workers.checks.verification import VerifierContext, run_check
from workers.coding import worktree
from workers.coding.results import COMMAND, Results, TestId
from workers.coding.runners.running import KILLED_CODE, run_suite
from workers.context import WorkerContext
from workers.damage.files import Damage
from workers.interrupt import StopSignal
from workers.patched_repo import Overlay
from workers.scratch import Scratch

# A damaged copy gets this many times as long as the undamaged one took, and this much more.
PATIENCE = 5
SPARE_SECONDS = 10
CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Copy:
    """How a copy differs from the verified deliverable. With nothing given, it doesn't."""

    damage: Damage | None = None
    overlay: Overlay = field(default_factory=dict)


@dataclass(frozen=True)
class TrialResult:
    """What one check made of one copy. With nothing given, it passed."""

    failed: bool = False
    # Why it gave no answer.
    error: str | None = None
    # The time limit that it ran into, if any.
    timed_out_after: float = 0
    # For the tests: their results, which mean something only beside those of the undamaged copy.
    results: Results | None = None


class TrialContext(VerifierContext):
    def command_failed(self, exit_code: int) -> Evidence:
        """A check that was killed, as when its host ran out of memory, has not noticed anything."""
        return evidence("error", "it was killed") if exit_code == KILLED_CODE else super().command_failed(exit_code)


@dataclass
class Trial:
    """One check, with what is known of it from the undamaged copy."""

    job: VerificationJob
    worker: WorkerContext
    stop: StopSignal

    def __post_init__(self) -> None:
        self.required = self.job.check_jobs[0].required
        self.seconds: float = self.required.check.seconds
        self.took = 0.0
        # The tests that have passed on the undamaged copy every time.
        self.steady: set[TestId] | None = None
        self.test_files: Collection[str] = ()

    @property
    def is_suite(self) -> bool:
        return self.required.built_in == "tests"

    @property
    def is_sandboxed(self) -> bool:
        """Whether it only waits for commands, and so may run in any thread. Other checks need the main one's timer."""
        return self.is_suite or self.required.check.kind.runs_code

    @property
    def label(self) -> str:
        return "the suite" if self.is_suite else self.required.public_label

    def run_undamaged(self, most_seconds: float) -> str | None:
        """Run it on the verified bytes, and say what is wrong unless it passes. This sets its time for the copies."""
        began = time.monotonic()
        found = self.run(Copy(), min(self.required.check.seconds, most_seconds))
        self.took = time.monotonic() - began
        self.seconds = min(self.required.check.seconds, round(PATIENCE * self.took + SPARE_SECONDS))
        if found.error or found.failed:
            return f"{self.label} did not pass on the undamaged copy" + (f": {found.error}" if found.error else "")
        if (results := found.results) is None:
            return None
        passing = {test for test in results.passing if not results[test].is_flaky}
        self.steady = passing if self.steady is None else passing & self.steady
        self.test_files = [case.file for case in results.first.cases if not case.inline]
        if results.first.cut_short:
            return f"the suite {results.first.cut_short} on the undamaged copy"
        counted = self.steady - {COMMAND} if results.first.runners else self.steady
        return None if counted else "no test passed on the undamaged copy"

    def context(self, changes: Mapping[str, Blob | None], overlay: Overlay, seconds: float) -> VerifierContext:
        check_job = self.job.check_jobs[0]
        files = {path: blob for path, blob in {**check_job.files, **changes}.items() if blob}
        context = TrialContext(self.job, replace(check_job, files=files), self.worker, self.stop)
        context.overlay, context.seconds = overlay, seconds
        return context

    def run(self, copy: Copy, seconds: float | None = None) -> TrialResult:
        seconds = self.seconds if seconds is None else seconds
        try:
            with _changed_files(self.worker.scratch, copy.damage) as changes:
                context = self.context(changes, copy.overlay, seconds)
                return _run_tests(context) if self.is_suite else self._run_check(context)
        except StoreFault:
            raise
        except Exception as error:
            return TrialResult(error=f"it could not be run: {error or type(error).__name__}")

    def _run_check(self, context: VerifierContext) -> TrialResult:
        began = time.monotonic()
        found = run_check(context, self.required.check.kind.run)
        if found.result in ("passed", "failed"):
            return TrialResult(failed=found.result == "failed")
        why = "it could not be run" if self.required.check.hidden else one_line(found.output.rpartition("\n")[2], 200)
        return TrialResult(error=why, timed_out_after=context.seconds * (time.monotonic() - began >= context.seconds))

    def judged(self, found: TrialResult) -> TrialResult:
        """Turn the tests' results into a failure, a pass or an error, by the tests that are known to pass."""
        if (results := found.results) is None:
            return found
        if (code := results.first.exit_code) in (*COULD_NOT_START, KILLED_CODE):
            return TrialResult(error=f"it could not start or was killed (exit code {code})")
        run, lost = results.first, [test for test in self.steady or () if not results[test].passed]
        seen = [test for test in lost if test != COMMAND and (results[test].failed or not run.cut_short)]
        if seen or (lost and (run.unloaded or not run.cut_short)):
            return replace(found, failed=True)
        return TrialResult(error=run.cut_short) if run.cut_short else TrialResult()

    def does_not_build(self, found: TrialResult) -> bool:
        """Whether a copy only kept the tests from loading, which says nothing of what they assert."""
        if not (results := found.results):
            return False
        lost = [test for test in self.steady or () if test != COMMAND and not results[test].passed]
        return bool(results.first.unloaded and lost) and not any(results[test].failed for test in lost)


def _run_tests(context: VerifierContext) -> TrialResult:
    repository = context.mission.request.specification.repository
    assert repository and repository.tests
    tests = repository.tests.model_copy(update={"timeout": context.seconds})
    context.files = {path: blob for path, blob in context.files.items() if path != tests.junit}
    with worktree.checked_out(context, cleared=[tests.junit] if tests.junit else []) as (folder, tree):
        assert tree
        paths, began = frozenset({*tree.repo.paths(tree.repo.tree), *context.files}), time.monotonic()
        run = run_suite(context, tests, folder, paths)
        if run.cut_short and time.monotonic() - began >= context.seconds:
            return TrialResult(error=run.cut_short, timed_out_after=context.seconds)
    return TrialResult(results=Results(run))


@contextmanager
def _changed_files(scratch: Scratch, damage: Damage | None) -> Iterator[dict[str, Blob | None]]:
    with ExitStack() as stack:
        if damage is None or damage.source is None:
            yield {damage.path: None} if damage else {}
            return
        source = stack.enter_context(scratch.fetch(damage.source).open("rb"))

        def pieces() -> Iterator[bytes]:
            for offset in range(0, damage.start, CHUNK_BYTES):
                yield source.read(min(CHUNK_BYTES, damage.start - offset))
            yield damage.new
            source.seek(damage.end)
            yield from iter(partial(source.read, CHUNK_BYTES), b"")

        yield {damage.path: stack.enter_context(scratch.temporary(pieces(), damage.source.executable))}
