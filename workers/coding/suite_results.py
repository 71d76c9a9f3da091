"""What a test suite reported, and how two such reports compare."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from junitparser import Skipped, TestCase

from mission.domain.text import suggestion
from mission.domain.values import Frozen

MOST_MESSAGE_CHARACTERS = 600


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

    def had_failing(self, test: str) -> bool:
        """Whether a test failed, by itself or as part of a module that could not be loaded."""
        return test in self.failed or any(test[: dot.start()] in self.failed for dot in re.finditer(r"\.", test))


def parse(reports: Iterable[Path], exit_code: int) -> SuiteResults:
    results = SuiteResults(exit_code=exit_code)
    for report in reports:
        # Not by suite, as Node's reporter puts cases outside any.
        for element in ElementTree.parse(report).iter("testcase"):
            case = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
            test = ".".join(filter(None, [case.classname, case.name]))
            if faults := [each for each in case.result if not isinstance(each, Skipped)]:
                results.failed[test] += 1
                results.messages[test] = (faults[0].message or faults[0].text or "").strip()[:MOST_MESSAGE_CHARACTERS]
            elif case.result or element.get("status") in ("notrun", "disabled", "skipped"):
                results.skipped[test] += 1
            else:
                results.passed[test] += 1
    return results


def named(wanted: str, tests: Iterable[str]) -> list[str]:
    """List the tests that an entry of `must_pass` means: one, or each of a file, a class or a set of parameters."""
    head, bracket, parameters = wanted.partition("[")
    file, *inside = head.removeprefix("./").rstrip("/").split("::")
    dotted = ".".join([file.removesuffix(".py").replace("/", "."), *inside]) + bracket + parameters
    return sorted(
        test
        for test in tests
        if test in (wanted, dotted) or test.startswith((f"{dotted}.", f"{dotted}[")) or test.endswith(f".{wanted}")
    )


def regressions(base: SuiteResults, patched: SuiteResults) -> Iterator[str]:
    for test in sorted(base.passed - patched.passed):
        yield f"{test} passed at the base, and now {patched.outcome_of(test)}"


def unmet_requirements(base: SuiteResults, patched: SuiteResults, must_pass: list[str]) -> Iterator[str]:
    """Yield the tests of `must_pass` that don't, and the new tests that fail."""
    required: set[str] = set()
    for wanted in must_pass:
        now = named(wanted, patched.tests)
        # A module that could not be loaded at the base is reported there as if it were a test.
        earlier = [test for test in named(wanted, base.tests) if not any(each.startswith(f"{test}.") for each in now)]
        if not now and not earlier:
            names = {test.rpartition(".")[2] for test in patched.tests}
            hint = suggestion(wanted.rpartition("::")[2], names, "see `must_pass`")
            yield f"{wanted} has to pass, and no test of that name was run; {hint}"
        required.update(now, earlier)
    for test in sorted(required):
        if patched.passed[test] < max(base.failed[test], 1) or test in patched.failed or test in patched.skipped:
            yield f"{test} has to pass, and {patched.outcome_of(test)}"
    for test in sorted(patched.failed.keys() - required - base.passed.keys()):
        if not base.had_failing(test):
            yield f"{test} did not fail at the base, and now {patched.outcome_of(test)}"


def mended(base: SuiteResults, patched: SuiteResults, must_pass: list[str]) -> list[str]:
    return [test for wanted in must_pass for test in named(wanted, patched.passed) if base.had_failing(test)]
