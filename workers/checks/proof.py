"""Looks for what `prove` asks: something that fails without the change, now that all else has passed with it."""

from collections.abc import Callable
from functools import partial

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import CheckJob, VerificationJob
from mission.domain.records import Evidence, Result
from mission.domain.suite_report import Names
from mission.domain.text import first_few
from workers.checks.base_tests import CheckSplit
from workers.coding import must_pass, tester
from workers.coding.results import COMMAND, TestId
from workers.coding.review import was_red
from workers.coding.suite import Suite, TreeResults
from workers.context import BaseJobContext
from workers.output_log import readable
from workers.patched_repo import Overlay

# Runs a check on the patched tree under an overlay, or with None on the base.
RunCheck = Callable[[CheckJob, Overlay | None], Evidence]
MOST_NAMED = 10
UNTRUSTED = "but no person wrote the specification, so that does not count by itself"


def check_effect(context: BaseJobContext, job: VerificationJob, run: RunCheck) -> Evidence:
    request, repository = job.mission.request, job.mission.request.specification.repository
    assert repository
    suite = Suite(context) if repository.tests else None
    clean = partial(readable, secrets=context.worker.masked)
    required = _required_tests(suite, repository.must_pass) if suite else []
    if found := required or _checks(context, job, run, with_changed_tests=False):
        return _shown("passed", f"failed at the base: {_listed(found)}", Names.of(found, clean))
    if repository.prove == "must-pass":
        problem = "no test of `must_pass`, and no check that the base has, fails at the base"
        return _shown(None, f"{problem}. With `prove: new-tests`, a test that the change brings would count")
    if repository.prove == "no-regression":
        if doubt := suite and _why_nothing_is_shown(suite):
            return _shown(None, doubt)
        proof = "nothing that passed at the base is broken; it is not shown that anything was mended"
    elif found := (_new_tests(suite) if suite else []) or _checks(context, job, run, with_changed_tests=True):
        proof = f"with the change's own tests, these fail on the base's source and pass on the change: {_listed(found)}"
    else:
        return _shown(None, "no test, old or new, fails on the base's source and passes on the change")
    names = Names.of(found, clean) if found else None
    if request.author != "person":
        return _shown(None, f"{proof}; {UNTRUSTED}", names)
    return _shown("passed", proof, names)


def _shown(result: Result | None, output: str, proof: Names | None = None) -> Evidence:
    return evidence(result, output, proof=proof, always_shown=True)


def _listed(names: list[str]) -> str:
    return "; ".join(first_few(names, MOST_NAMED))


def _required_tests(suite: Suite, entries: list[str]) -> list[str]:
    """List the tests of `must_pass` that the base has, and that fail there."""
    if not entries:
        return []
    tests = [test for entry in entries for test in must_pass.matching(entry, suite.base_tests)]
    green = (test for test in tests if suite.base_tests[test].passed)
    red = [test for test in green if suite.base[test].is_expected_failure or _failed(test, suite.base)]
    # A file in `allow` is the change's own, so its tests count only if they still fail without the fix.
    own = suite.split.allowed & suite.split.changed_tests
    return [str(test) for test in red if not own or _failed(test, suite.base_source)]


def _failed(test: TestId, results: TreeResults) -> bool:
    """Whether a test is red, or the suite hung, crashed or failed to build before it could report any test."""
    return was_red(test, results) or (results[COMMAND].is_red and not results.first.cases and _is_steady(results))


def _is_steady(results: TreeResults) -> bool:
    if results.runs == 1:
        results.run_again()
    return results[COMMAND].is_red


def _new_tests(suite: Suite) -> list[str]:
    """List the tests that pass on the change and fail on the base's source in every run."""
    before, change, reruns = suite.base_source, suite.change, suite.tests.reruns
    if before is change:
        return []

    def red() -> list[TestId]:
        green = (test for test in change.passing if not change[test].is_flaky and not suite.base[test].is_flaky)
        return [test for test in green if was_red(test, before)]

    # A file that doesn't load fails for a reason, and each run of a hang takes the whole timeout.
    most_runs = 1 + min(reruns, 1 if before.first.cut_short else reruns)
    while (found := red()) and all(test in before for test in found) and before.runs < most_runs:
        before.run_again()
    tests = [test for test in found if test != COMMAND] or found
    # Where a package no longer compiles, its old tests are red only for being beside the new one.
    tests = [test for test in tests if test in before or not suite.base[test].passed] or tests
    return [str(test) for test in sorted(tests, key=lambda test: test in suite.base)]


def _checks(context: BaseJobContext, job: VerificationJob, run: RunCheck, with_changed_tests: bool) -> list[str]:
    """Find one check of each change that fails on the base's source. Return none unless every change has one."""
    failed = []
    with context.repo() as repo:

        def fails(check: CheckJob) -> bool:
            split = CheckSplit(job, check.required, repo) if check.required.check.kind.runs_code else None
            if split is None or not (with_changed_tests or split.whole.changed_tests):
                return not with_changed_tests and run(check, None).result == "failed"
            if not with_changed_tests and (split.supplied or run(check, None).result != "failed"):
                return False
            if with_changed_tests or split.whole.allowed & split.whole.changed_tests:
                return run(check, split.whole.base_source).result == "failed"
            return True

        for name in job.mission.request.specification.unconfirmed_changes:
            own = (each for each in job.check_jobs if each.required.deliverable == name)
            if (first := next(filter(fails, own), None)) is None:
                return []
            failed.append("a hidden check" if first.required.check.hidden else first.required.evidence(None).label)
    return failed


def _why_nothing_is_shown(suite: Suite) -> str | None:
    """Say why passing tests may not have touched the change at all."""
    if suite.change.first.runners and not any(test.kind == "test" for test in suite.base_tests.passing):
        return "no test that the base has passes, so no regression could have shown"
    if copies := tester.installed_copies(suite):
        return f"the tests may have run the copy of `{copies[0]}` that `setup` installed; install it as editable"
    return None
