"""A worker's one Celery task: start an attempt, do it, and report."""

import logging
from functools import partial

from mission.errors import MissionError, Refused
from mission.ledger import artifacts, leases, store
from mission.model.fleet import Contract
from mission.model.jobs import Job
from mission.model.records import Report
from mission.rules import attempts
from tasks.lease import leased
from tasks.runtime import Runtime, patiently
from workers.bench import Bench
from workers.interrupt import Halted
from workers.log import Log, readable
from workers.perform import Performed, objection, perform

log = logging.getLogger(__name__)


def execute(runtime: Runtime, bench: Bench, pool: Contract, mission_id: str, tokens: list[str]) -> None:
    for token in tokens:
        try:
            with store.changing(runtime.ledger, mission_id) as state:
                jobs = attempts.start(state, [token], runtime.name, runtime.lease_seconds)
            runtime.broker.deliver(state)
            for job in jobs:
                _attempt(runtime, bench, pool, mission_id, job)
        except Halted:
            log.info("attempt stopped, as it is no longer wanted", extra={"mission": mission_id})
        except MissionError as error:
            log.warning("attempt left to the scheduler: %s", error, extra={"mission": mission_id})


def _attempt(runtime: Runtime, bench: Bench, pool: Contract, mission_id: str, job: Job) -> None:
    def report(performed: Performed) -> None:
        patiently(partial(_report, runtime, mission_id, job.token, performed))

    if refusal := objection(job, pool):
        report(Performed(Report(error=f"the worker refused to run it: {refusal}"), {}))
        return
    output = Log(bench.masked)
    with leased(runtime, job.token, output=output) as halt, perform(job, bench, output, halt) as performed:
        try:
            report(performed)
        except Refused as error:
            report(Performed(Report(error=readable(str(error), bench.masked)), {}))


def _report(runtime: Runtime, mission_id: str, token: str, performed: Performed) -> None:
    with runtime.ledger.transaction() as connection:
        # Before the mission's lock, which a long upload must not hold.
        artifacts.put(connection, mission_id, performed.sources)
        with store.locked(runtime.ledger, connection, mission_id) as state:
            attempts.report(state, {token: performed.report})
            if not state.entries:
                # Rolling back leaves nothing of a late worker's, not even its bytes.
                raise Halted
        if performed.report.log:
            leases.forget_log(connection, token)
    runtime.broker.deliver(state)
