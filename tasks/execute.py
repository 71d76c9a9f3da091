"""A worker's one Celery task: start some attempts, do them, and report."""

import logging
from contextlib import ExitStack
from functools import partial

from mission.errors import MissionError, Refused
from mission.ledger import artifacts, leases, store
from mission.model.fleet import Contract
from mission.model.jobs import Job
from mission.model.records import Report
from mission.rules import attempts
from tasks.runtime import Runtime
from tasks.turns import Turn, Turns
from workers.bench import Bench
from workers.interrupt import Halt, Halted
from workers.log import Log, readable
from workers.perform import Performed, objection, perform

log = logging.getLogger(__name__)


class _Late(Exception):
    """No attempt of these is wanted any more."""


def execute(runtime: Runtime, bench: Bench, pool: Contract, mission_id: str, tokens: list[str]) -> None:
    def work(job: Job, output: Log, halt: Halt) -> Performed:
        if refusal := objection(job, pool):
            return Performed(Report(error=f"the worker refused to run it: {refusal}"), {})
        return folders.enter_context(perform(job, bench, output, halt))

    try:
        start = partial(attempts.start, tokens=tokens, worker=runtime.name, lease_seconds=runtime.lease_seconds)
        if (jobs := store.leased(runtime.ledger, mission_id, tokens, start) if tokens[1:] else None) is None:
            with store.changing(runtime.ledger, mission_id) as state:
                jobs = start(state)
            runtime.broker.deliver(state)
        record = partial(_record, runtime, bench, mission_id)
        for together in [jobs] if jobs and all(job.brief for job in jobs) else [[job] for job in jobs]:
            logs = ((job, Log(bench.masked)) for job in together)
            turns = [Turn(job.token, partial(work, job, output), output=output) for job, output in logs]
            with ExitStack() as folders:
                Turns(runtime, turns, record, together[0].brief).run()
    except Halted:
        log.info("attempt stopped, as it is no longer wanted", extra={"mission": mission_id})
    except MissionError as error:
        log.warning("attempt left to the scheduler: %s", error, extra={"mission": mission_id})


def _record(
    runtime: Runtime, bench: Bench, mission_id: str, done: dict[str, Performed], going_on: str | None, rest: list[str]
) -> None:
    try:
        _report(runtime, mission_id, done, going_on, rest)
    except Refused:
        # Some output can't be stored, and that is the fault of its own attempt alone.
        for token, performed in done.items():
            try:
                _report(runtime, mission_id, {token: performed}, None, [])
            except Refused as error:
                failed = Performed(Report(error=readable(str(error), bench.masked)), {})
                _report(runtime, mission_id, {token: failed}, None, [])
        _report(runtime, mission_id, {}, going_on, rest)


def _report(
    runtime: Runtime, mission_id: str, done: dict[str, Performed], going_on: str | None, rest: list[str]
) -> None:
    try:
        with runtime.ledger.transaction() as connection:
            # Before the mission's lock, which a long upload must not hold.
            artifacts.put(
                connection, mission_id, {blob: path for each in done.values() for blob, path in each.sources.items()}
            )
            with store.locked(runtime.ledger, connection, mission_id) as state:
                followed = [each.token for each in state.attempts(done) if each.status == "running"]
                attempts.report(state, {token: each.report for token, each in done.items()}, runtime.name)
                if going_on:
                    attempts.go_on(state, going_on, rest, runtime.name, runtime.lease_seconds)
                elif not state.entries:
                    # Rolling back leaves nothing of a late worker's, not even its bytes.
                    raise _Late
            for token in followed:
                if done[token].report.log:
                    leases.forget_log(connection, token)
    except _Late:
        if done:
            log.info("attempt stopped, as it is no longer wanted", extra={"mission": mission_id})
        return
    runtime.broker.deliver(state)
