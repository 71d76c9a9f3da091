"""Runs one attempt at a task, from its job to its report."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from mission.artifacts import CorruptArtifact
from mission.domain import change
from mission.domain.fleet import Contract
from mission.domain.jobs import Job
from mission.domain.network import RequestRefused, Unreachable
from mission.domain.outages import HostFault, OutageError
from mission.domain.plans import Patch
from mission.domain.records import Blob, Report
from mission.domain.task_kinds import APPLY_ADAPTER, COMBINE_ADAPTER, ENVIRONMENT_ADAPTER, SYMPTOM_ADAPTER
from mission.domain.values import format_duration, highest, rank
from mission.errors import Unavailable
from mission.llm.provider_errors import ModelCallFailed
from mission.system.git import GitError
from workers import reuse
from workers.adapters.task_context import AttemptContext
from workers.coding import applying
from workers.context import WorkerContext
from workers.disk_watch import DiskFilled
from workers.environments.installer import BuildFailed
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, excerpt, readable
from workers.outputs import BadOutput
from workers.patched_repo import PatchedRepo, TreeError
from workers.plugin_host import PluginError
from workers.sandbox.interface import NoSandbox, OverLimit, Unsupported
from workers.sandbox.missing_program import mount_hint
from workers.scratch import ScratchCleaned

# The errors that fail an attempt with their own message.
FAILURES = (PluginError, BadOutput, NoSandbox, OverLimit, DiskFilled, CorruptArtifact, TreeError, GitError)
NO_MODULE = re.compile(rb"^ModuleNotFoundError: No module named .*\n\Z", re.MULTILINE)


def refusal(job: Job, pool: Contract) -> str | None:
    """Say why this pool may not run a job. The worker checks this itself, and doesn't trust the scheduler."""
    agent, request = job.task.kind.named_agent, job.mission.request
    if (offer := pool.offer(job.task.adapter, agent)) is None:
        return f"it has no agent `{agent}`" if agent else f"it has no adapter `{job.task.adapter}`"
    if lacking := {*job.task.requires, *offer.capabilities} - {*pool.capabilities}:
        return f"it lacks the capability `{min(lacking)}`"
    if job.task.adapter == APPLY_ADAPTER and not (request.base and pool.reaches(request.base.location)):
        return "the repository is not among this pool's"
    needed = highest(job.authority, job.task.least_authority, offer.authority)
    if rank(needed) > min(rank(pool.authority), rank(request.specification.ceiling)):
        return f"the task needs `{needed}`, which this pool or the mission does not allow"
    if (job.task.approval or pool.asks(needed, job.merging)) and not job.approved:
        return "the task has not been approved"
    return None


@contextmanager
def run_attempt(
    job: Job,
    worker: WorkerContext,
    log: Log,
    stop: StopSignal,
    paths: dict[Blob, Path],
    earlier: reuse.EarlierWork | None = None,
) -> Iterator[Report]:
    """Run a job and yield its report. `paths` is told where each of the report's blobs is, until the block ends.

    With `earlier`, the report has its reuse key, and may be that of an earlier attempt with the same one.
    """
    if agent := job.task.kind.named_agent:
        worker = replace(worker, agent=worker.agents[agent])
    began = time.monotonic()
    key, taken = earlier.find(job, worker) if earlier else (None, None)
    if taken:
        yield taken.model_copy(update={"seconds": round(time.monotonic() - began, 3)})
        return
    try:
        disk_mishap = worker.scratch.watch()
    except HostFault as fault:
        yield Report(outage=fault.outage)
        return
    with ExitStack() as cleanup:
        context = AttemptContext(job, worker, log, stop, cleanup)
        report = _run(context)
        context.collect_unfinished()
        if spoilt := _spoilt_report(report, disk_mishap()):
            # At once, as the ledger may need that room to take the report.
            cleanup.close()
            spoilt = context.agent_run.account_for(spoilt) if context.agent_run else spoilt
            statement = excerpt(log.finish(), worker.masked, most=2000)
            yield spoilt.model_copy(update={"seconds": round(time.monotonic() - began, 3), "statement": statement})
            return
        if report.exit_code:
            log.write(mount_hint(log.finish()).encode())
            if NO_MODULE.search(log.finish()[-1000:]) and not job.mission.request.base:
                log.write(b"If that is a package, list it in `environment: {pip: [...]}`.\n")
        log_blob = None
        if printed := log.finish():
            # On a full disk, the report still has the log's start and end.
            with suppress(OSError):
                log_blob = context.stage_bytes(printed)
        report = context.agent_run.account_for(report) if context.agent_run else report
        measured = {
            "outputs": context.outputs,
            "seconds": round(time.monotonic() - began, 3),
            "error": report.error and readable(report.error, worker.masked),
            "question": readable(report.question or context.question(), worker.masked) or None,
            "statement": readable(report.statement, worker.masked, 2000) or excerpt(printed, worker.masked, 2000),
            "log": log_blob,
            "sandbox": worker.sandbox.name if context.has_run_commands else None,
            "key": key or (reuse.key(job, worker, time.monotonic() - began) if earlier else None),
            "refused_hosts": [readable(each, worker.masked) for each in context.refused_hosts],
        }
        context.hand_back_tree()
        paths |= context.paths
        if not context.paths:
            # Nothing in its folders is wanted, so the next attempt can reuse them.
            cleanup.close()
        yield report.model_copy(update=measured)


def _spoilt_report(report: Report, mishap: DiskFilled | HostFault | None) -> Report | None:
    """Return what to report in place of `report`, if the disk has filled or was cleaned under the work."""
    if isinstance(mishap, DiskFilled):
        return Report(error=str(mishap), exit_code=report.exit_code, usage=report.usage)
    # Work that got through a full disk is left for its checks to judge.
    if mishap and (report.exit_code or report.error or isinstance(mishap, ScratchCleaned)):
        return Report(outage=mishap.outage, usage=report.usage)
    return None


def _run(context: AttemptContext) -> Report:
    task, report = context.job.task, Report()
    try:
        is_given = context.mission.request.existing_change and context.job.patch and change.EXISTING in context.files
        report = (_take if is_given else INSERTED_ADAPTERS.get(task.adapter, task.kind.run))(context)
        if not context.question().strip():
            context.collect_outputs(failed=bool(report.exit_code or report.error or report.outage))
        return report
    except applying.NeedsOperator as question:
        return Report(question=str(question), outdated=isinstance(question, applying.BranchMoved))
    except BuildFailed as failure:
        # A question counts against no task, and no group tolerates it.
        return Report(question=f"Its worker lacks its environment; mend that, and run `mission retry`. Here {failure}")
    except Unsupported as lack:
        return Report(question=f"Its worker's sandbox can't run it; mend that, and run `mission retry`. Here {lack}")
    except OutageError as down:
        context.log(str(down).encode())
        return Report(outage=down.outage, usage=down.usage[0] if down.usage else None)
    except ModelCallFailed as failure:
        return Report(error=str(failure), usage=failure.usage, shortfall=failure.shortfall)
    except TimedOut:
        error = f"timed out after {format_duration(task.timeout)}"
    except (*FAILURES, Unreachable, RequestRefused) as failure:
        error = str(failure)
    except OSError as failure:
        error = f"its folder could not be made: {failure}"
    except Unavailable:
        # The ledger's outage is no fault of the task's, so the attempt is left to the scheduler.
        raise
    except Exception as failure:
        error = context.output.write_traceback(failure)
    return report.model_copy(update={"error": error})


def _combine(context: AttemptContext) -> Report:
    with context.repo() as repo:
        return _output_patch(context, repo, repo.base_tree)


def _take(context: AttemptContext) -> Report:
    """Apply an existing change with no folder, from which a patch would be taken without the files that git ignores."""
    with context.repo() as repo:
        before = repo.tree
        repo.apply(context.worker.scratch, {Patch(context.job.name, change.EXISTING): context.files[change.EXISTING]})
        return _output_patch(context, repo, before)


def _output_patch(context: AttemptContext, repo: PatchedRepo, since: str) -> Report:
    repo.write_patch(since, file := context.spare_path())
    context.outputs[context.job.patch or ""] = context.stage(file)
    return Report()


def _apply(context: AttemptContext) -> Report:
    with context.repo() as repo:
        print(applying.apply(context.mission, repo), file=context.output.as_text())
    return Report()


# The work of the tasks that Mission adds to a plan. Of the first two, only the verdict matters.
INSERTED_ADAPTERS: dict[str, Callable[[AttemptContext], Report]] = {
    SYMPTOM_ADAPTER: lambda context: Report(),
    ENVIRONMENT_ADAPTER: lambda context: Report(),
    COMBINE_ADAPTER: _combine,
    APPLY_ADAPTER: _apply,
}
