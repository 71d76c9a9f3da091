"""One attempt at a task, from a fresh folder to a report."""

import copy
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mission.artifacts import Damaged, describe
from mission.git import GitError
from mission.model import change
from mission.model.fleet import Contract
from mission.model.jobs import Job
from mission.model.records import Blob, Files, Report
from mission.model.values import highest, rank, spoken
from mission.plugins import Work
from workers import adapters, outputs, plugins, transcript
from workers.bench import Bench
from workers.coding import applying, custody, revision, worktree
from workers.interrupt import Halt, TimedOut
from workers.limits import OverLimit
from workers.log import Log, readable
from workers.sandbox import INSIDE, NoSandbox, mount_hint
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
def perform(job: Job, bench: Bench, log: Log, halt: Halt) -> Iterator[Performed]:
    began, error = time.monotonic(), None
    with ExitStack() as stack:
        attempt = _Attempt(job, bench, log, halt, stack)
        try:
            attempt.run()
            error = attempt.got.error
        except TimedOut:
            error = f"timed out after {spoken(job.task.timeout)}"
        except applying.InTheWay as question:
            attempt.asked = str(question)
        except (plugins.Raised, outputs.BadOutput, NoSandbox, OverLimit, Damaged, revision.Unusable, GitError) as fault:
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
        usage, said = transcript.read(bench.agent, printed) if job.task.agent and bench.agent else (None, None)
        report = Report(
            outputs=attempt.files,
            exit_code=attempt.exit_code,
            seconds=round(time.monotonic() - began, 3),
            error=error and readable(error, bench.masked),
            question=readable(attempt.asked, bench.masked) or None,
            statement=readable(said or printed, bench.masked, most=2000),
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
    def __init__(self, job: Job, bench: Bench, log: Log, halt: Halt, stack: ExitStack) -> None:
        self._job, self._bench, self._log, self._halt, self._stack = job, bench, log, halt, stack
        self.exit_code: int | None = None
        self.asked: str | bytes = b""
        self.got = adapters.Got()
        self.files: Files = {}
        self.sources: dict[Blob, Path] = {}

    @cached_property
    def aside(self) -> Path:
        """Outside the attempt's folder, where the work could have left a link under any name."""
        return self._stack.enter_context(self._bench.scratch.folder({}, sandboxed=False)).work

    def keep(self, path: Path) -> Blob:
        self.sources[blob := describe(path)] = path
        return blob

    def run(self) -> None:
        job = self._job
        if job.task.adapter in (change.COMBINE_ADAPTER, change.APPLY_ADAPTER):
            self._inserted()
            return
        if job.task.adapter in adapters.ADAPTERS:
            self._built_in()
            return
        laid = worktree.laid(self._bench, job.site, job.files, self._halt, not job.task.uses, job.task.outputs)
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
                custody.take(tree, folder.work, self.aside / "patch", self._bench.known_secrets)
                self.files[job.patch] = self.keep(self.aside / "patch")

    def _inserted(self) -> None:
        job = self._job
        assert job.site.request.base
        with revision.opened(self._bench.scratch, job.site.request.base, job.files, self._halt) as at:
            if job.patch:
                at.write_patch(at.base_tree, self.aside / "patch")
                self.files[job.patch] = self.keep(self.aside / "patch")
            else:
                print(applying.apply(job.site, at), file=self._log.as_text())

    def _built_in(self) -> None:
        self.got = adapters.run(self._job, self._bench, self._halt)
        self._log.write(self.got.said)
        if self.got.output is not None and self._job.task.outputs:
            (self.aside / "output").write_bytes(self.got.output)
            self.files[self._job.task.outputs[0]] = self.keep(self.aside / "output")

    def _command(self, folder: Folder) -> None:
        job, agent = self._job, self._bench.agent if self._job.task.agent else None
        (folder.root / "feedback").write_text(job.feedback, encoding="utf-8")
        if agent:
            agent.furnish(folder, job.briefing)
        environment = {
            **self._bench.secrets,
            **(agent.environment if agent else {}),
            "MISSION_TASK": job.name,
            "MISSION_ATTEMPT": str(job.attempt),
            "MISSION_FEEDBACK": f"{INSIDE}/feedback",
            "MISSION_BLOCKED": f"{INSIDE}/blocked",
            # Or what a script prints would reach `logs --follow` only when it ends.
            "PYTHONUNBUFFERED": "1",
        }
        self.exit_code = (agent or self._bench).sandbox.run(
            agent.command if agent else job.task.run or "",
            folder,
            private=job.site.private,
            halt=self._halt,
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
            secrets=dict(self._bench.secrets),
        )
        said = plugins.call(
            self._bench.plugins.adapters[job.task.adapter], work, self._log, self._halt, job.task.timeout
        )
        if isinstance(said, str):
            print(said, file=self._log.as_text())
