"""Runs the checks for one verdict, and returns their evidence. A check that can't be run is an error, never a pass."""

from collections.abc import Callable
from dataclasses import replace

from mission.artifacts import CorruptArtifact
from mission.domain import change
from mission.domain.check_kinds.check_kind import evidence
from mission.domain.jobs import VerificationJob
from mission.domain.records import Evidence
from mission.domain.values import format_duration
from mission.llm.gateway import ModelCallFailed, ProviderDown
from mission.system.git import GitError
from workers import revision
from workers.checks.check_context import VerifierContext
from workers.coding import applying, patch_guard, suite_results, tester
from workers.context import WorkerContext
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import readable

MOST_OUTPUT_BYTES = 16_000


def run_checks(job: VerificationJob, worker: WorkerContext, stop: StopSignal) -> list[Evidence]:
    """Run the checks stage by stage. Raises ProviderDown if a check's model is, as there can be no verdict yet."""
    contexts, tree = [VerifierContext(job, each, worker, stop) for each in job.check_jobs], None
    try:
        for blob in job.outputs.values():
            # The whole is read from the store again, so a mission never ends verified on bytes that are gone.
            worker.scratch.fetch(blob) if job.step else worker.scratch.check_stored(blob)
        if contexts and job.mission.request.base:
            with contexts[0].revision() as at:
                tree = at.tree
    except (CorruptArtifact, OSError, GitError, revision.TreeError) as error:
        return [Evidence(kind="check", label="stored bytes", result="error", output=readable(str(error)))]
    found: list[Evidence] = []
    try:
        for stage in sorted({each.required.order for each in contexts}):
            if not any(item.against for item in found):
                found.extend(run_check(each) for each in contexts if each.required.order == stage)
    except ProviderDown as error:
        error.usage = [item.usage for item in found if item.usage]
        raise
    return [item.model_copy(update={"tree": tree}) for item in found] if tree else found


def run_check(context: VerifierContext, without_work: bool = False) -> Evidence:
    """Run one check. Its key, label and kind come from the required check, whatever its code returns."""
    required, kind = context.required, context.required.check.kind
    try:
        with context.cleanup:
            if required.built_in:
                found = BUILT_IN_CHECKS[required.built_in](context)
            else:
                found = kind.run_without_work(context) if without_work else kind.run(context)
    except TimedOut:
        found = evidence("error", f"timed out after {format_duration(context.seconds)}")
    except ProviderDown:
        raise
    except ModelCallFailed as error:
        found = evidence("error", str(error), usage=error.usage)
    except Exception as error:
        found = evidence("error", f"it could not be run: {error or type(error).__name__}")
    result = found.result
    if required.inverted and result in ("passed", "failed"):
        result = "passed" if result == "failed" else "failed"
    printed = readable(context.output.finish(), most=MOST_OUTPUT_BYTES)
    why = readable(found.output, context.worker.masked, MOST_OUTPUT_BYTES if required.built_in else 4000)
    labelled = required.evidence(result, f"{printed}\n{why}".strip())
    facts = {"changed": found.changed or None, "observation": found.observation, "usage": found.usage}
    return labelled.model_copy(update=facts) if any(facts.values()) else labelled


def _check_effect(context: VerifierContext) -> Evidence:
    """Look for something that fails at the base. All else has passed on the changed tree, so the change mended it."""
    job, specification = context.job, context.mission.request.specification
    assert specification.repository
    if must_pass := specification.repository.must_pass:
        base, patched = tester.run_on_both(context)
        if mended := suite_results.mended(base, patched, must_pass):
            return evidence("passed", f"failed at the base: {', '.join(mended[:20])}")
    failed = []
    for name in specification.unconfirmed_changes:
        own = (each for each in job.check_jobs if each.required.deliverable == name)
        unpatched = (replace(each, files=change.without_patches(each.files), patches={}) for each in own)
        at_base = (run_check(VerifierContext(job, each, context.worker, context.stop)) for each in unpatched)
        if (first := next((item for item in at_base if item.result == "failed"), None)) is None:
            return evidence(None, f"no test of `must_pass`, and no check of `{name}`, fails at the base")
        failed.append("a hidden check" if first.hidden else first.label)
    return evidence("passed", f"failed at the base: {'; '.join(failed)}")


# The code of each check that `rules.coding` adds, by its `built_in` name.
BUILT_IN_CHECKS: dict[str, Callable[[VerifierContext], Evidence]] = {
    "guard": patch_guard.check_patch,
    "tests": tester.check_tests,
    "shown": _check_effect,
    "applied": applying.check_applied,
}
