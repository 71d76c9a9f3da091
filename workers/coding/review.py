"""Describes what a change did to the tests, as a reviewer would."""

from collections.abc import Collection, Iterator

from mission.domain.text import first_few, one_line
from workers.coding.comparison import Comparison
from workers.coding.results import COMMAND, Results, TestId
from workers.coding.split import Split

MOST_NAMED = 10


def describe(comparison: Comparison, split: Split, untested: list[str]) -> str:
    base, before, change = comparison.base, comparison.base_tests, comparison.change
    renamed = comparison.differences.renamed
    known = {*base.tallies, *before.tallies, *renamed.values()}
    tests = [test for test in change.tallies if test.kind == "test"]
    gone = (test for test in {**base.tallies, **before.tallies} if test.kind == "test" and test not in change)
    sections: dict[str, Collection[object]] = {
        "mended": [test for test in tests if before[test].passed and not before[test].failed and was_red(test, base)],
        "added": [test for test in tests if test not in known],
        "no longer skipped": [test for test in base.skipped if change[test].passed],
        "renamed or replaced": [f"{old} -> {new}" for old, new in renamed.items()],
        "renamed by the source": [f"{old} -> {new}" for old, new in comparison.renamed_by_source.items()],
        "removed": [test for test in gone if test not in renamed and (test in before or not base[test].passed)],
        "changed test files": sorted(path for path in split.changed_tests if not split.is_new(path)),
        "changed tests inside": sorted(split.base_tests.keys() - split.changed_tests),
        "flaky": [test for test in change.tallies if any(side[test].is_flaky for side in (base, before, change))],
        "failing, as at the base": [test for test in tests if change[test].is_red],
        "skipped, so not tested": [_with_reason(test, change) for test in change.skipped],
        "not tested": [*_untested(change), *untested],
    }
    lines = [_counts(comparison)]
    for title, items in sections.items():
        named = first_few([one_line(str(item), 200) for item in items], MOST_NAMED)
        lines += [f"{title} ({len(items):,}):", *(f"  {each}" for each in named)] if items else []
    return "\n".join(lines)


def was_red(test: TestId, results: Results) -> bool:
    """Whether a test always failed, or lies in a file that failed as a whole."""
    cause = results.hidden_by(test)
    return results[test].is_red or cause not in (None, COMMAND)


def _counts(comparison: Comparison) -> str:
    def counts(results: Results) -> str:
        if not results.first.cases:
            return f"the suite {results.outcome(COMMAND) if results[COMMAND].failed else 'exited with code 0'}"
        tallies = [tally for test, tally in results.tallies.items() if test.kind == "test"]
        passed, failed = sum(bool(tally.passed) for tally in tallies), sum(tally.is_red for tally in tallies)
        ending = f", and the suite {results.first.cut_short}" if results.first.cut_short else ""
        return f"{passed:,} passed, {failed:,} failed, {len(results.skipped):,} skipped{ending}"

    by = ", ".join(comparison.change.first.runners) or "judged by its exit code alone"
    return f"{by}: {counts(comparison.change)}; at the base {counts(comparison.base)}"


def _with_reason(test: TestId, results: Results) -> str:
    return f"{test}: {results[test].message}".removesuffix(": ")


def _untested(change: Results) -> Iterator[str]:
    for test in (test for test in change.failing if test.kind != "test" and change[test].is_red):
        yield f"{test} {change.outcome(test)}, as at the base"
