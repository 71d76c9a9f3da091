"""A verifier's Celery tasks: judge reported attempts or a whole mission, and dispatch what that frees."""

import logging
from functools import partial

from mission.errors import MissionError
from mission.ledger import fleet, store
from mission.ledger.connection import Connection
from mission.llm.gateway import Down
from mission.model.jobs import Consultation, Review
from mission.model.records import Evidence
from mission.rules import attempts
from mission.rules.state import State
from scheduler.coordinator import Coordinator
from tasks.consult import consult
from tasks.runtime import Runtime, patiently
from tasks.turns import Turn, Turns
from workers.bench import Bench
from workers.examine import examine
from workers.interrupt import Halted

log = logging.getLogger(__name__)


def verify(runtime: Runtime, bench: Bench, coordinator: Coordinator, mission_id: str, tokens: list[str]) -> None:
    try:
        with runtime.ledger.transaction() as connection:
            with store.locked(runtime.ledger, connection, mission_id) as state:
                taken = attempts.take(state, tokens, runtime.name, runtime.lease_seconds)
            _learn(connection, state)
        runtime.broker.deliver(state)
        if brief := [each for each in taken if isinstance(each, Review) and each.brief]:
            _review(runtime, bench, brief)
        for each in taken:
            if isinstance(each, Consultation) or not each.brief:
                _attend(runtime, bench, each)
    except Halted:
        log.info("verification stopped, as it is no longer wanted", extra={"mission": mission_id})
    except MissionError as error:
        log.warning("verification left to the scheduler: %s", error, extra={"mission": mission_id})
    advance(coordinator)


def advance(coordinator: Coordinator) -> None:
    try:
        coordinator.advance()
    except MissionError as error:
        log.warning("dispatch left to the next tick: %s", error)


def _attend(runtime: Runtime, bench: Bench, taken: Review | Consultation) -> None:
    try:
        consult(runtime, bench.gateway, taken) if isinstance(taken, Consultation) else _review(runtime, bench, [taken])
    except Down as error:
        patiently(partial(_defer, runtime, taken, error))


def _review(runtime: Runtime, bench: Bench, reviews: list[Review]) -> None:
    turns = [Turn(review.token, partial(examine, review, bench), review.take) for review in reviews]
    takes = {review.token: review.take for review in reviews}
    Turns(runtime, turns, partial(_judge, runtime, reviews[0].site.mission, takes), reviews[0].brief).run()


def _defer(runtime: Runtime, taken: Review | Consultation, error: Down) -> None:
    with store.changing(runtime.ledger, taken.site.mission) as state:
        attempts.defer(state, taken.token, taken.take, error.outage, error.usage)
    runtime.broker.deliver(state)


def _judge(
    runtime: Runtime,
    mission_id: str,
    takes: dict[str, int],
    findings: dict[str, list[Evidence]],
    going_on: str | None,
    rest: list[str],
) -> None:
    with runtime.ledger.transaction() as connection:
        with store.locked(runtime.ledger, connection, mission_id) as state:
            state.gather([each.task for each in state.attempts(takes) if each.task], dependents=True)
            for token, found in findings.items():
                attempts.judge(state, token, takes[token], found, runtime.name)
            if going_on:
                attempts.check_on(
                    state, going_on, {token: takes[token] for token in (going_on, *rest)}, runtime.lease_seconds
                )
        _learn(connection, state)
    runtime.broker.deliver(state)


def _learn(connection: Connection, state: State) -> None:
    if state.entries and state.mission.outcome == "verified":
        fleet.reward(connection, state.mission.id, state.mission.revision)
