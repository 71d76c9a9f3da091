"""The results of one tree's tests over one or more runs, by each test's whole identity."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from workers.coding.runners.suite_run import EVERYTHING, EXPECTED_FAILURE, WHOLE_FILE, Case, SuiteRun

ADDRESS = re.compile(r"\b0x[0-9a-fA-F]{6,}\b|(?<=\w@)[0-9a-f]{6,8}\b")


class TestId(NamedTuple):
    """A test. The loading of a file and the command as a whole can fail too, so each has an id of its own."""

    file: str
    suites: tuple[str, ...] = ()
    name: str = ""
    unit: str = ""
    # Tells apart the tests that share all the rest.
    number: int = 0
    kind: Literal["test", "load", "command"] = "test"

    @property
    def family(self) -> tuple[object, ...]:
        """What it shares with the other rows of a parametrized test."""
        return self.file, self.suites, re.split(r"[\[(]", self.name)[0]

    def __str__(self) -> str:
        if self.kind == "command" or self.file == EVERYTHING:
            return "the suite"
        return "::".join(filter(None, [self.file, *self.suites, self.name])) + f" #{self.number + 1}" * bool(
            self.number
        )


COMMAND = TestId("", kind="command")


@dataclass
class Tally:
    """How often one test had each outcome."""

    case: Case
    passed: int = 0
    failed: int = 0
    retried: int = 0
    # Why it first failed, or else why it was skipped.
    message: str = ""

    @property
    def is_red(self) -> bool:
        return bool(self.failed and not self.passed)

    @property
    def is_expected_failure(self) -> bool:
        """Whether it counts as skipped only because it is marked as known to fail."""
        return not (self.passed or self.failed) and self.message.startswith(EXPECTED_FAILURE)

    @property
    def is_flaky(self) -> bool:
        return bool(self.retried or (self.passed and self.failed))


class Results:
    """The first run says which tests there are. Later runs only add to their tallies, as some ids are random."""

    def __init__(self, run: SuiteRun) -> None:
        self.first, self.runs = run, 0
        self.tallies = {test: Tally(case) for test, case in _identified(run).items()}
        self.add(run)

    def add(self, run: SuiteRun) -> None:
        self.runs += 1
        for test, case in _identified(run).items():
            if tally := self.tallies.get(test):
                tally.message = tally.message if tally.failed else case.message or tally.message
                tally.passed += case.outcome == "passed"
                tally.failed += case.outcome == "failed"
                tally.retried += case.retried

    def __getitem__(self, test: TestId) -> Tally:
        """Return a test's tally, which is empty if the test was not seen."""
        return self.tallies.get(test) or Tally(Case(test.file, test.suites, test.name, "skipped"))

    def __contains__(self, test: TestId) -> bool:
        return test in self.tallies

    @property
    def passing(self) -> list[TestId]:
        """The tests that passed at least once."""
        return [test for test, tally in self.tallies.items() if tally.passed]

    @property
    def failing(self) -> list[TestId]:
        """The tests that failed at least once."""
        return [test for test, tally in self.tallies.items() if tally.failed]

    @property
    def skipped(self) -> list[TestId]:
        return [test for test, tally in self.tallies.items() if not (tally.passed or tally.failed)]

    def hidden_by(self, test: TestId) -> TestId | None:
        """For a test that was not seen, find the failure that kept it from running."""
        if test in self:
            return None
        for unit in self.first.unloaded:
            if unit in (test.file, test.unit, EVERYTHING) or test.file.startswith(f"{unit}/"):
                return TestId(unit, kind="load")
        if self[whole := TestId(test.file, (), WHOLE_FILE, test.unit)].failed:
            return whole
        return COMMAND if self.first.cut_short or (self[COMMAND].failed and not self.first.cases) else None

    def outcome(self, test: TestId) -> str:
        """Say what became of a test that did not simply pass."""
        tally = self[test]
        if tally.is_flaky:
            return f"is flaky: it failed in {tally.failed + tally.retried} of {self.runs} runs"
        if tally.failed:
            verb = {"test": "failed: ", "load": "could not be loaded: ", "command": ""}[test.kind]
            return f"{verb}{tally.message}".removesuffix(": ")
        if cause := self.hidden_by(test):
            return f"was not run, as {cause} {self.outcome(cause)}"
        return f"was skipped: {tally.message}".removesuffix(": ") if test in self else "was not run"


def _identified(run: SuiteRun) -> dict[TestId, Case]:
    found: dict[TestId, Case] = {}
    seen: Counter[TestId] = Counter()
    for case in run.cases:
        *suites, name = (ADDRESS.sub("0x", part) for part in (*case.suites, case.name))
        test = TestId(case.file or case.prefix or case.unit, tuple(suites), name, case.unit)
        found[test._replace(number=seen[test])] = case
        seen[test] += 1
    for unit, error in run.unloaded.items():
        found[TestId(unit, kind="load")] = Case(unit, (), "", "failed", ADDRESS.sub("0x", error))
    fault = run.cut_short or (f"exited with code {run.exit_code}" if run.exit_code else "")
    return found | {COMMAND: Case("", (), "", "failed" if fault else "passed", fault)}
