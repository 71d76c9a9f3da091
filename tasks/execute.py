"""A worker's one Celery task: start some attempts, do them, and report."""

import logging
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from mission.domain.fleet import Contract
from mission.domain.jobs import Job
from mission.domain.records import Blob, Report
from mission.errors import MissionError, Refused
from mission.ledger import leases, live_logs
from mission.ledger.unit_of_work import Tokens, UnitOfWork, filter_tokens
from mission.rules.handoff import job_builder
from mission.rules.lifecycle import attempt_commands
from tasks.batch_runner import BatchRunner, Turn
from tasks.runtime import Runtime
from workers.adapters.attempt import refusal, run_attempt
from workers.context import WorkerContext
from workers.interrupt import Stopped, StopSignal
from workers.output_log import Log, readable

# For each attempt's token, where its report's blobs are.
Paths = dict[str, dict[Blob, Path]]

log = logging.getLogger(__name__)


class _Late(Exception):
    """No attempt of these is wanted any more."""


def execute(runtime: Runtime, context: WorkerContext, pool: Contract, tokens: Tokens, as_a_batch: bool) -> None:
    paths: Paths = {}

    def work(job: Job, output: Log, stop: StopSignal) -> Report:
        if reason := refusal(job, pool):
            return Report(error=f"the worker refused to run it: {reason}")
        return folders.enter_context(run_attempt(job, context, output, stop, paths.setdefault(job.token, {})))

    try:
        if jobs := _lease(runtime, tokens) if as_a_batch else _start(runtime, tokens):
            logs = ((job, Log(context.masked)) for job in jobs)
            turns = [Turn(job.token, partial(work, job, output), output=output) for job, output in logs]
            with ExitStack() as folders:
                BatchRunner(runtime, turns, partial(_record, runtime, context, tokens, paths), as_a_batch).run()
    except Stopped:
        log.info("attempt stopped, as it is no longer wanted", extra={"mission": " ".join(tokens)})
    except MissionError as error:
        log.warning("attempt left to the scheduler: %s", error, extra={"mission": " ".join(tokens)})


def _start(runtime: Runtime, tokens: Tokens) -> list[Job]:
    with runtime.ledger.transaction() as connection:
        unit = UnitOfWork(connection)
        jobs = [
            job_builder.job(state, attempt)
            for state, own in unit.lock_attempts(tokens, with_work=True)
            for attempt in attempt_commands.start(state, own, runtime.name, runtime.lease_seconds)
        ]
        unit.flush()
    runtime.broker.deliver(*unit.states.values())
    return jobs


def _lease(runtime: Runtime, tokens: Tokens) -> list[Job]:
    """One of a batch is recorded as started only once it has, so that the rest can be handed back unspent."""
    with runtime.ledger.transaction(durable=False) as connection:
        taken = leases.take_batch(connection, tokens, attempt_commands.brief_lease_seconds(runtime.lease_seconds))
        return [job_builder.job(state, attempt) for state, attempt in taken]


def _record(
    runtime: Runtime,
    context: WorkerContext,
    tokens: Tokens,
    paths: Paths,
    done: dict[str, Report],
    going_on: str | None,
    rest: list[str],
) -> None:
    report = partial(_report, runtime, tokens, paths)
    try:
        report(done, going_on, rest)
    except Refused:
        # Some output can't be stored, and that is the fault of its own attempt alone.
        for token, performed in done.items():
            try:
                report({token: performed})
            except Refused as error:
                paths.pop(token, None)
                report({token: Report(error=readable(str(error), context.masked))})
        report({}, going_on, rest)


def _report(
    runtime: Runtime,
    tokens: Tokens,
    paths: Paths,
    done: Mapping[str, Report],
    going_on: str | None = None,
    rest: Collection[str] = (),
) -> None:
    finished = {mission_id: {each: done[each] for each in own if each in done} for mission_id, own in tokens.items()}
    sources = {
        mission_id: {blob: path for each in own for blob, path in paths.get(each, {}).items()}
        for mission_id, own in finished.items()
    }
    try:
        with runtime.ledger.transaction() as connection:
            # Before the missions' locks, which a long upload must not hold.
            runtime.ledger.artifacts.put(connection, sources)
            unit = UnitOfWork(connection)
            for state, own in unit.lock_attempts(filter_tokens(tokens, {*done, going_on, *rest}), with_work=False):
                for token, performed in finished[state.mission.id].items():
                    if performed.log and state.attempt(token).status == "running":
                        live_logs.delete(connection, token)
                    attempt_commands.report(state, token, performed, runtime.name)
                if going_on and going_on in own:
                    attempt_commands.mark_started(state, going_on, runtime.name, runtime.lease_seconds)
                attempt_commands.release_leases(state, [token for token in own if token in rest])
            if not (going_on or any(state.entries for state in unit.states.values())):
                # Rolling back leaves nothing of a late worker's, not even its bytes.
                raise _Late
            unit.flush()
    except _Late:
        if done:
            log.info("attempt stopped, as it is no longer wanted", extra={"mission": " ".join(tokens)})
        return
    runtime.broker.deliver(*unit.states.values())
