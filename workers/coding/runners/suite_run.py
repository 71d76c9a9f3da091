"""What one run of a test suite showed, in the same form for every runner."""

from dataclasses import dataclass, field
from typing import Literal

Outcome = Literal["passed", "failed", "skipped"]
# The unit of a build that all the tests stand on.
EVERYTHING = "*"
# The name of the one case of a file that was skipped as a whole, or that is a script and declares no test.
WHOLE_FILE = "(whole file)"
# How the message starts of a test that is marked as known to fail, and does.
EXPECTED_FAILURE = "expected to fail"
PYTEST_FOUND_NO_TESTS = 5


@dataclass(frozen=True, slots=True)
class Case:
    """One test's result. A test that began and never ended, as it hung or its process died, has failed."""

    # From the repository's top. Empty if the runner doesn't tell.
    file: str
    # The classes, `describe` blocks, modules or parent tests around it, outermost first.
    suites: tuple[str, ...]
    # With its parameters, and without a duration or a line number.
    name: str
    outcome: Outcome
    # Why it failed or was skipped.
    message: str = ""
    # What is loaded or compiled as one, where that isn't its file: a Go package, a Cargo target, a Maven module.
    unit: str = ""
    # What the runner writes before the suites in place of the file, such as an import path or JUnit's `classname`.
    prefix: str = ""
    # Whether it failed first, and passed when the runner itself tried it again.
    retried: bool = False
    # Whether it lives in a source file, as a doctest does.
    inline: bool = False
    # Its `classname.name` in a JUnit report, if it was in one.
    junit_id: str = ""
    # Whether only its `classname` led to the file. Some reports name the module under test there.
    file_is_guessed: bool = False


@dataclass
class SuiteRun:
    """One run. Two cases with the same file, unit, suites and name are two tests, told apart by their order."""

    # The runners whose results it holds. With none, the exit code is all that is known.
    runners: list[str] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    # Each file, folder or unit that could not be loaded or compiled, with the error itself and no traceback.
    unloaded: dict[str, str] = field(default_factory=dict)
    # Why there may be tests that it never reached, such as "timed out after 1h". It follows the words "the suite".
    cut_short: str | None = None
    # The command's exit code, or 0 if the failures above explain it.
    exit_code: int = 0
    # The end of what it printed.
    printed: str = ""

    @property
    def has_failures(self) -> bool:
        return bool(self.unloaded) or any(case.outcome == "failed" for case in self.cases)

    @property
    def found_no_tests(self) -> bool:
        """Whether it failed only because there is no test to run, for which pytest has an exit code of its own."""
        is_empty = not (self.cases or self.unloaded or self.cut_short)
        return is_empty and self.runners == ["pytest"] and self.exit_code == PYTEST_FOUND_NO_TESTS
