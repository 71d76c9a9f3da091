"""Runs each deliverable's checks on an empty output. A check that passes then can't tell work from no work."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from mission.domain.jobs import CheckJob, MissionContext, VerificationJob
from mission.domain.outages import HostFault
from mission.domain.paths import within, without_slash
from mission.domain.plans import Request, RequiredCheck, Step
from mission.domain.records import EMPTY, Evidence, Files, Lock
from mission.rules import diagnosis, environments, graph
from mission.rules.environments import ENVIRONMENT
from mission.rules.rule_set import Plan
from mission.rules.verification import required_checks, visibility
from workers.checks import broken
from workers.checks.own_code import OwnCode
from workers.checks.verification import VerifierContext, run_check_now
from workers.context import WorkerContext
from workers.environments import building
from workers.environments.installer import BuildFailed
from workers.interrupt import StopSignal

# While someone is waiting, a check gets no longer than this to fail.
QUICK_SECONDS = 10
MOST_OTHER_CHECKS = 50


def probe_file(request: Request, plan: Plan, worker: WorkerContext, quick: bool) -> Iterator[Evidence]:
    """Probe a mission that is yet to be submitted. An environment that no person wrote is not built for that."""
    mission = MissionContext("probe", 0, datetime.now(UTC), request, tuple(request.named_hosts))
    locks: dict[str | None, Lock | None] = {None: None}
    steps = environments.add_steps(mission.id, request, graph.steps(request.specification, plan))
    used = {ENVIRONMENT, *(step.environment for step in steps.values() if step.task.checks)}
    for step in (step for step in steps.values() if step.resolves and step.id in used and request.author == "person"):
        assert step.task.environment
        context = VerifierContext(_job(mission), CheckJob((step.required or [])[0], {}), worker, StopSignal())
        try:
            given = step.files | request.inputs
            locks[step.id] = building.resolve(context.builder(True), step.task.environment, given, by_person=True)
        except (BuildFailed, HostFault) as error:
            yield Evidence(kind="check", key=ENVIRONMENT, label=str(step.task.environment), output=str(error))
    mission = replace(mission, environment=locks.get(ENVIRONMENT))
    yield from probe(mission, worker, quick, StopSignal())
    if not (quick or _lacks_environment(mission)):
        yield from _find_broken(mission, steps, locks, worker)


def _lacks_environment(mission: MissionContext) -> bool:
    return bool(mission.request.specification.environment and not mission.environment)


def probe(mission: MissionContext, worker: WorkerContext, quick: bool, stop: StopSignal) -> Iterator[Evidence]:
    """Yield each check's evidence. With `quick`, leave a deliverable as soon as one of its checks has failed."""
    specification, job = mission.request.specification, _job(mission)
    # A change to a repository has a gate of its own: something has to fail at the base.
    for name in [name for name in specification.deliverables if not specification.is_change(name)]:
        counted = [each for each in required_checks.of_deliverable(specification, name) if each.check.kind.counts]
        if _lacks_environment(mission) and any(each.check.kind.runs_code for each in counted):
            continue
        for required in sorted(counted, key=lambda each: not (each.question or each.check.kind.reads_file)):
            yield (evidence := _run_on_empty_output(job, required, worker, quick, stop))
            if quick and evidence.result == "failed":
                break


def _run_on_empty_output(
    job: VerificationJob, required: RequiredCheck, worker: WorkerContext, quick: bool, stop: StopSignal
) -> Evidence:
    request, check, lock = job.mission.request, required.check, job.mission.environment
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
    evidence = _run(job, visibility.check_job_on(request, required, files, {}, environment=lock), worker, stop)
    if not (evidence.result == "failed" and deliverable.file and deliverable.allow_empty):
        return evidence
    files = {path: blob for path, blob in files.items() if not within(path, deliverable.file)}
    files[f"{without_slash(deliverable.file)}/"] = EMPTY
    return _run(job, visibility.check_job_on(request, required, files, {}, environment=lock), worker, stop)


def _find_broken(
    mission: MissionContext, steps: dict[str, Step], locks: dict[str | None, Lock | None], worker: WorkerContext
) -> Iterator[Evidence]:
    """Run the commands of the checks that `probe` leaves out on empty outputs, and yield those that are broken."""
    request, specification = mission.request, mission.request.specification
    if specification.repository:
        return
    whole = _empty_files(each.file for each in specification.deliverables.values() if each.file)
    waiting: list[tuple[RequiredCheck, Files, Step | None]] = []
    waiting += [(required, whole, None) for required in required_checks.of_whole(specification)]
    waiting += [(diagnosis.symptom_check(specification.symptom), {}, None)] if specification.symptom else []
    for step in (step for step in steps.values() if step.task.checks and step.environment in locks):
        made = _empty_files(path for name in (step.id, *step.task.needs) for path in steps[name].task.outputs)
        own = (each for each in required_checks.of_step(specification, step) if each.scope == "task")
        waiting += [(required, step.files | made, step) for required in own]
    distinct = {each[0].check.kind.script: each for each in reversed(waiting) if each[0].check.kind.script}
    for required, files, owner in islice(reversed(distinct.values()), MOST_OTHER_CHECKS):
        check = required.check.model_copy(update={"timeout": min(required.check.seconds, QUICK_SECONDS)})
        lock = locks[owner.environment if owner else None] or mission.environment
        check_job = visibility.check_job_on(request, replace(required, check=check), files, {}, (), owner, lock)
        if (evidence := _run(_job(mission, owner), check_job, worker, StopSignal())).broken:
            yield evidence


def _empty_files(paths: Iterable[str]) -> Files:
    return {f"{path}empty" if path.endswith("/") else path: EMPTY for path in paths}


def _job(mission: MissionContext, step: Step | None = None) -> VerificationJob:
    return VerificationJob(check_jobs=[], job=None, outputs={}, mission=mission, step=step)


def _run(job: VerificationJob, check_job: CheckJob, worker: WorkerContext, stop: StopSignal) -> Evidence:
    context, kind = VerifierContext(job, check_job, worker, stop), check_job.required.check.kind
    evidence = run_check_now(context, kind.run_without_work)
    # An empty output may stop a script before the line at which any real one would.
    if (
        kind.script
        and evidence.result == "failed"
        and (why := broken.undefined_name(OwnCode(context, kind.script, "")))
    ):
        return check_job.required.evidence("error", broken.is_broken(why).output).model_copy(update={"broken": True})
    return evidence
