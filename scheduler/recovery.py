"""What only the passing of time shows: leases that ran out, messages that were lost, pools that came or went."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

from mission.broker import Broker, Message
from mission.domain.fleet import Policy, policy
from mission.domain.records import Blocker, Demand
from mission.errors import Unavailable
from mission.ledger import membership, scheduling, unit_of_work
from mission.ledger.connection import Ledger
from mission.ledger.scheduling import InFlightAttempt
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import settle
from mission.rules.state import State
from scheduler.routing import Capacity, routes

log = logging.getLogger(__name__)


def recover(ledger: Ledger, broker: Broker, patience_seconds: float, trust_leases: bool) -> bool:
    """Whether there may be anything to dispatch."""
    with ledger.transaction(snapshot=True) as connection:
        members, running = membership.members(connection), scheduling.any_running(connection)
        moving = scheduling.in_flight_attempts(connection)
        capacity = Capacity(members, scheduling.slots_in_use(connection) if moving else [])
        blocked = scheduling.blocked_demands(connection)
        overdue = scheduling.overdue_missions(connection)
        unplanned = scheduling.missions_awaiting_model(connection) if capacity.has_model else []
    if (rules := policy(members)) is None:
        return False

    for mission_id in overdue:
        _change(ledger, broker, mission_id, settle)
    for mission_id in unplanned:
        _change(ledger, broker, mission_id, scheduler_commands.model_arrived)
    if not trust_leases:
        moving = [each for each in moving if not each.lease_until]
    expired = [each for each in moving if each.status == "running" and not each.leased]
    _take_back(ledger, broker, expired, scheduler_commands.reclaim)
    stranded = set(_stranded(moving, capacity, rules, patience_seconds))
    stranded |= {each for each in moving if each.status == "claimed" and each.lapsed}
    _take_back(ledger, broker, stranded, scheduler_commands.release)
    for demand, before in blocked.items():
        found = routes(demand, capacity, rules)
        if found != before:
            running = True
            _review_blocker(ledger, broker, demand, found if isinstance(found, Blocker) else None)
    _resend(ledger, broker, [each for each in moving if each not in stranded], patience_seconds)
    return running


def _change(ledger: Ledger, broker: Broker, mission_id: str, rule: Callable[[State], None]) -> None:
    with unit_of_work.change_mission(ledger, mission_id) as state:
        rule(state)
    broker.deliver(state)


def _take_back(
    ledger: Ledger, broker: Broker, attempts: Iterable[InFlightAttempt], rule: Callable[[State, Collection[str]], None]
) -> None:
    tokens: dict[str, list[str]] = {}
    for attempt in attempts:
        tokens.setdefault(attempt.mission_id, []).append(attempt.token)
    for mission_id, own in tokens.items():
        with ledger.transaction() as connection:
            unit = unit_of_work.UnitOfWork(connection)
            for state, _ in unit.lock_attempts({mission_id: own}, with_work=True):
                rule(state, own)
            unit.flush()
        broker.deliver(*unit.states.values())


def _stranded(
    moving: list[InFlightAttempt], capacity: Capacity, rules: Policy, patience_seconds: float
) -> Iterator[InFlightAttempt]:
    """Claims whose pool can no longer run them, or keeps them waiting while another has a free slot."""
    messages: dict[str, list[InFlightAttempt]] = {}
    for attempt in moving:
        if attempt.status == "claimed" and not attempt.lease_until:
            messages.setdefault(attempt.batch or attempt.token, []).append(attempt)
    for together in messages.values():
        attempt = together[0]
        if attempt.demand is None:
            continue
        found = routes(attempt.demand, capacity, rules)
        pools = {} if isinstance(found, Blocker) else {pool.queue: pool for pool, _ in found}
        own = pools.pop(attempt.queue or "", None)
        if own is None:
            yield from together
        elif attempt.sent_seconds_ago > patience_seconds and capacity.free(own) < 0:
            other = next((pool for pool in pools.values() if capacity.free(pool) > 0), None)
            if other:
                capacity.add(own, -1)
                capacity.add(other)
                yield from together


def _review_blocker(ledger: Ledger, broker: Broker, demand: Demand, blocker: Blocker | None) -> None:
    with ledger.transaction() as connection:
        waiting = scheduling.blocked_tasks(connection, demand)
    for mission_id, names in waiting:
        _change(
            ledger,
            broker,
            mission_id,
            partial(scheduler_commands.wait_for_fleet, names=names, demand=demand, blocker=blocker),
        )


def _resend(ledger: Ledger, broker: Broker, moving: list[InFlightAttempt], patience_seconds: float) -> None:
    """Send only as many as a queue is short of, so a deep backlog is never taken for lost messages."""
    waiting: dict[str, dict[Message, list[InFlightAttempt]]] = {}
    for attempt in moving:
        if attempt.status != "running" and not attempt.leased:
            message = Message.of(attempt)
            waiting.setdefault(message.queue, {}).setdefault(message, []).append(attempt)
    for queue, messages in waiting.items():
        late = [together for together in messages.values() if together[0].sent_seconds_ago > patience_seconds]
        try:
            missing = late and late[: max(len(messages) - broker.depth(queue), 0)]
        except Unavailable as error:
            log.warning("%s", error)
            return
        if lost := [attempt for together in missing for attempt in together]:
            with ledger.transaction() as connection:
                mine = scheduling.mark_sent(connection, [attempt.token for attempt in lost], patience_seconds)
            broker.send((attempt.mission_id, attempt) for attempt in lost if attempt.token in mine)
