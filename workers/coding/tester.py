"""The tester: the repository's own suite, run by the verifier at the base and on the patched tree."""

from functools import partial
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from mission.domain import change
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import CheckJob, MissionContext, Patches, VerificationJob
from mission.domain.mission_file import Tests
from mission.domain.records import Evidence, Files
from mission.domain.values import digest, format_duration
from workers.adapters import outputs
from workers.coding import revision, suite_results, worktree
from workers.coding.suite_results import SuiteResults
from workers.context import WorkerContext
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, readable
from workers.sandbox.host_view import mount_hint

MOST_RUNS_KEPT = 64
MOST_NAMED = 20
LARGEST_REPORT_BYTES = 128 * 2**20
# Or one module that can't be imported at the base would hide every test that passes there.
ENVIRONMENT = {"PYTEST_ADDOPTS": "--continue-on-collection-errors"}


def check_tests(job: VerificationJob, check_job: CheckJob, worker: WorkerContext, stop: StopSignal) -> Evidence:
    repository = job.mission.request.specification.repository
    assert repository and job.step
    base, patched = run_on_both(worker, job.mission, check_job, stop)
    if patched.fault:
        also = " It does that at the base too; mend `tests`." if base.fault == patched.fault else ""
        return evidence("error" if also else "failed", f"{patched.printed}\nThe suite {patched.fault}.{also}")
    faults = list(suite_results.regressions(base, patched))
    if job.step.complete:
        faults += suite_results.unmet_requirements(base, patched, repository.must_pass)
    if patched.exit_code and not patched.failed and patched.exit_code != (0 if base.failed else base.exit_code):
        faults.append(f"the suite exited with code {patched.exit_code}, though its report has no failure")
    if faults:
        more = [f"and {len(faults) - MOST_NAMED} more"] if len(faults) > MOST_NAMED else []
        return evidence("failed", "\n".join([patched.printed, "", *islice(faults, MOST_NAMED), *more]))
    then = f"the suite {base.fault}" if base.fault else f"{base.passed.total()} passed and {base.failed.total()} failed"
    return evidence("passed", f"{patched.passed.total()} pass and {patched.failed.total()} fail; at the base {then}")


def run_on_both(
    worker: WorkerContext, mission: MissionContext, check_job: CheckJob, stop: StopSignal
) -> tuple[SuiteResults, SuiteResults]:
    """Run the suite at the base and on the patched tree."""
    files = change.without_patches(check_job.files)
    return _results(worker, mission, files, {}, stop), _results(worker, mission, files, check_job.patches, stop)


def _results(
    worker: WorkerContext, mission: MissionContext, files: Files, patches: Patches, stop: StopSignal
) -> SuiteResults:
    base, repository = mission.request.base, mission.request.specification.repository
    assert base and repository and repository.tests
    with revision.opened(worker.scratch, base, patches, stop) as at:
        # By revision, so that `mission retry` gives a flaky suite another run.
        key = digest([mission.id, mission.revision, at.tree, files])
    build = partial(_run, worker, mission, repository.tests, files, patches, stop)
    with worker.scratch.kept("suites", key, build, stop, MOST_RUNS_KEPT) as kept:
        return SuiteResults.model_validate_json((kept / "results").read_bytes())


def _run(
    worker: WorkerContext,
    mission: MissionContext,
    tests: Tests,
    files: Files,
    patches: Patches,
    stop: StopSignal,
    kept: Path,
) -> None:
    log, code = Log(worker.masked), 0
    files = {path: blob for path, blob in files.items() if path != tests.junit}
    with worktree.checked_out(worker, mission, files, patches, stop, fresh=[tests.junit]) as (folder, _):
        (folder.work / tests.junit).parent.mkdir(parents=True, exist_ok=True)
        try:
            code = worker.sandbox.run(
                tests.run,
                folder,
                private=mission.private,
                stop=stop,
                seconds=tests.timeout,
                stdout=log.write,
                environment=ENVIRONMENT,
            )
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
