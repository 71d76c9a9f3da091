"""Running each deliverable's checks on an empty output. A check that passes then can't tell work from no work."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from mission.domain.jobs import MissionContext, RequiredCheck, VerificationJob
from mission.domain.paths import within
from mission.domain.records import Blob, Evidence, Files, Request
from mission.rules.lifecycle import planning
from mission.rules.verification import required_checks
from workers.checks.verification import tried
from workers.context import WorkerContext
from workers.interrupt import StopSignal

EMPTY = Blob(sha256=hashlib.sha256().hexdigest(), size=0)
# Where someone is waiting, a check gets no longer than this to fail on nothing.
HURRIED_SECONDS = 10


def probe(request: Request, context: WorkerContext, hurried: bool) -> Iterator[Evidence]:
    """When `hurried`, a deliverable is left as soon as one of its checks has failed."""
    specification = request.specification
    site = MissionContext("probe", 0, datetime.now(UTC), request, tuple(planning.first_hosts(request)))
    review = VerificationJob(whole=False, check_jobs=[], job=None, outputs={}, site=site, step=None)
    # A change to a repository has a gate of its own: something has to fail at the base.
    for name in [name for name in specification.deliverables if not specification.is_change(name)]:
        counted = (
            required for required in required_checks.of_deliverable(specification, name) if required.check.counts
        )
        for required in sorted(
            counted, key=lambda required: not (required.check.confirm or required.check.reads_a_file)
        ):
            evidence = _on_nothing(review, required, context, hurried)
            yield evidence
            if hurried and evidence.result == "failed":
                break


def _on_nothing(review: VerificationJob, required: RequiredCheck, context: WorkerContext, hurried: bool) -> Evidence:
    request, check = review.site.request, required.check
    deliverable = request.specification.deliverables[required.deliverable or ""]
    if check.confirm:
        return required.evidence("failed", "the operator can say no")
    elsewhere = check.reads_a_file and not (deliverable.file and within(required.file or "", deliverable.file))
    if elsewhere or (check.http and deliverable.file):
        return required.evidence("passed", "it never looks at the file")
    if check.http:
        from workers.http.probe import once

        # For an effect, doing nothing leaves the world as it is now.
        with StopSignal().after(HURRIED_SECONDS):
            found = once(check.http, context.hosts(review.site))
        return required.evidence(found.result, found.why)
    files: Files = {}
    for each in (deliverable, *(request.specification.deliverables[other] for other in deliverable.reads)):
        if each.file and each.file.endswith("/"):
            files[check.file if check.file and check.file.startswith(each.file) else f"{each.file}empty"] = EMPTY
        elif each.file:
            files[each.file] = EMPTY
    if hurried:
        required = replace(required, check=check.model_copy(update={"timeout": min(check.seconds, HURRIED_SECONDS)}))
    return tried(review, required_checks.laid_out(request, required, files), context, StopSignal())
