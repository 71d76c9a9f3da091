"""A verifier's Celery tasks: judge a reported attempt or a whole mission, and dispatch what that frees."""

import logging
from functools import partial

from sqlalchemy import Connection

from mission.errors import MissionError
from mission.ledger import fleet, store
from mission.llm.gateway import Down
from mission.model.jobs import Consultation, Review
from mission.model.records import Evidence
from mission.rules import attempts
from mission.rules.state import State
from scheduler.coordinator import Coordinator
from tasks.consult import consult
from tasks.lease import leased
from tasks.runtime import Runtime, patiently
from workers.bench import Bench
from workers.examine import examine
from workers.interrupt import Halt, Halted

log = logging.getLogger(__name__)


def verify(runtime: Runtime, bench: Bench, coordinator: Coordinator, mission_id: str, tokens: list[str]) -> None:
    for token in tokens:
        try:
            with runtime.ledger.transaction() as connection:
                with store.locked(runtime.ledger, connection, mission_id) as state:
                    reviews = attempts.take(state, [token], runtime.name, runtime.lease_seconds)
                _learn(connection, state)
            runtime.broker.deliver(state)
            for review in reviews:
                with leased(runtime, token, review.take) as halt:
                    _attend(runtime, bench, review, halt)
        except Halted:
            log.info("verification stopped, as it is no longer wanted", extra={"mission": mission_id})
        except MissionError as error:
            log.warning("verification left to the scheduler: %s", error, extra={"mission": mission_id})
    advance(coordinator)


def _attend(runtime: Runtime, bench: Bench, taken: Review | Consultation, halt: Halt) -> None:
    try:
        if isinstance(taken, Consultation):
            consult(runtime, bench.gateway, taken, halt)
        else:
            patiently(partial(_judge, runtime, taken.site.mission, taken, examine(taken, bench, halt)))
    except Down as error:
        patiently(partial(_defer, runtime, taken, error))


def _defer(runtime: Runtime, taken: Review | Consultation, error: Down) -> None:
    with store.changing(runtime.ledger, taken.site.mission) as state:
        attempts.defer(state, taken.token, taken.take, error.outage, error.usage)
    runtime.broker.deliver(state)


def advance(coordinator: Coordinator) -> None:
    try:
        coordinator.advance()
    except MissionError as error:
        log.warning("dispatch left to the next tick: %s", error)


def _judge(runtime: Runtime, mission_id: str, review: Review, findings: list[Evidence]) -> None:
    with runtime.ledger.transaction() as connection:
        with store.locked(runtime.ledger, connection, mission_id) as state:
            attempts.judge(state, review.token, review.take, findings, runtime.name)
        _learn(connection, state)
    runtime.broker.deliver(state)


def _learn(connection: Connection, state: State) -> None:
    if state.entries and state.mission.outcome == "verified":
        fleet.reward(connection, state.mission.id, state.mission.revision)
