"""Acts on what no event announces: lapsed leases, lost messages, pools that came or went, and schedules now due."""

import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from functools import partial

from mission.broker import Broker, Message
from mission.domain.fleet import FleetMember, Policy, policy
from mission.domain.records import Blocker
from mission.domain.values import grouped
from mission.errors import Unavailable
from mission.ledger import membership, schedules, scheduling
from mission.ledger.connection import Ledger
from mission.ledger.scheduling import InFlightAttempt
from mission.ledger.unit_of_work import committed
from mission.rules import batching
from mission.rules.lifecycle import scheduler_commands
from mission.rules.lifecycle.journal import settle
from mission.rules.state import State
from scheduler.lease_clock import LONGEST_CHANCE_SECONDS, LeaseClock
from scheduler.routing import Capacity, routes
from scheduler.set_aside import LOCK_WAIT_SECONDS, SetAside, is_one_missions

log = logging.getLogger(__name__)


def recover(ledger: Ledger, broker: Broker, grace_seconds: float, clock: LeaseClock, aside: SetAside) -> bool:
    """Make one pass over all live work, and return whether there may be anything to dispatch."""
    with ledger.transaction(snapshot=True) as session:
        session.tune()
        members, running = membership.members(session), scheduling.any_running(session)
        in_flight = scheduling.in_flight_attempts(session)
        capacity = Capacity(members, scheduling.slots_in_use(session, aside.failed) if in_flight else [])
        blocked = scheduling.blocked_demands(session)
        overdue = scheduling.overdue_missions(session)
        unplanned = scheduling.missions_awaiting_model(session) if capacity.has_model else []
        to_fire, now = schedules.any_due(session), schedules.now(session)
    fair_until = clock.advance(now, members)
    _undo_step_back(ledger, clock, members, now, is_settled=fair_until == now)
    if to_fire:
        broker.request_firing()
    if (rules := policy(members)) is None:
        return False

    def change(mission_id: str, command: Callable[[State], object], tokens: Collection[str] = ()) -> None:
        """Run a command on one mission, with these of its attempts locked. If that fails, set the mission aside."""
        if mission_id in aside.missions:
            return
        try:
            with committed(ledger, then=broker.deliver) as unit:
                unit.session.limit_lock_waits(LOCK_WAIT_SECONDS)
                for state, _ in unit.lock_attempts({mission_id: tokens}, with_work=True):
                    command(state)
        except Exception as error:
            if not is_one_missions(error):
                raise
            aside.add(mission_id, error)

    def is_readable(attempt: InFlightAttempt) -> bool:
        """A message may be missing because its worker couldn't read the attempt, and gave up its whole batch."""
        if attempt.mission_id not in read:
            read.add(attempt.mission_id)
            own = [each.token for each in in_flight if each.mission_id == attempt.mission_id and not each.leased]
            change(attempt.mission_id, lambda state: state.request, own)
        return attempt.mission_id not in aside.missions

    read: set[str] = set()

    for mission_id in overdue:
        change(mission_id, settle)
    for mission_id in unplanned:
        change(mission_id, scheduler_commands.model_arrived)
    in_flight = [each for each in in_flight if not (each.lease_until and fair_until < each.lease_until)]
    lost = [each for each in in_flight if each.status == "running" and not each.leased]
    released = set(_misrouted(in_flight, capacity, rules, grace_seconds))
    released |= {each for each in in_flight if each.status == "claimed" and each.lapsed}
    for command, attempts in (scheduler_commands.reclaim, lost), (scheduler_commands.release, released):
        for mission_id, tokens in grouped((each.mission_id, each.token) for each in attempts).items():
            change(mission_id, partial(command, tokens=tokens), tokens)
    for demand, before in blocked.items():
        if (found := routes(demand, capacity, rules)) != before:
            running, blocker = True, found if isinstance(found, Blocker) else None
            with ledger.transaction() as session:
                waiting = scheduling.blocked_tasks(session, demand)
            for owner, names in waiting:
                change(owner, partial(scheduler_commands.wait_for_fleet, names=names, demand=demand, blocker=blocker))
    _resend(ledger, broker, [each for each in in_flight if each not in released], grace_seconds, is_readable)
    _wake_verifiers(ledger, broker, in_flight, capacity)
    return running


def _undo_step_back(
    ledger: Ledger, clock: LeaseClock, members: list[FleetMember], now: datetime, is_settled: bool
) -> None:
    """If the ledger's clock was put back, see that no lease, message or dead member waits for it to catch up."""
    soon = now + timedelta(seconds=LONGEST_CHANCE_SECONDS)
    if clock.went_back or any(member.seen_at and member.seen_at > soon for member in members):
        with ledger.transaction() as session:
            scheduling.rewind(session, clock.longest_lease_seconds)
            if is_settled:
                membership.forget_heard_after(session, soon)


def _misrouted(
    in_flight: list[InFlightAttempt], capacity: Capacity, rules: Policy, grace_seconds: float
) -> Iterator[InFlightAttempt]:
    """Yield the claims whose pool can no longer run them, or keeps them waiting while another has a free slot."""
    queued = (each for each in in_flight if each.status == "claimed" and not each.lease_until)
    for message, together in grouped((Message.of(each), each) for each in queued).items():
        if (demand := together[0].demand) is None:
            continue
        found = routes(demand, capacity, rules)
        pools = {} if isinstance(found, Blocker) else {pool.queue: pool for pool, _ in found}
        if (own := pools.pop(message.queue, None)) is None:
            yield from together
        elif together[0].sent_seconds_ago > grace_seconds and capacity.free(own) < 0:
            other = next((pool for pool in pools.values() if capacity.free(pool) > 0), None)
            if other:
                capacity.add(own, -1)
                capacity.add(other)
                yield from together


def _wake_verifiers(ledger: Ledger, broker: Broker, in_flight: list[InFlightAttempt], capacity: Capacity) -> None:
    """Wake verifiers for the reports that wait. A wake-up may be lost, or reach one that can't take the report."""
    waiting = [each for each in in_flight if each.status == "reported" and not each.leased]
    if lapsed := [each.token for each in waiting if each.lapsed]:
        with ledger.transaction() as session:
            scheduling.end_verifier_leases(session, lapsed)
    wanted = {each.requires for each in waiting if each.requires or each.sent_seconds_ago > batching.SLOW_SECONDS}
    sorts = {own for names in wanted for own in (capacity.verifiers_with(names.split()) if names else [()])}
    for capabilities in sorted(sorts):
        broker.wake_verifier(capabilities)


def _resend(
    ledger: Ledger,
    broker: Broker,
    in_flight: list[InFlightAttempt],
    grace_seconds: float,
    is_readable: Callable[[InFlightAttempt], bool],
) -> None:
    """Send again only as many messages as a queue is short of, so that a deep backlog is never taken for loss."""
    waiting = grouped((Message.of(each), each) for each in in_flight if each.status == "claimed" and not each.leased)
    for queue, messages in grouped((message.queue, together) for message, together in waiting.items()).items():
        late = [together for together in messages if together[0].sent_seconds_ago > grace_seconds]
        try:
            missing = late and late[: max(len(messages) - broker.depth(queue), 0)]
        except Unavailable as error:
            log.warning("%s", error)
            return
        if lost := [attempt for together in missing for attempt in together if is_readable(attempt)]:
            with ledger.transaction() as session:
                ours = scheduling.mark_sent(session, [attempt.token for attempt in lost], grace_seconds)
            broker.send((attempt.mission_id, attempt) for attempt in lost if attempt.token in ours)
