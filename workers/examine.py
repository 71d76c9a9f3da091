"""A verifier's findings on one attempt. It trusts stored bytes and nothing else."""

from dataclasses import replace

from mission.artifacts import Damaged
from mission.git import GitError
from mission.llm.gateway import Down
from mission.model import change
from mission.model.jobs import Review, Trial
from mission.model.records import Evidence
from mission.model.values import spoken
from workers.bench import Bench
from workers.checks import Checker
from workers.coding import applying, guard, results, revision, tester
from workers.finding import Finding
from workers.interrupt import Halt, TimedOut
from workers.log import Log, readable

MOST_OUTPUT_BYTES = 16_000


def examine(review: Review, bench: Bench, halt: Halt) -> list[Evidence]:
    """Raises Down if a review's model is, as there can be no verdict yet."""
    try:
        for blob in review.outputs.values():
            # The whole is read from the ledger again, so a mission never ends verified on bytes that are gone.
            bench.scratch.confirm(blob) if review.whole else bench.scratch.fetch(blob)
        tree = _tree(review, bench, halt)
    except (Damaged, OSError, GitError, revision.Unusable) as error:
        return [Evidence(kind="check", label="stored bytes", result="error", output=readable(str(error)))]
    found: list[Evidence] = []
    try:
        for stage in sorted({_stage(trial) for trial in review.trials}):
            if not any(evidence.against for evidence in found):
                found.extend(tried(review, trial, bench, halt) for trial in review.trials if _stage(trial) == stage)
    except Down as error:
        error.usage = [evidence.usage for evidence in found if evidence.usage]
        raise
    return [evidence.model_copy(update={"tree": tree}) for evidence in found] if tree else found


def _stage(trial: Trial) -> int:
    """A patch that the guard refuses is never run, and work known to be wrong gets no review or hidden check."""
    duty = trial.duty
    if duty.inserted in ("guard", "shown"):
        return 0 if duty.inserted == "guard" else 4
    return 3 if duty.check.hidden else 2 if duty.check.review else 1


def _tree(review: Review, bench: Bench, halt: Halt) -> str | None:
    if not (review.trials and (base := review.site.request.base)):
        return None
    with revision.opened(bench.scratch, base, review.trials[0].files, halt) as at:
        return at.tree


def tried(review: Review, trial: Trial, bench: Bench, halt: Halt) -> Evidence:
    log = Log(bench.masked)
    try:
        finding = (
            _inserted(review, trial, bench, halt)
            if trial.duty.inserted
            else Checker(bench, review, trial, log, halt).run()
        )
    except TimedOut:
        finding = Finding("error", f"timed out after {spoken(trial.duty.check.seconds)}")
    except Down:
        raise
    except Exception as error:
        finding = Finding("error", f"it could not be run: {error or type(error).__name__}")
    if trial.duty.symptom and finding.result != "error":
        finding = finding._replace(result="passed" if finding.result == "failed" else "failed")
    printed = readable(log.finish(), most=MOST_OUTPUT_BYTES)
    why = readable(finding.why, bench.masked, MOST_OUTPUT_BYTES if trial.duty.inserted else 4000)
    evidence = trial.duty.evidence(finding.result, f"{printed}\n{why}".strip())
    facts = {"changed": finding.changed or None, "observation": finding.observation, "usage": finding.usage}
    return evidence.model_copy(update=facts) if any(facts.values()) else evidence


def _inserted(review: Review, trial: Trial, bench: Bench, halt: Halt) -> Finding:
    if trial.duty.inserted == "guard":
        return guard.review(bench, review, trial.files, halt)
    if trial.duty.inserted == "tests":
        return tester.review(bench, review, trial.files, halt)
    if trial.duty.inserted == "shown":
        return _shown(review, trial, bench, halt)
    assert review.site.request.base
    with revision.opened(bench.scratch, review.site.request.base, trial.files, halt) as at:
        return applying.review(review.site, at)


def _shown(review: Review, trial: Trial, bench: Bench, halt: Halt) -> Finding:
    """All else has passed on the combined tree by now, so a failure at the base shows that the change did it."""
    specification = review.site.request.specification
    assert specification.repository
    if must_pass := specification.repository.must_pass:
        base, patched = tester.both(bench, review.site, trial.files, halt)
        if mended := results.mended(base, patched, must_pass):
            return Finding("passed", f"failed at the base: {', '.join(mended[:20])}")
    failed = []
    for name in specification.unconfirmed_changes:
        own = (replace(each, files=change.plain(each.files)) for each in review.trials if each.duty.deliverable == name)
        at_base = (tried(review, each, bench, halt) for each in own)
        if (first := next((evidence for evidence in at_base if evidence.result == "failed"), None)) is None:
            return Finding(None, f"no test of `must_pass`, and no check of `{name}`, fails at the base")
        failed.append("a hidden check" if first.hidden else first.label)
    return Finding("passed", f"failed at the base: {'; '.join(failed)}")
