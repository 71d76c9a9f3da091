"""What only the passing of time shows: leases that ran out, messages that were lost, pools that came or went."""

import logging
from collections.abc import Iterable, Iterator

from mission.broker import Broker, Hint
from mission.errors import Unavailable
from mission.ledger import backlog, fleet, store
from mission.ledger.backlog import Moving
from mission.ledger.connection import Ledger
from mission.model.fleet import VERIFY_QUEUE, Policy, policy
from mission.model.records import Blocker, Demand
from mission.rules import dispatch
from mission.rules.journal import settle
from scheduler.routing import Capacity, routes

log = logging.getLogger(__name__)


def recover(ledger: Ledger, broker: Broker, patience_seconds: float, trust_leases: bool) -> bool:
    """Whether there may be anything to dispatch."""
    with ledger.transaction(snapshot=True) as connection:
        members, running = fleet.members(connection), backlog.any_running(connection)
        moving = backlog.moving(connection)
        capacity = Capacity(members, backlog.load(connection) if moving else [])
        blocked = backlog.blocked_demands(connection)
        overdue = backlog.overdue(connection)
        unplanned = backlog.without_model(connection) if capacity.has_model else []
    if (rules := policy(members)) is None:
        return False

    for mission_id in overdue:
        with store.changing(ledger, mission_id) as state:
            settle(state)
        broker.deliver(state)
    for mission_id in unplanned:
        with store.changing(ledger, mission_id) as state:
            dispatch.model_arrived(state)
        broker.deliver(state)
    expired = [each for each in moving if each.status == "running" and not each.leased and trust_leases]
    for mission_id, tokens in _by_mission(expired):
        with store.changing(ledger, mission_id) as state:
            dispatch.reclaim(state, tokens)
        broker.deliver(state)
    stranded = set(_stranded(moving, capacity, rules, patience_seconds))
    cut = {each for each in moving if each.status == "claimed" and each.lapsed}
    stranded |= cut if trust_leases else set()
    for mission_id, tokens in _by_mission(stranded):
        with store.changing(ledger, mission_id) as state:
            dispatch.release(state, tokens)
        broker.deliver(state)
    for demand, before in blocked.items():
        found = routes(Demand.model_validate_json(demand), capacity, rules)
        if found != before:
            running = True
            _review_blocker(ledger, broker, demand, found if isinstance(found, Blocker) else None)
    _resend(ledger, broker, [each for each in moving if each not in stranded and each not in cut], patience_seconds)
    return running


def _by_mission(attempts: Iterable[Moving]) -> Iterable[tuple[str, list[str]]]:
    tokens: dict[str, list[str]] = {}
    for attempt in attempts:
        tokens.setdefault(attempt.mission_id, []).append(attempt.token)
    return tokens.items()


def _stranded(moving: list[Moving], capacity: Capacity, rules: Policy, patience_seconds: float) -> Iterator[Moving]:
    """Claims whose pool can no longer run them, or keeps them waiting while another has a free slot."""
    messages: dict[str, list[Moving]] = {}
    for attempt in moving:
        if attempt.status == "claimed" and not (attempt.leased or attempt.lapsed):
            messages.setdefault(attempt.message, []).append(attempt)
    for together in messages.values():
        attempt = together[0]
        if attempt.demand is None:
            continue
        found = routes(Demand.model_validate_json(attempt.demand), capacity, rules)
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


def _review_blocker(ledger: Ledger, broker: Broker, demand: str, blocker: Blocker | None) -> None:
    with ledger.transaction() as connection:
        waiting = backlog.blocked(connection, demand)
    for mission_id, names in waiting:
        with store.changing(ledger, mission_id) as state:
            dispatch.wait_for_fleet(state, names, demand, blocker)
        broker.deliver(state)


def _resend(ledger: Ledger, broker: Broker, moving: list[Moving], patience_seconds: float) -> None:
    """Send only as many as a queue is short of, so a deep backlog is never taken for lost messages."""
    waiting: dict[str | None, list[Moving]] = {}
    for attempt in moving:
        if attempt.status != "running" and not attempt.leased:
            waiting.setdefault(attempt.queue if attempt.status == "claimed" else None, []).append(attempt)
    for queue, attempts in waiting.items():
        late = list({attempt.message: None for attempt in attempts if attempt.sent_seconds_ago > patience_seconds})
        expected = len({attempt.message for attempt in attempts})
        try:
            missing = set(late and late[: max(expected - broker.depth(queue or VERIFY_QUEUE), 0)])
        except Unavailable as error:
            log.warning("%s", error)
            return
        if lost := [attempt for attempt in attempts if attempt.message in missing]:
            with ledger.transaction() as connection:
                mine = backlog.mark_sent(connection, [attempt.token for attempt in lost], patience_seconds)
            broker.send(Hint(each.mission_id, each.token, each.message, queue) for each in lost if each.token in mine)
