"""A worker's one Celery task: start some attempts, do them, and report."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mission.domain.fleet import Contract
from mission.domain.jobs import Job
from mission.domain.outages import HostFault, StoreFault
from mission.domain.records import Blob, Report
from mission.errors import NoRoom, Refused
from mission.ledger import leases, reuse_index
from mission.ledger.unit_of_work import Tokens, committed
from mission.rules.jobs import job_builder
from mission.rules.lifecycle import attempt_commands
from mission.system.disk import Room
from tasks.batch_runner import BatchItem, BatchResult, BatchRunner, log_if_given_up
from tasks.runtime import RETRY_SECONDS, Runtime, retry_while_unavailable
from tasks.spending import metered
from workers.adapters.attempt import refusal, run_attempt
from workers.context import WorkerContext
from workers.interrupt import Stopped, StopSignal
from workers.output_log import Log, readable
from workers.reuse import EarlierWork

# If the ledger has no room for smaller outputs, that is not their task's doing.
LARGE_BYTES = 16 * 2**20

# For each attempt's token, where its report's blobs are.
Paths = dict[str, dict[Blob, Path]]


@dataclass(frozen=True)
class Worker:
    runtime: Runtime
    context: WorkerContext
    pool: Contract

    def execute(self, tokens: Tokens, batched: bool) -> None:
        paths: Paths = {}

        def work(job: Job, output: Log, stop: StopSignal) -> Report:
            if reason := refusal(job, self.pool):
                return Report(error=f"the worker refused to run it: {reason}")
            own = paths.setdefault(job.token, {})
            context = metered(self.context, self.runtime, job.mission, job.token, epoch=0)
            return folders.enter_context(run_attempt(job, context, output, stop, own, earlier))

        with log_if_given_up("attempt", tokens), ExitStack() as folders:
            jobs = self._take(tokens, batched)
            earlier = EarlierWork(jobs, self._take_earlier)
            logs = ((job, Log(self.context.masked)) for job in jobs)
            if items := [BatchItem(job.token, partial(work, job, output), output=output) for job, output in logs]:
                BatchRunner(self.runtime, items, partial(self._report, tokens, paths)).run(batched)

    def _take_earlier(self, wanted: Sequence[tuple[Job, str]]) -> dict[str, Report]:
        allowed = [(job, key) for job, key in wanted if not refusal(job, self.pool)]

        def look_up() -> dict[str, Report]:
            with self.runtime.ledger.transaction() as session:
                return reuse_index.take(session, allowed, self.pool.pool)

        return retry_while_unavailable(look_up)

    def _take(self, tokens: Tokens, batched: bool) -> list[Job]:
        """Start an attempt. A batch is only leased, so that what it doesn't reach can be handed back at no cost."""
        runtime = self.runtime
        if batched:
            with runtime.ledger.transaction(durable=False) as session:
                return [job_builder.job(*taken) for taken in leases.take_batch(session, tokens, runtime.lease_seconds)]
        with committed(runtime.ledger, then=runtime.broker.deliver) as unit:
            return [
                job_builder.job(state, attempt)
                for state, own in unit.lock_attempts(tokens, with_work=True)
                for attempt in attempt_commands.start(state, own, runtime.name, runtime.lease_seconds)
            ]

    def _report(self, tokens: Tokens, paths: Paths, result: BatchResult[Report]) -> None:
        try:
            self._commit(tokens, paths, result)
        except (Refused, NoRoom, StoreFault):
            # Some output can't be stored, and that is a matter for its own attempt alone.
            for token, report in result.finished.items():
                with suppress(Stopped):
                    try:
                        self._commit_when_stored(tokens, paths, token, report)
                    except (Refused, NoRoom, StoreFault) as error:
                        self._commit(
                            tokens, {}, BatchResult({token: self._unstored(report, paths.get(token, {}), error)})
                        )
            if result.running:
                self._commit(tokens, paths, result._replace(finished={}))

    def _commit_when_stored(self, tokens: Tokens, paths: Paths, token: str, report: Report) -> None:
        """Wait for the artifact store for as long as it would take to do the work again."""
        deadline = time.monotonic() + (report.seconds or 0)
        while True:
            try:
                return self._commit(tokens, paths, BatchResult({token: report}))
            except StoreFault:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(RETRY_SECONDS)

    def _unstored(self, report: Report, files: dict[Blob, Path], error: Refused | NoRoom | StoreFault) -> Report:
        """Return what to report in place of outputs that couldn't be stored, or raise to wait and try again."""
        problem = readable(str(error), self.context.masked)
        if isinstance(error, StoreFault):
            return Report(outage=StoreFault(problem).outage, usage=report.usage)
        if isinstance(error, NoRoom):
            size, room = sum(blob.size for blob in files), Room.at(self.context.scratch.root)
            if size < LARGE_BYTES or (self.runtime.local and room.free + size < room.least):
                raise error
            problem = f"the ledger has no room for its outputs: {problem}"
        elif self.context.scratch.lacks(files.values()):
            return Report(outage=HostFault(f"its folder was cleaned: {problem}").outage, usage=report.usage)
        return Report(error=problem, usage=report.usage)

    def _commit(self, tokens: Tokens, paths: Paths, result: BatchResult[Report]) -> None:
        """Store the reports and their bytes in one transaction, or raise Stopped if none of them is wanted any more."""
        runtime, finished = self.runtime, result.finished
        sources = {
            owner: {blob: path for each in own if each in finished for blob, path in paths.get(each, {}).items()}
            for owner, own in tokens.items()
        }
        with committed(runtime.ledger, then=runtime.broker.deliver) as unit:
            # Before the missions' locks, which a long upload must not hold.
            runtime.ledger.artifacts.put(unit.session, sources)
            for state, own in unit.lock_attempts(result.select(tokens), with_work=False):
                for token in own:
                    if report := finished.get(token):
                        if report.log and state.attempt(token).status == "running":
                            leases.delete_log(unit.session, token)
                        attempt_commands.report(state, token, report, runtime.name)
                    elif token == result.running:
                        attempt_commands.mark_started(state, token, runtime.name, runtime.lease_seconds)
                    else:
                        attempt_commands.release_leases(state, [token])
            if not (result.running or any(state.entries for state in unit.states.values())):
                # Rolling back leaves nothing of a late worker's, not even its bytes.
                raise Stopped
