"""The tester: runs the repository's own suite at the base and on the patched tree, and compares the two reports."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Skipped, TestCase

from mission.domain import change
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import Patches
from mission.domain.mission_file import Tests
from mission.domain.records import Evidence
from mission.domain.text import suggestion
from mission.domain.values import Frozen, digest, format_duration
from workers import outputs
from workers.coding import worktree
from workers.context import BaseJobContext
from workers.interrupt import TimedOut
from workers.output_log import readable
from workers.sandbox.host_view import mount_hint

MOST_MESSAGE_CHARACTERS = 600
MOST_RUNS_KEPT = 64
MOST_NAMED = 20
LARGEST_REPORT_BYTES = 128 * 2**20
# Or one module that can't be imported at the base would hide every test that passes there.
ENVIRONMENT = {"PYTEST_ADDOPTS": "--continue-on-collection-errors"}


class SuiteResults(Frozen):
    """One run of a suite. Tests go by JUnit's `classname.name`. Two may share that, so they are counted."""

    exit_code: int
    passed: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    skipped: Counter[str] = Counter()
    messages: dict[str, str] = {}
    # The end of what the suite printed, and why it has no report if it has none.
    printed: str = ""
    fault: str | None = None

    @property
    def tests(self) -> set[str]:
        return {*self.passed, *self.failed, *self.skipped}

    def outcome_of(self, test: str) -> str:
        if test in self.failed:
            return f"failed: {self.messages[test]}".removesuffix(": ")
        return "was skipped" if test in self.skipped else "was not run"

    def has_failed(self, test: str) -> bool:
        """Whether a test failed, by itself or as part of a module that could not be loaded."""
        return test in self.failed or any(test[: dot.start()] in self.failed for dot in re.finditer(r"\.", test))


def _parse_junit(reports: Iterable[Path], exit_code: int) -> SuiteResults:
    results = SuiteResults(exit_code=exit_code)
    for report in reports:
        # Not by suite, as Node's reporter puts cases outside any.
        for element in ElementTree.parse(report).iter("testcase"):
            case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
            test = ".".join(filter(None, [case.classname, case.name]))
            if failures := [each for each in case.result if not isinstance(each, Skipped)]:
                results.failed[test] += 1
                message = failures[0].message or failures[0].text or ""
                results.messages[test] = message.strip()[:MOST_MESSAGE_CHARACTERS]
            elif case.result or element.get("status") in ("notrun", "disabled", "skipped"):
                results.skipped[test] += 1
            else:
                results.passed[test] += 1
    return results


def _matching(wanted: str, tests: Iterable[str]) -> list[str]:
    """List the tests that an entry of `must_pass` means: one, or each of a file, a class or a set of parameters."""
    head, bracket, parameters = wanted.partition("[")
    file, *inside = head.removeprefix("./").rstrip("/").split("::")
    dotted = ".".join([file.removesuffix(".py").replace("/", "."), *inside]) + bracket + parameters
    return sorted(
        test
        for test in tests
        if test in (wanted, dotted) or test.startswith((f"{dotted}.", f"{dotted}[")) or test.endswith(f".{wanted}")
    )


def _regressions(base: SuiteResults, patched: SuiteResults) -> Iterator[str]:
    for test in sorted(base.passed - patched.passed):
        yield f"{test} passed at the base, and now {patched.outcome_of(test)}"


def _unmet_requirements(base: SuiteResults, patched: SuiteResults, must_pass: list[str]) -> Iterator[str]:
    """Yield the tests of `must_pass` that don't, and the new tests that fail."""
    required: set[str] = set()
    for wanted in must_pass:
        now = _matching(wanted, patched.tests)
        # A module that could not be loaded at the base is reported there as if it were a test.
        earlier = [
            test for test in _matching(wanted, base.tests) if not any(each.startswith(f"{test}.") for each in now)
        ]
        if not now and not earlier:
            names = {test.rpartition(".")[2] for test in patched.tests}
            hint = suggestion(wanted.rpartition("::")[2], names, "see `must_pass`")
            yield f"{wanted} has to pass, and no test of that name was run; {hint}"
        required.update(now, earlier)
    for test in sorted(required):
        if patched.passed[test] < max(base.failed[test], 1) or test in patched.failed or test in patched.skipped:
            yield f"{test} has to pass, and {patched.outcome_of(test)}"
    for test in sorted(patched.failed.keys() - required - base.passed.keys()):
        if not base.has_failed(test):
            yield f"{test} did not fail at the base, and now {patched.outcome_of(test)}"


def fixed_tests(context: BaseJobContext, must_pass: list[str]) -> list[str]:
    """List the tests of `must_pass` that failed at the base and pass now."""
    base, patched = _run_suite_once(context, {}), _run_suite_once(context, context.patches)
    return [test for wanted in must_pass for test in _matching(wanted, patched.passed) if base.has_failed(test)]


def check_tests(context: BaseJobContext) -> Evidence:
    step, repository = context.step, context.mission.request.specification.repository
    assert repository and step
    base, patched = _run_suite_once(context, {}), _run_suite_once(context, context.patches)
    if patched.fault:
        also = " It does that at the base too; mend `tests`." if base.fault == patched.fault else ""
        return evidence("error" if also else "failed", f"{patched.printed}\nThe suite {patched.fault}.{also}")
    faults = list(_regressions(base, patched))
    if step.complete:
        faults += _unmet_requirements(base, patched, repository.must_pass)
    if patched.exit_code and not patched.failed and patched.exit_code != (0 if base.failed else base.exit_code):
        faults.append(f"the suite exited with code {patched.exit_code}, though its report has no failure")
    if faults:
        more = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
        return evidence("failed", "\n".join([patched.printed, "", *faults[:MOST_NAMED], *more]))
    then = f"the suite {base.fault}" if base.fault else f"{base.passed.total()} passed and {base.failed.total()} failed"
    return evidence("passed", f"{patched.passed.total()} pass and {patched.failed.total()} fail; at the base {then}")


def _run_suite_once(context: BaseJobContext, patches: Patches) -> SuiteResults:
    """Run the suite with these patches, unless this verifier has the results for the same tree and files."""
    mission, repository = context.mission, context.mission.request.specification.repository
    assert repository and repository.tests
    files = {path: blob for path, blob in context.files.items() if path != repository.tests.junit}
    with context.repo(patches) as repo:
        # The revision is in the key, so that `mission retry` gives a flaky suite another run.
        key = digest([mission.id, mission.revision, repo.tree, change.without_patches(files)])
    build = partial(_run_suite, context.with_files(files, patches), repository.tests)
    with context.worker.scratch.cached("suites", key, build, context.stop, MOST_RUNS_KEPT) as cached:
        return SuiteResults.model_validate_json((cached / "results").read_bytes())


def _run_suite(context: BaseJobContext, tests: Tests, cached: Path) -> None:
    log, code = context.output, 0
    assert tests.junit
    with worktree.checked_out(context, cleared=[tests.junit]) as (folder, _):
        (folder.work / tests.junit).parent.mkdir(parents=True, exist_ok=True)
        try:
            code = context.run_sandboxed(tests.run, folder, seconds=tests.timeout, environment=ENVIRONMENT)
            found = _read_reports(folder.work, tests.junit, code)
        except TimedOut:
            found = SuiteResults(exit_code=code, fault=f"timed out after {format_duration(tests.timeout)}")
        except (outputs.BadOutput, ElementTree.ParseError) as error:
            found = SuiteResults(exit_code=code, fault=f"left a report that can't be read: {error}")
    printed = readable(log.finish(), most=2000) + mount_hint(log.finish())
    (cached / "results").write_text(found.model_copy(update={"printed": printed}).model_dump_json(), encoding="utf-8")


def _read_reports(work: Path, junit: str, code: int) -> SuiteResults:
    written = outputs.collect(work, [junit])
    reports = {path: blob for path, blob in written.items() if path == junit or path.endswith(".xml")}
    if not reports:
        return SuiteResults(exit_code=code, fault=f"exited with code {code} and wrote no `{junit}`")
    if sum(blob.size for blob in reports.values()) > LARGEST_REPORT_BYTES:
        raise outputs.BadOutput(f"it is over {LARGEST_REPORT_BYTES // 2**20} MB")
    found = _parse_junit((work / path for path in reports), code)
    return found if found.tests else SuiteResults(exit_code=code, fault="ran no test")
