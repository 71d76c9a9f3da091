"""One attempt at a task, from a fresh folder to a report."""

import copy
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mission.artifacts import CorruptArtifact, describe
from mission.domain import change
from mission.domain.fleet import Contract
from mission.domain.jobs import Job
from mission.domain.records import Blob, Files, Report
from mission.domain.values import format_duration, highest, rank
from mission.plugins import Work
from mission.system.git import GitError
from workers.adapters import outputs, task_context, transcript
from workers.coding import applying, patch_capture, revision, worktree
from workers.context import WorkerContext
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, readable
from workers.plugins import loader
from workers.sandbox.host_view import mount_hint
from workers.sandbox.interface import NoSandbox
from workers.sandbox.limits import OverLimit
from workers.scratch import Folder


@dataclass(frozen=True)
class Performed:
    report: Report
    # Where each blob of the report is, until the folder is taken down.
    sources: dict[Blob, Path]


def objection(job: Job, pool: Contract) -> str | None:
    """The worker's own check of what the scheduler sent it."""
    offer, request = pool.adapters.get(job.task.adapter), job.site.request
    if offer is None:
        return f"it has no adapter `{job.task.adapter}`"
    if lacking := {*job.task.requires, *offer.capabilities} - {*pool.capabilities}:
        return f"it lacks the capability `{min(lacking)}`"
    if job.task.adapter == change.APPLY_ADAPTER and not (request.base and pool.reaches(request.base.location)):
        return "the repository is not among this pool's"
    needed = highest(job.authority, job.task.least_authority, offer.authority)
    if rank(needed) > min(rank(pool.authority), rank(request.specification.ceiling)):
        return f"the task needs `{needed}`, which this pool or the mission does not allow"
    if (job.task.approval or pool.asks(needed, job.merging)) and not job.approved:
        return "the task has not been approved"
    return None


@contextmanager
def perform(job: Job, context: WorkerContext, log: Log, stop: StopSignal) -> Iterator[Performed]:
    began, error = time.monotonic(), None
    with ExitStack() as stack:
        attempt = _Attempt(job, context, log, stop, stack)
        try:
            attempt.run()
            error = attempt.got.error
        except TimedOut:
            error = f"timed out after {format_duration(job.task.timeout)}"
        except applying.InTheWay as question:
            attempt.asked = str(question)
        except (
            loader.Raised,
            outputs.BadOutput,
            NoSandbox,
            OverLimit,
            CorruptArtifact,
            revision.Unusable,
            GitError,
        ) as fault:
            error = str(fault)
        except OSError as fault:
            error = f"its folder could not be made: {fault}"
        if attempt.exit_code:
            log.write(mount_hint(log.finish()).encode())
        log_blob = None
        if printed := log.finish():
            # On a full disk, the report still has the log's start and end.
            with suppress(OSError):
                (attempt.aside / "log").write_bytes(printed)
                log_blob = attempt.keep(attempt.aside / "log")
        usage, said = transcript.read(context.agent, printed) if job.task.agent and context.agent else (None, None)
        report = Report(
            outputs=attempt.files,
            exit_code=attempt.exit_code,
            seconds=round(time.monotonic() - began, 3),
            error=error and readable(error, context.masked),
            question=readable(attempt.asked, context.masked) or None,
            statement=readable(said or printed, context.masked, most=2000),
            log=log_blob,
            usage=usage or attempt.got.usage,
            observation=attempt.got.observation,
            receipt=attempt.got.receipt,
            outage=attempt.got.outage,
        )
        if not attempt.sources:
            # Nothing in its folders is wanted, so the next of its batch can have them.
            stack.close()
        yield Performed(report, attempt.sources)


class _Attempt:
    def __init__(self, job: Job, context: WorkerContext, log: Log, stop: StopSignal, stack: ExitStack) -> None:
        self._job, self._context, self._log, self._stop, self._stack = job, context, log, stop, stack
        self.exit_code: int | None = None
        self.asked: str | bytes = b""
        self.got = task_context.Got()
        self.files: Files = {}
        self.sources: dict[Blob, Path] = {}

    @cached_property
    def aside(self) -> Path:
        """Outside the attempt's folder, where the work could have left a link under any name."""
        return self._stack.enter_context(self._context.scratch.folder({}, sandboxed=False)).work

    def keep(self, path: Path) -> Blob:
        self.sources[blob := describe(path)] = path
        return blob

    def run(self) -> None:
        job = self._job
        if job.task.adapter in (change.COMBINE_ADAPTER, change.APPLY_ADAPTER):
            self._inserted()
            return
        if job.task.adapter in task_context.ADAPTERS:
            self._built_in()
            return
        laid = worktree.laid(self._context, job.site, job.files, self._stop, not job.task.uses, job.task.outputs)
        folder, tree = self._stack.enter_context(laid)
        for path in job.task.outputs:
            (folder.work / path).parent.mkdir(parents=True, exist_ok=True)
        try:
            self._plugin(folder) if job.task.uses else self._command(folder)
        finally:
            self.asked = outputs.question(folder.root / "blocked")
        if self.asked.strip():
            return
        self.files = outputs.collect(folder.work, job.task.outputs)
        self.sources |= {blob: folder.work / path for path, blob in self.files.items()}
        if job.patch and tree:
            # After a failure the patch is only there to be looked at, and the failure is what has to be told.
            with suppress(*([revision.Unusable] if self.exit_code else [])):
                patch_capture.take(tree, folder.work, self.aside / "patch", self._context.known_secrets)
                self.files[job.patch] = self.keep(self.aside / "patch")

    def _inserted(self) -> None:
        job = self._job
        assert job.site.request.base
        with revision.opened(self._context.scratch, job.site.request.base, job.files, self._stop) as at:
            if job.patch:
                at.write_patch(at.base_tree, self.aside / "patch")
                self.files[job.patch] = self.keep(self.aside / "patch")
            else:
                print(applying.apply(job.site, at), file=self._log.as_text())

    def _built_in(self) -> None:
        self.got = task_context.run(self._job, self._context, self._stop)
        self._log.write(self.got.said)
        if self.got.output is not None and self._job.task.outputs:
            (self.aside / "output").write_bytes(self.got.output)
            self.files[self._job.task.outputs[0]] = self.keep(self.aside / "output")

    def _command(self, folder: Folder) -> None:
        job, agent = self._job, self._context.agent if self._job.task.agent else None
        (folder.root / "feedback").write_text(job.feedback, encoding="utf-8")
        if agent:
            agent.write_files(folder, job.briefing)
        root = self._context.sandbox.path_of(folder)
        environment = {
            **self._context.secrets,
            **(agent.environment(folder) if agent else {}),
            "MISSION_TASK": job.name,
            "MISSION_ATTEMPT": str(job.attempt),
            "MISSION_FEEDBACK": f"{root}/feedback",
            "MISSION_BLOCKED": f"{root}/blocked",
            # Or what a script prints would reach `logs --follow` only when it ends.
            "PYTHONUNBUFFERED": "1",
        }
        self.exit_code = (agent or self._context).sandbox.run(
            agent.command(folder) if agent else job.task.run or "",
            folder,
            private=job.site.private,
            stop=self._stop,
            seconds=job.task.timeout,
            stdout=self._log.write,
            environment=environment,
            network=bool(agent.table.network) if agent else job.task.network,
        )

    def _plugin(self, folder: Folder) -> None:
        job = self._job
        work = Work(
            folder=folder.work,
            params=copy.deepcopy(job.task.params),
            attempt=job.attempt,
            feedback=job.feedback,
            id=job.name,
            blocked=folder.root / "blocked",
            secrets=dict(self._context.secrets),
        )
        said = loader.call(
            self._context.plugins.adapters[job.task.adapter], work, self._log, self._stop, job.task.timeout
        )
        if isinstance(said, str):
            print(said, file=self._log.as_text())
