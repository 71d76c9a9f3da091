"""Describes what a change did to the tests, as a reviewer would."""

from collections.abc import Callable, Collection, Iterator

from mission.domain.suite_report import Counts, Finding, Names, SuiteReport
from workers.coding.comparison import Comparison
from workers.coding.results import COMMAND, Results, TestId
from workers.coding.split import Split


def describe(comparison: Comparison, split: Split, untested: list[str], clean: Callable[[str], str]) -> SuiteReport:
    base, before, change = comparison.base, comparison.base_tests, comparison.change
    renamed = comparison.differences.renamed
    known = {*base.tallies, *before.tallies, *renamed.values()}
    tests = [test for test in change.tallies if test.kind == "test"]
    gone = (test for test in {**base.tallies, **before.tallies} if test.kind == "test" and test not in change)
    sections: dict[Finding, Collection[object]] = {
        "mended": [test for test in tests if before[test].passed and not before[test].failed and was_red(test, base)],
        "added": [test for test in tests if test not in known],
        "unskipped": [test for test in base.skipped if change[test].passed],
        "renamed": [f"{old} -> {new}" for old, new in renamed.items()],
        "renamed_by_source": [f"{old} -> {new}" for old, new in comparison.renamed_by_source.items()],
        "removed": [test for test in gone if test not in renamed and (test in before or not base[test].passed)],
        "changed_files": sorted(path for path in split.changed_tests if not split.is_new(path)),
        "changed_inside": sorted(split.base_tests.keys() - split.changed_tests),
        "flaky": [test for test in change.tallies if any(side[test].is_flaky for side in (base, before, change))],
        "failing": [test for test in tests if change[test].is_red],
        "skipped": [_with_reason(test, change) for test in change.skipped],
        "untested": [*_untested(change), *untested],
    }
    return SuiteReport(
        runners=list(change.first.runners),
        base=_counts(base, clean),
        change=_counts(change, clean),
        findings={finding: Names.of(items, clean) for finding, items in sections.items() if items},
    )


def was_red(test: TestId, results: Results) -> bool:
    """Whether a test always failed, or lies in a file that failed as a whole."""
    cause = results.hidden_by(test)
    return results[test].is_red or cause not in (None, COMMAND)


def _counts(results: Results, clean: Callable[[str], str]) -> Counts:
    if not results.first.cases:
        ending = results.outcome(COMMAND) if results[COMMAND].failed else "exited with code 0"
        return Counts(by_test=False, ending=clean(ending))
    tallies = [tally for test, tally in results.tallies.items() if test.kind == "test"]
    return Counts(
        passed=sum(bool(tally.passed) for tally in tallies),
        failed=sum(tally.is_red for tally in tallies),
        skipped=len(results.skipped),
        ending=clean(results.first.cut_short) if results.first.cut_short else None,
    )


def _with_reason(test: TestId, results: Results) -> str:
    return f"{test}: {results[test].message}".removesuffix(": ")


def _untested(change: Results) -> Iterator[str]:
    for test in (test for test in change.failing if test.kind != "test" and change[test].is_red):
        yield f"{test} {change.outcome(test)}, as at the base"
