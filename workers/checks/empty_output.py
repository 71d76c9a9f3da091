"""Runs each deliverable's checks on an empty output. A check that passes then can't tell work from no work."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from mission.domain.jobs import MissionContext, VerificationJob
from mission.domain.paths import within
from mission.domain.plans import Request, RequiredCheck
from mission.domain.records import Blob, Evidence, Files
from mission.rules.verification import required_checks, visibility
from workers.checks.verification import VerifierContext, run_check
from workers.context import WorkerContext
from workers.interrupt import StopSignal

EMPTY = Blob(sha256=hashlib.sha256().hexdigest(), size=0)
# While someone is waiting, a check gets no longer than this to fail.
QUICK_SECONDS = 10


def probe(request: Request, worker: WorkerContext, quick: bool) -> Iterator[Evidence]:
    """Yield each check's evidence. With `quick`, leave a deliverable as soon as one of its checks has failed."""
    specification = request.specification
    mission = MissionContext("probe", 0, datetime.now(UTC), request, tuple(request.named_hosts))
    job = VerificationJob(check_jobs=[], job=None, outputs={}, mission=mission, step=None)
    # A change to a repository has a gate of its own: something has to fail at the base.
    for name in [name for name in specification.deliverables if not specification.is_change(name)]:
        counted = (each for each in required_checks.of_deliverable(specification, name) if each.check.kind.counts)
        for required in sorted(counted, key=lambda each: not (each.question or each.check.kind.reads_file)):
            yield (evidence := _run_on_empty_output(job, required, worker, quick))
            if quick and evidence.result == "failed":
                break


def _run_on_empty_output(job: VerificationJob, required: RequiredCheck, worker: WorkerContext, quick: bool) -> Evidence:
    request, check = job.mission.request, required.check
    deliverable = request.specification.deliverables[required.deliverable or ""]
    elsewhere = check.kind.reads_file and not (deliverable.file and within(required.file or "", deliverable.file))
    if elsewhere or (check.kind.live and deliverable.file):
        return required.evidence("passed", "it never looks at the file")
    files: Files = {}
    for each in (deliverable, *(request.specification.deliverables[other] for other in deliverable.reads)):
        if each.file and each.file.endswith("/"):
            files[check.file if check.file and check.file.startswith(each.file) else f"{each.file}empty"] = EMPTY
        elif each.file:
            files[each.file] = EMPTY
    if quick or check.kind.live:
        required = replace(required, check=check.model_copy(update={"timeout": min(check.seconds, QUICK_SECONDS)}))
    check_job = visibility.check_job_on(request, required, files, {})
    return run_check(VerifierContext(job, check_job, worker, StopSignal()), check.kind.run_without_work)
