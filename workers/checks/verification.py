"""A verifier's findings on one attempt. It trusts stored bytes and nothing else."""

from dataclasses import replace

from mission.artifacts import CorruptArtifact
from mission.domain import change
from mission.domain.jobs import CheckJob, VerificationJob
from mission.domain.records import Evidence
from mission.domain.values import format_duration
from mission.llm.gateway import ProviderDown
from mission.system.git import GitError
from workers.checks.check_context import Checker
from workers.coding import applying, patch_guard, revision, suite_results, tester
from workers.context import WorkerContext
from workers.finding import Finding
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, readable

MOST_OUTPUT_BYTES = 16_000


def examine(review: VerificationJob, context: WorkerContext, stop: StopSignal) -> list[Evidence]:
    """Raises Down if a review's model is, as there can be no verdict yet."""
    try:
        for blob in review.outputs.values():
            # The whole is read from the ledger again, so a mission never ends verified on bytes that are gone.
            context.scratch.confirm(blob) if review.whole else context.scratch.fetch(blob)
        tree = _tree(review, context, stop)
    except (CorruptArtifact, OSError, GitError, revision.Unusable) as error:
        return [Evidence(kind="check", label="stored bytes", result="error", output=readable(str(error)))]
    found: list[Evidence] = []
    try:
        for stage in sorted({_stage(check_job) for check_job in review.check_jobs}):
            if not any(evidence.against for evidence in found):
                found.extend(
                    tried(review, check_job, context, stop)
                    for check_job in review.check_jobs
                    if _stage(check_job) == stage
                )
    except ProviderDown as error:
        error.usage = [evidence.usage for evidence in found if evidence.usage]
        raise
    return [evidence.model_copy(update={"tree": tree}) for evidence in found] if tree else found


def _stage(check_job: CheckJob) -> int:
    """A patch that the guard refuses is never run, and work known to be wrong gets no review or hidden check."""
    required = check_job.required
    if required.inserted in ("guard", "shown"):
        return 0 if required.inserted == "guard" else 4
    return 3 if required.check.hidden else 2 if required.check.review else 1


def _tree(review: VerificationJob, context: WorkerContext, stop: StopSignal) -> str | None:
    if not (review.check_jobs and (base := review.site.request.base)):
        return None
    with revision.opened(context.scratch, base, review.check_jobs[0].files, stop) as at:
        return at.tree


def tried(review: VerificationJob, check_job: CheckJob, context: WorkerContext, stop: StopSignal) -> Evidence:
    log = Log(context.masked)
    try:
        finding = (
            _inserted(review, check_job, context, stop)
            if check_job.required.inserted
            else Checker(context, review, check_job, log, stop).run()
        )
    except TimedOut:
        finding = Finding("error", f"timed out after {format_duration(check_job.required.check.seconds)}")
    except ProviderDown:
        raise
    except Exception as error:
        finding = Finding("error", f"it could not be run: {error or type(error).__name__}")
    if check_job.required.symptom and finding.result != "error":
        finding = finding._replace(result="passed" if finding.result == "failed" else "failed")
    printed = readable(log.finish(), most=MOST_OUTPUT_BYTES)
    why = readable(finding.why, context.masked, MOST_OUTPUT_BYTES if check_job.required.inserted else 4000)
    evidence = check_job.required.evidence(finding.result, f"{printed}\n{why}".strip())
    facts = {"changed": finding.changed or None, "observation": finding.observation, "usage": finding.usage}
    return evidence.model_copy(update=facts) if any(facts.values()) else evidence


def _inserted(review: VerificationJob, check_job: CheckJob, context: WorkerContext, stop: StopSignal) -> Finding:
    if check_job.required.inserted == "guard":
        return patch_guard.review(context, review, check_job.files, stop)
    if check_job.required.inserted == "tests":
        return tester.review(context, review, check_job.files, stop)
    if check_job.required.inserted == "shown":
        return _shown(review, check_job, context, stop)
    assert review.site.request.base
    with revision.opened(context.scratch, review.site.request.base, check_job.files, stop) as at:
        return applying.review(review.site, at)


def _shown(review: VerificationJob, check_job: CheckJob, context: WorkerContext, stop: StopSignal) -> Finding:
    """All else has passed on the combined tree by now, so a failure at the base shows that the change did it."""
    specification = review.site.request.specification
    assert specification.repository
    if must_pass := specification.repository.must_pass:
        base, patched = tester.both(context, review.site, check_job.files, stop)
        if mended := suite_results.mended(base, patched, must_pass):
            return Finding("passed", f"failed at the base: {', '.join(mended[:20])}")
    failed = []
    for name in specification.unconfirmed_changes:
        own = (
            replace(each, files=change.plain(each.files))
            for each in review.check_jobs
            if each.required.deliverable == name
        )
        at_base = (tried(review, each, context, stop) for each in own)
        if (first := next((evidence for evidence in at_base if evidence.result == "failed"), None)) is None:
            return Finding(None, f"no test of `must_pass`, and no check of `{name}`, fails at the base")
        failed.append("a hidden check" if first.hidden else first.label)
    return Finding("passed", f"failed at the base: {'; '.join(failed)}")
