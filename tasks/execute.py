"""A worker's one Celery task: start some attempts, do them, and report."""

import logging
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial

from mission.errors import MissionError, Refused
from mission.ledger import artifacts, leases
from mission.ledger.store import Books, Tokens, among
from mission.model.fleet import Contract
from mission.model.jobs import Job
from mission.model.records import Report
from mission.rules import attempts, handover
from tasks.runtime import Runtime
from tasks.turns import Turn, Turns
from workers.bench import Bench
from workers.interrupt import Halt, Halted
from workers.log import Log, readable
from workers.perform import Performed, objection, perform

log = logging.getLogger(__name__)


class _Late(Exception):
    """No attempt of these is wanted any more."""


def execute(runtime: Runtime, bench: Bench, pool: Contract, tokens: Tokens, as_a_batch: bool) -> None:
    def work(job: Job, output: Log, halt: Halt) -> Performed:
        if refusal := objection(job, pool):
            return Performed(Report(error=f"the worker refused to run it: {refusal}"), {})
        return folders.enter_context(perform(job, bench, output, halt))

    try:
        if jobs := _lease(runtime, tokens) if as_a_batch else _start(runtime, tokens):
            logs = ((job, Log(bench.masked)) for job in jobs)
            turns = [Turn(job.token, partial(work, job, output), output=output) for job, output in logs]
            with ExitStack() as folders:
                Turns(runtime, turns, partial(_record, runtime, bench, tokens), as_a_batch).run()
    except Halted:
        log.info("attempt stopped, as it is no longer wanted", extra={"mission": " ".join(tokens)})
    except MissionError as error:
        log.warning("attempt left to the scheduler: %s", error, extra={"mission": " ".join(tokens)})


def _start(runtime: Runtime, tokens: Tokens) -> list[Job]:
    with runtime.ledger.transaction() as connection:
        books = Books(connection)
        jobs = [
            job
            for state, own in books.lock_attempts(tokens, with_work=True)
            for job in attempts.start(state, own, runtime.name, runtime.lease_seconds)
        ]
        books.write()
    runtime.broker.deliver(*books.states.values())
    return jobs


def _lease(runtime: Runtime, tokens: Tokens) -> list[Job]:
    """One of a batch is recorded as started only once it has, so that the rest can be handed back unspent."""
    with runtime.ledger.transaction(durable=False) as connection:
        taken = leases.take_batch(connection, tokens, attempts.brief_lease_seconds(runtime.lease_seconds))
        return [handover.job(state, attempt) for state, attempt in taken]


def _record(
    runtime: Runtime, bench: Bench, tokens: Tokens, done: dict[str, Performed], going_on: str | None, rest: list[str]
) -> None:
    report = partial(_report, runtime, tokens)
    try:
        report(done, going_on, rest)
    except Refused:
        # Some output can't be stored, and that is the fault of its own attempt alone.
        for token, performed in done.items():
            try:
                report({token: performed})
            except Refused as error:
                report({token: Performed(Report(error=readable(str(error), bench.masked)), {})})
        report({}, going_on, rest)


def _report(
    runtime: Runtime,
    tokens: Tokens,
    done: Mapping[str, Performed],
    going_on: str | None = None,
    rest: Collection[str] = (),
) -> None:
    finished = {mission_id: {each: done[each] for each in own if each in done} for mission_id, own in tokens.items()}
    sources = {
        mission_id: {blob: path for each in own.values() for blob, path in each.sources.items()}
        for mission_id, own in finished.items()
    }
    try:
        with runtime.ledger.transaction() as connection:
            # Before the missions' locks, which a long upload must not hold.
            artifacts.put(connection, sources)
            books = Books(connection)
            for state, own in books.lock_attempts(among(tokens, {*done, going_on, *rest}), with_work=False):
                for token, performed in finished[state.mission.id].items():
                    if performed.report.log and state.attempt(token).status == "running":
                        leases.forget_log(connection, token)
                    attempts.report(state, token, performed.report, runtime.name)
                if going_on and going_on in own:
                    attempts.go_on(state, going_on, runtime.name, runtime.lease_seconds)
                attempts.hand_back(state, [token for token in own if token in rest])
            if not (going_on or any(state.entries for state in books.states.values())):
                # Rolling back leaves nothing of a late worker's, not even its bytes.
                raise _Late
            books.write()
    except _Late:
        if done:
            log.info("attempt stopped, as it is no longer wanted", extra={"mission": " ".join(tokens)})
        return
    runtime.broker.deliver(*books.states.values())
