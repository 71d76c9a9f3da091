"""The tester: the repository's own suite, run by the verifier at the base and on the patched tree."""

from functools import partial
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from mission.domain import change
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import Patches
from mission.domain.mission_file import Tests
from mission.domain.records import Evidence
from mission.domain.values import digest, format_duration
from workers import outputs
from workers.coding import suite_results, worktree
from workers.coding.suite_results import SuiteResults
from workers.interrupt import TimedOut
from workers.job_context import BaseJobContext
from workers.output_log import readable
from workers.sandbox.host_view import mount_hint

MOST_RUNS_KEPT = 64
MOST_NAMED = 20
LARGEST_REPORT_BYTES = 128 * 2**20
# Or one module that can't be imported at the base would hide every test that passes there.
ENVIRONMENT = {"PYTEST_ADDOPTS": "--continue-on-collection-errors"}


def check_tests(context: BaseJobContext) -> Evidence:
    step, repository = context.step, context.mission.request.specification.repository
    assert repository and step
    base, patched = run_on_both(context)
    if patched.fault:
        also = " It does that at the base too; mend `tests`." if base.fault == patched.fault else ""
        return evidence("error" if also else "failed", f"{patched.printed}\nThe suite {patched.fault}.{also}")
    faults = list(suite_results.regressions(base, patched))
    if step.complete:
        faults += suite_results.unmet_requirements(base, patched, repository.must_pass)
    if patched.exit_code and not patched.failed and patched.exit_code != (0 if base.failed else base.exit_code):
        faults.append(f"the suite exited with code {patched.exit_code}, though its report has no failure")
    if faults:
        more = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
        return evidence("failed", "\n".join([patched.printed, "", *islice(faults, MOST_NAMED), *more]))
    then = f"the suite {base.fault}" if base.fault else f"{base.passed.total()} passed and {base.failed.total()} failed"
    return evidence("passed", f"{patched.passed.total()} pass and {patched.failed.total()} fail; at the base {then}")


def run_on_both(context: BaseJobContext) -> tuple[SuiteResults, SuiteResults]:
    """Run the suite at the base and on the patched tree."""
    return _results(context, {}), _results(context, context.patches)


def _results(context: BaseJobContext, patches: Patches) -> SuiteResults:
    mission, repository = context.mission, context.mission.request.specification.repository
    assert repository and repository.tests
    files = {path: blob for path, blob in context.files.items() if path != repository.tests.junit}
    with context.revision(patches) as at:
        # The revision is in the key, so that `mission retry` gives a flaky suite another run.
        key = digest([mission.id, mission.revision, at.tree, change.without_patches(files)])
    build = partial(_run, context.with_files(files, patches), repository.tests)
    with context.worker.scratch.cached("suites", key, build, context.stop, MOST_RUNS_KEPT) as kept:
        return SuiteResults.model_validate_json((kept / "results").read_bytes())


def _run(context: BaseJobContext, tests: Tests, kept: Path) -> None:
    log, code = context.output, 0
    with worktree.checked_out(context, fresh=[tests.junit]) as (folder, _):
        (folder.work / tests.junit).parent.mkdir(parents=True, exist_ok=True)
        try:
            code = context.run_sandboxed(tests.run, folder, seconds=tests.timeout, environment=ENVIRONMENT)
            found = _read(folder.work, tests.junit, code)
        except TimedOut:
            found = SuiteResults(exit_code=code, fault=f"timed out after {format_duration(tests.timeout)}")
        except (outputs.BadOutput, ParseError) as error:
            found = SuiteResults(exit_code=code, fault=f"left a report that can't be read: {error}")
    printed = readable(log.finish(), most=2000) + mount_hint(log.finish())
    (kept / "results").write_text(found.model_copy(update={"printed": printed}).model_dump_json(), encoding="utf-8")


def _read(work: Path, junit: str, code: int) -> SuiteResults:
    written = outputs.collect(work, [junit])
    reports = {path: blob for path, blob in written.items() if path == junit or path.endswith(".xml")}
    if not reports:
        return SuiteResults(exit_code=code, fault=f"exited with code {code} and wrote no `{junit}`")
    if sum(blob.size for blob in reports.values()) > LARGEST_REPORT_BYTES:
        raise outputs.BadOutput(f"it is over {LARGEST_REPORT_BYTES // 2**20} MB")
    found = suite_results.parse((work / path for path in reports), code)
    return found if found.tests else SuiteResults(exit_code=code, fault="ran no test")
