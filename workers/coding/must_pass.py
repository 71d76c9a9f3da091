"""Finds the tests that an entry of `must_pass` means, in any runner's way of naming them, and judges them."""

import posixpath
import re
from collections.abc import Iterator

from mission.domain.text import suggestion
from workers.coding.comparison import VANISHED, Comparison
from workers.coding.results import ADDRESS, COMMAND, Results, TestId
from workers.coding.runners.suite_run import Case

SEPARATORS = re.compile(r"(?:::|[\s./>›#$])+")  # noqa: RUF001


def _words(name: str) -> str:
    return SEPARATORS.sub(" ", ADDRESS.sub("0x", name)).strip()


def _spellings(case: Case) -> Iterator[tuple[list[str], list[str]]]:
    """Yield each way to write where a test is, with the names inside that."""
    for name in {case.name, re.sub(r"[\[(].*", "", case.name)}:
        for place in {case.file, posixpath.splitext(case.file)[0], case.unit}:
            yield place.split("/"), [*case.suites, name]
        yield re.split(r"[./]", case.prefix), [*case.suites, name]
        yield re.split(r"[./]", case.prefix), [name]


def _closeness(wanted: str, case: Case) -> int:
    """Rate how fully some words name a test: 3 from its file's top, 2 down to its own name, 1 in part, or 0."""
    best = 3 if wanted == _words(case.junit_id) else 0
    for place, inside in _spellings(case):
        parts = [words for part in (*place, *inside) if (words := _words(part))]
        for start in range(len(parts)) if wanted in " ".join(parts) else ():
            for end in (end for end in range(start + 1, len(parts) + 1) if " ".join(parts[start:end]) == wanted):
                best = max(best, 3 if start == 0 and any(place) else 2 if end == len(parts) else 1)
    return best


def matching(entry: str, results: Results) -> list[TestId]:
    """List the tests that an entry means: one, or each of a folder, a file, a suite or a set of parameters."""
    if not (wanted := _words(entry)):
        return []
    rated = {test: _closeness(wanted, tally.case) for test, tally in results.tallies.items() if test != COMMAND}
    best = max(rated.values(), default=0)
    return [test for test, closeness in rated.items() if closeness == best > 0]


def judge(entry: str, comparison: Comparison) -> tuple[list[str], list[str]]:
    """Return the faults for one entry, and what is left to the operator: tests that were never seen to pass."""
    base, before, change = comparison.base, comparison.base_tests, comparison.change
    old, new = matching(entry, before), matching(entry, change)
    at_base = [test for test in matching(entry, base) if test.kind == "test" and test.file not in comparison.allowed]
    if not (old or new or at_base):
        return [f"{entry} has to pass, and {_why_absent(entry, change)}"], []
    # An id that the base has and its own tests now lack may only have shifted, which leaves as many.
    required = list(dict.fromkeys([*old, *(at_base if len(old) < len(at_base) else ())]))
    as_given = "" if before is change else " as the base has it"
    faults = {t: f"{t} has to pass{as_given}, and {before.outcome(t)}" for t in _unmet(required, before, base)}
    gone = (test for test in required if before[test].passed and test not in change)
    for test in [*_unmet(new, change, base), *gone]:
        if not (new and test in comparison.differences.renamed):
            fate = change.outcome(test) if test in change or change.hidden_by(test) else "the change removes it"
            faults.setdefault(test, f"{test} has to pass, and {fate}")
    unseen = (test for test in required if not before[test].passed and test not in base and test not in faults)
    asked = [f"{test} is under `must_pass`, and {before.outcome(test)}" for test in unseen]
    return list(faults.values()), asked + [f"{test} {VANISHED}" for test in comparison.vanished() if test in at_base]


def _unmet(tests: list[TestId], side: Results, base: Results) -> Iterator[TestId]:
    """Yield those that don't pass. Among others that do, one may be skipped if it did not run at the base either."""
    some_pass = any(side[test].passed for test in tests)
    for test in tests:
        may_skip = some_pass and test in side and not (base[test].passed or base[test].failed)
        if side[test].failed or not (side[test].passed or may_skip):
            yield test


def _why_absent(entry: str, results: Results) -> str:
    if not results.first.runners:
        return "the command's results are known only by its exit code; give `tests` a `junit`, or use a `run` check"
    if cause := results.hidden_by(TestId(entry.partition("::")[0], name=entry)):
        return f"was not run, as {cause} {results.outcome(cause)}"
    names = {test.name for test in results.tallies}
    return f"no test of that name was run; {suggestion(entry.rpartition('::')[2], names, 'see `must_pass`')}"
