"""The tester: judges a change by the base's tests on its source, and then by its own."""

import posixpath
from collections.abc import Iterator
from functools import partial

from mission.domain.check_kinds.check_kind import COULD_NOT_START, evidence
from mission.domain.mission_file import Repository
from mission.domain.records import Evidence
from mission.system.git import ABSENT
from workers.coding import exceptions, must_pass, review, setup
from workers.coding.comparison import Comparison
from workers.coding.results import COMMAND, Results, TestId
from workers.coding.suite import Suite
from workers.context import BaseJobContext
from workers.output_log import readable

MOST_NAMED = 10
MANIFESTS = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements", "uv.lock", "poetry.lock", "package.json"),
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "go.mod", "Cargo.toml", "Cargo.lock", "pom.xml", "Gemfile"),
)


def check_tests(context: BaseJobContext) -> Evidence:
    step, repository = context.step, context.mission.request.specification.repository
    assert repository and step
    suite = Suite(context)
    if step.complete and (fault := _why_unusable(suite.change)):
        also = " It does that at the base too; mend `tests`." if fault == _why_unusable(suite.base) else ""
        lines = [suite.change.first.printed, f"The suite {fault}.{also}", *_setup_hint(suite, repository)]
        return evidence("error" if also else "failed", "\n".join(lines))
    comparison = suite.compare(step.complete)
    differences = comparison.differences
    faults, altered = list[str](), list(differences.altered)
    for entry in repository.must_pass if step.complete else ():
        unmet, unseen = must_pass.judge(entry, comparison)
        faults += unmet or _weakened(entry, suite)
        altered += unseen
    faults += differences.faults
    altered += [f"`{path}` holds tests that changed, and can't be run as they were" for path in suite.split.inseparable]
    found = exceptions.conclude(context, faults, altered, [*differences.removed, *_deleted_files(comparison, suite)])
    if found.against:
        printed = (suite.change if differences.faults else suite.base_tests).first.printed
        return evidence("failed", "\n".join([printed, "", found.output, *_setup_hint(suite, repository)]))
    untested = [f"`{path}`, if the tests import the copy that `setup` installed" for path in installed_copies(suite)]
    report = review.describe(comparison, suite.split, untested, partial(readable, secrets=context.worker.masked))
    return found.model_copy(
        update={"output": "\n".join(report.lines(MOST_NAMED)), "tests": report, "always_shown": True}
    )


def _why_unusable(results: Results) -> str | None:
    """Say why a run shows nothing that a change could pass by."""
    run = results.first
    if run.cut_short:
        running = [f"; {test} {results.outcome(test)}" for test in results.failing if test.kind == "test"]
        return run.cut_short + "".join(running[-1:])
    if run.runners and not run.cases:
        return "ran no test" + "".join(f"; {test} {results.outcome(test)}" for test in results.failing[:3])
    if not run.runners and results[COMMAND].is_red and run.exit_code in COULD_NOT_START:
        return f"could not start (exit code {run.exit_code})"
    return None


def _weakened(entry: str, suite: Suite) -> Iterator[str]:
    """Find required tests that fail at the base, and that the change has rewritten so that they wouldn't."""
    red = [test for test in must_pass.matching(entry, suite.base) if suite.base[test].is_red and test.kind == "test"]
    for test in red if suite.split.base_tests else ():
        if test.file not in suite.split.allowed and suite.base_source[test].passed and not _may_be_flaky(test, suite):
            yield f"{test} has to pass unweakened, and as the change has it, it passes without the fix"


def _may_be_flaky(test: TestId, suite: Suite) -> bool:
    while suite.base[test].is_red and suite.base.runs <= suite.tests.reruns and not suite.base.first.cut_short:
        suite.base.run_again()
    return suite.base[test].is_flaky


def _deleted_files(comparison: Comparison, suite: Suite) -> Iterator[str]:
    """With only an exit code to go by, a deleted test file is all that can be seen of lost tests."""
    for edit in suite.split.edits if not comparison.change.first.runners else ():
        if edit.mode == ABSENT and edit.path in suite.split.base_tests:
            yield f"`{edit.path}` is among the tests, and the change removes it"


def installed_copies(suite: Suite) -> list[str]:
    """List the changed modules of which `setup` installed a copy, as it does without `pip install -e`."""
    sources = (path for path in suite.split.before if path.endswith(".py") and path not in suite.split.changed_tests)
    with setup.cached_setup(suite.context) as made:
        folders = setup.site_packages(made)
        return [path for path in sources if any((each / path.rpartition("src/")[2]).is_file() for each in folders)]


def _setup_hint(suite: Suite, repository: Repository) -> Iterator[str]:
    changed = [path for path in suite.split.before if posixpath.basename(path).startswith(MANIFESTS)]
    if repository.setup and changed and not suite.context.setup_patches:
        remedy = f"add `again_if: [{', '.join(changed)}]` to `setup`"
        yield f"`setup` ran on the base, so no dependency that this change adds is installed. For that, {remedy}."
