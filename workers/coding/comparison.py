"""Compares three runs: the base, the base's tests on the changed source, and the change. Only what was seen counts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from workers.coding.results import COMMAND, Results, TestId

Keys = Iterable[tuple[Callable[[TestId], Hashable], Callable[[TestId], Hashable]]]
VANISHED = "failed at the base, and the changed source no longer has that case"


@dataclass
class Differences:
    faults: list[str] = field(default_factory=list)
    # Tests that pass only as the change rewrote them, and tests that no longer pass or fail.
    altered: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    # Each test that has another id in the change.
    renamed: dict[TestId, TestId] = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    base: Results
    base_tests: Results
    change: Results
    # Whether the tree has every task's patch. Until then, only what passed at the base has to pass.
    complete: bool = True
    # Files that are judged as the change has them.
    allowed: Collection[str] = ()
    # The new path of each file that the change moves.
    moved: Mapping[str, str] = field(default_factory=dict)

    def holds(self, test: TestId, side: Results) -> bool:
        """Whether a test passes on one side. It may be flaky there only if it was seen to fail at the base."""
        now, then = side[test], self.base[test]
        return bool(now.passed and (then.failed or then.retried or not (now.failed or (now.retried and then.passed))))

    def is_excused(self, test: TestId, side: Results) -> bool:
        """Whether that very failure was seen at the base. An exit code alone doesn't say what failed."""
        if not self.base[test].is_red or test.kind == "test":
            return self.base[test].is_red
        if test == COMMAND and (side.first.cut_short or not side.first.cases):
            return False
        return self.base[test].message == side[test].message

    def suspects(self, side: Results) -> list[TestId]:
        """List the tests that passed at the base and failed on one side, which more runs may show to be flaky."""
        failed = (test for test, tally in side.tallies.items() if tally.failed or tally.retried)
        return [test for test in failed if self.base[test].passed and not self.holds(test, side)]

    def silenced(self) -> list[TestId]:
        """List the failures that the changed source doesn't mend, and that the change's own tests no longer show."""
        before = self.base_tests
        red = (test for test in before.failing if before[test].is_red and self.is_excused(test, before))
        return [*(test for test in red if not self.change[test].failed), *self._dropped_expected_failures()]

    def _dropped_expected_failures(self) -> list[TestId]:
        """List the tests that are marked to fail and still do, and that the change rewrites, skips or deletes."""
        before, change = self.base_tests, self.change
        old = (t for t in before.skipped if before[t].is_expected_failure and not change[t].is_expected_failure)
        new = (t for t in change.skipped if change[t].is_expected_failure and not before[t].is_expected_failure)
        dropped = [test for test in old if not change[test].failed]
        shifted = _pair(dropped, new, [(self._failure_in(before), self._failure_in(change))])
        return [test for test in dropped if test not in shifted]

    def _failure_in(self, side: Results) -> Callable[[TestId], Hashable]:
        """Make the key by which a failure is known under another id."""
        return lambda test: (self.moved.get(test.file, test.file), test.kind, side[test].message)

    def vanished(self) -> list[TestId]:
        """List the tests that failed at the base, and that the changed source leaves unrun instead of passing."""
        side = self.base_tests
        # A name in brackets, such as `(whole file)`, stands for a failure outside any test, and goes once it is mended.
        red = (t for t in self.base.failing if t.kind == "test" and t.name[:1] not in ("", "(") and self.base[t].is_red)
        return [test for test in red if not (test in side or side.hidden_by(test) or test.file in self.allowed)]

    @cached_property
    def _lost(self) -> list[TestId]:
        return [t for t in self.base.passing if t.file not in self.allowed and not self.holds(t, self.base_tests)]

    @cached_property
    def renamed_by_source(self) -> dict[TestId, TestId]:
        """Pair the ids that differ although the tests are the same, as they come from the source or from chance."""
        side = self.base_tests
        gone, new = (t for t in self._lost if t not in side), (t for t in side.passing if t not in self.base)
        return _pair(gone, new, [(lambda t: self.moved.get(t.file, t.file), lambda t: t.file), (_file, _file)])

    @cached_property
    def broken(self) -> dict[TestId, str]:
        """What the changed source does to the base's tests."""
        side, same = self.base_tests, self.renamed_by_source
        if self.base.first.found_no_tests and side.first.found_no_tests:
            return {}
        found = {test: f"passed at the base, and now {side.outcome(test)}" for test in self._lost if test not in same}
        return found | {test: why for test, why in self._new_failures(side).items() if test not in found}

    def _new_failures(self, side: Results) -> dict[TestId, str]:
        failing = (test for test in side.failing if not (self.holds(test, side) or self.is_excused(test, side)))
        return {
            test: self._describe(test, side)
            for test in failing
            if self.complete or self.base[test].passed or self._hides_a_passing_test(test, side)
        }

    def _hides_a_passing_test(self, failure: TestId, side: Results) -> bool:
        return failure.kind != "test" and any(side.hidden_by(test) == failure for test in self.base.passing)

    def _describe(self, test: TestId, side: Results) -> str:
        if self.base[test].passed:
            return f"passed at the base, and now {side.outcome(test)}"
        if test == COMMAND and self.base[test].message == side[test].message:
            return f"{side.outcome(test)}, as at the base. It doesn't say which tests failed, so none is excused"
        return side.outcome(test) if test.kind != "test" else f"did not fail at the base, and now {side.outcome(test)}"

    @cached_property
    def differences(self) -> Differences:
        change, broken, found = self.change, self.broken, Differences()
        failures = self._new_failures(change)
        shifted = self._shifted(failures)
        faults = {test: why for test, why in failures.items() if test not in shifted}
        passing = (t for t in self.base_tests.passing if not (change[t].failed and self.is_excused(t, change)))
        owed = dict.fromkeys([*passing, *broken])
        lost = [test for test in owed if test not in faults and not self.holds(test, change)]
        # One line for a file that doesn't load stands for all of its tests.
        lost = [test for test in lost if test.kind == "test" and change.hidden_by(test) not in faults]
        new = (test for test in change.passing if test.kind == "test" and not self.base_tests[test].passed)
        found.renamed = self._renamed(lost, [test for test in new if test not in broken])
        found.faults = [f"{test} {why}" for test, why in faults.items()]
        moved = self._moved_with_their_source(lost)
        removed = dict.fromkeys(test for test in lost if test not in found.renamed and test not in moved)
        for test in removed:
            if self.base_tests is change:
                found.removed.append(f"{test} {broken[test]}")
            else:
                # Losing a test that failed at the base leaves no fewer that pass.
                kind = found.altered if self.base[test].is_red else found.removed
                kind.append(f"{test} {broken.get(test, 'passed')}; {self._fate(test)}")
        hidden = Counter(self.base_tests.hidden_by(test) for test in broken if test.kind == "test")
        for test, why in broken.items():
            told = test in faults or test in removed or change.hidden_by(test) in faults
            if not told and self.base_tests.hidden_by(test) not in broken:
                unseen = f". Tests that passed at the base, and so were not run as it has them: {hidden[test]:,}"
                line = f"{test} {why}; it passes only as the change rewrote the tests"
                found.altered.append(line + unseen if hidden[test] else line)
        for test in (t for t in self.silenced() if t not in shifted.values() and not change.hidden_by(t)):
            found.altered.append(f"{test} {self.base_tests.outcome(test)}, as at the base; {self._fate(test)}")
        found.altered += [f"{test} {VANISHED}" for test in self.vanished()]
        skipped = (test for test in self.base_tests.skipped if self.base[test].is_red and test.file not in self.allowed)
        found.altered += [f"{test} failed at the base, and now {self.base_tests.outcome(test)}" for test in skipped]
        return found

    def _moved_with_their_source(self, lost: list[TestId]) -> dict[TestId, TestId]:
        """Pair the doctests that are now in another module. They can't be run there as the base has them."""

        def short_name(test: TestId) -> str:
            return test.name.rpartition(".")[2]

        old = (test for test in lost if self.base[test].case.inline and test not in self.change)
        new = (test for test in self.change.passing if self.change[test].case.inline and test not in self.base)
        return _pair(old, new, [(short_name, short_name)])

    def _fate(self, test: TestId) -> str:
        if self.change[test].passed or test.kind == "load":
            return "that ends only with the change's own version of the tests"
        return f"the change {'skips' if test in self.change else 'removes'} it"

    def _shifted(self, failures: Iterable[TestId]) -> dict[TestId, TestId]:
        """Pair new failures with excused ones that the change only gave another id, which have the same message."""
        before, change = self.base_tests, self.change
        excused = (t for t in before.failing if self.is_excused(t, before) and not change[t].failed)
        # A test that has kept its name and its file has not shifted, unless it is one row of many.
        free = (t for t in failures if t != COMMAND and (t not in before or t.family[2] != t.name))
        return _pair(free, excused, [(self._failure_in(change), self._failure_in(before))])

    def _renamed(self, lost: list[TestId], new: list[TestId]) -> dict[TestId, TestId]:
        """Pair the tests that no longer pass with those that newly do, wherever a suite is left with no fewer."""
        change, suites = self.change, {(test.file, test.suites) for test in self.change.tallies}

        def place(test: TestId) -> str:
            return self.moved.get(test.file, test.file)

        keys: Keys = [
            (lambda t: t.family, lambda t: t.family),
            (lambda t: t not in change and t.name, lambda t: t.name),
            (lambda t: t not in change and (place(t), t.suites), lambda t: (t.file, t.suites)),
            (lambda t: (t.file, t.suites) not in suites and place(t), _file),
        ]
        return _pair(lost, new, keys)


def _file(test: TestId) -> str:
    return test.file


def _pair(old: Iterable[TestId], new: Iterable[TestId], keys: Keys) -> dict[TestId, TestId]:
    """Pair tests one to one, by each pair of keys in turn."""
    pairs: dict[TestId, TestId] = {}
    old, new = list(old), list(new)
    for old_key, new_key in keys:
        taken, free = set(pairs.values()), defaultdict[Hashable, list[TestId]](list)
        for test in (test for test in reversed(new) if test not in taken):
            free[new_key(test)].append(test)
        for test in old:
            if test not in pairs and (candidates := free[old_key(test)]):
                pairs[test] = candidates.pop()
    return pairs
