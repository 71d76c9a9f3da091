"""What a change did to a repository's tests. It is only shown: no rule reads it."""

from collections.abc import Callable, Collection
from typing import Literal

from mission.domain.text import one_line
from mission.domain.values import Frozen

MOST_KEPT = 2000
LONGEST_NAME = 200

Finding = Literal[
    "mended",
    "added",
    "unskipped",
    "renamed",
    "renamed_by_source",
    "removed",
    "changed_files",
    "changed_inside",
    "flaky",
    "failing",
    "skipped",
    "untested",
]
TITLES: dict[Finding, str] = {
    "mended": "mended",
    "added": "added",
    "unskipped": "no longer skipped",
    "renamed": "renamed or replaced",
    "renamed_by_source": "renamed by the source",
    "removed": "removed",
    "changed_files": "changed test files",
    "changed_inside": "changed tests inside",
    "flaky": "flaky",
    "failing": "failing, as at the base",
    "skipped": "skipped, so not tested",
    "untested": "not tested",
}


class Names(Frozen):
    """How many tests or files there are of some sort, and the first of them."""

    total: int
    first: list[str]

    @classmethod
    def of(cls, items: Collection[object], clean: Callable[[str], str]) -> "Names":
        """`clean` masks secrets, which it has to do before a name is cut."""
        kept = list(items)[:MOST_KEPT]
        return cls(total=len(items), first=[one_line(clean(str(each)), LONGEST_NAME) for each in kept])


class Counts(Frozen):
    """How the tests did on one tree."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    # False if the run named no test, so that only its ending is known.
    by_test: bool = True
    # How the run ended, if it named no test or was cut short.
    ending: str | None = None

    def __str__(self) -> str:
        if not self.by_test:
            return f"the suite {self.ending}"
        ending = f", and the suite {self.ending}" if self.ending else ""
        return f"{self.passed:,} passed, {self.failed:,} failed, {self.skipped:,} skipped{ending}"


class SuiteReport(Frozen):
    # Empty if the suite was judged by its exit code alone.
    runners: list[str]
    base: Counts
    change: Counts
    findings: dict[Finding, Names] = {}

    def lines(self, most_named: int) -> list[str]:
        by = ", ".join(self.runners) or "judged by its exit code alone"
        lines = [f"{by}: {self.change}; at the base {self.base}"]
        for finding, title in TITLES.items():
            if names := self.findings.get(finding):
                rest = [f"and {names.total - most_named:,} more"] if names.total > most_named else []
                lines += [f"{title} ({names.total:,}):", *(f"  {each}" for each in [*names.first[:most_named], *rest])]
        return lines
