"""Runs each deliverable's checks on an empty output. A check that passes then can't tell work from no work."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from mission.domain.jobs import CheckJob, MissionContext, VerificationJob
from mission.domain.paths import within, without_slash
from mission.domain.plans import Request, RequiredCheck, Step
from mission.domain.records import EMPTY, Evidence, Files
from mission.rules import diagnosis, graph
from mission.rules.rule_set import Plan
from mission.rules.verification import required_checks, visibility
from workers.checks import broken
from workers.checks.own_code import OwnCode
from workers.checks.verification import VerifierContext, run_check
from workers.context import WorkerContext
from workers.interrupt import StopSignal

# While someone is waiting, a check gets no longer than this to fail.
QUICK_SECONDS = 10
MOST_OTHER_CHECKS = 50


def probe(request: Request, worker: WorkerContext, quick: bool) -> Iterator[Evidence]:
    """Yield each check's evidence. With `quick`, leave a deliverable as soon as one of its checks has failed."""
    specification, job = request.specification, _job(request)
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
    evidence = _run(job, visibility.check_job_on(request, required, files, {}), worker)
    if not (evidence.result == "failed" and deliverable.file and deliverable.allow_empty):
        return evidence
    files = {path: blob for path, blob in files.items() if not within(path, deliverable.file)}
    files[f"{without_slash(deliverable.file)}/"] = EMPTY
    return _run(job, visibility.check_job_on(request, required, files, {}), worker)


def find_broken(request: Request, plan: Plan, worker: WorkerContext) -> Iterator[Evidence]:
    """Run the commands of the checks that `probe` leaves out on empty outputs, and yield those that are broken."""
    specification = request.specification
    if specification.repository:
        return
    whole = _empty_files(each.file for each in specification.deliverables.values() if each.file)
    waiting: list[tuple[RequiredCheck, Files, Step | None]] = []
    waiting += [(required, whole, None) for required in required_checks.of_whole(specification)]
    waiting += [(diagnosis.symptom_check(specification.symptom), {}, None)] if specification.symptom else []
    for step in (step for step in graph.steps(specification, plan).values() if step.task.checks):
        made = _empty_files(path for name in (step.id, *step.task.needs) for path in plan[name].task.outputs)
        own = (each for each in required_checks.of_step(specification, step) if each.scope == "task")
        waiting += [(required, step.files | made, step) for required in own]
    distinct = {each[0].check.kind.script: each for each in reversed(waiting) if each[0].check.kind.script}
    for required, files, owner in islice(reversed(distinct.values()), MOST_OTHER_CHECKS):
        check = required.check.model_copy(update={"timeout": min(required.check.seconds, QUICK_SECONDS)})
        check_job = visibility.check_job_on(request, replace(required, check=check), files, {}, owner=owner)
        if (evidence := _run(_job(request, owner), check_job, worker)).broken:
            yield evidence


def _empty_files(paths: Iterable[str]) -> Files:
    return {f"{path}empty" if path.endswith("/") else path: EMPTY for path in paths}


def _job(request: Request, step: Step | None = None) -> VerificationJob:
    mission = MissionContext("probe", 0, datetime.now(UTC), request, tuple(request.named_hosts))
    return VerificationJob(check_jobs=[], job=None, outputs={}, mission=mission, step=step)


def _run(job: VerificationJob, check_job: CheckJob, worker: WorkerContext) -> Evidence:
    context, kind = VerifierContext(job, check_job, worker, StopSignal()), check_job.required.check.kind
    evidence = run_check(context, kind.run_without_work)
    # An empty output may stop a script before the line at which any real one would.
    if (
        kind.script
        and evidence.result == "failed"
        and (why := broken.undefined_name(OwnCode(context, kind.script, "")))
    ):
        return check_job.required.evidence("error", broken.is_broken(why).output).model_copy(update={"broken": True})
    return evidence
