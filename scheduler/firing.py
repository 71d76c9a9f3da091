"""Starts the missions of the schedules that are due.

The scheduler's tick only notices that one is due, and a verifier runs this. Making a mission takes the right to write
any plan, which a verifier has and a scheduler must not.
"""

import logging
import secrets
from datetime import datetime

from mission.broker import Broker
from mission.domain.cron import Cron
from mission.domain.schedules import Firing
from mission.domain.text import error_line
from mission.errors import MissionError, Unavailable
from mission.ledger import queries, schedules
from mission.ledger.connection import Ledger
from mission.ledger.schedules import Schedule
from mission.ledger.unit_of_work import UnitOfWork, committed, reserve_mission
from mission.rules.lifecycle import operator_commands

MOST_TRIES = 3
LONGEST_REASON = 1000

log = logging.getLogger(__name__)


def fire_due(ledger: Ledger, broker: Broker, lease_seconds: float) -> None:
    """Fire each schedule that is due. One that can't even record its failure waits out its lease behind the others."""
    while True:
        try:
            with ledger.transaction() as session:
                if (schedule := schedules.lease_next(session, lease_seconds)) is None:
                    return
        except MissionError as error:
            log.warning("schedules are left to the next tick: %s", error)
            return
        try:
            _fire_or_fail(ledger, broker, schedule)
        except Exception:
            log.exception("schedule `%s` will be tried again", schedule.name)


def _fire_or_fail(ledger: Ledger, broker: Broker, schedule: Schedule) -> None:
    if schedule.tries > MOST_TRIES:
        _fire(ledger, broker, schedule, f"starting it was cut off {MOST_TRIES} times; see the verifiers' logs")
        return
    try:
        _fire(ledger, broker, schedule)
    except Unavailable:
        raise
    except Exception as error:
        log.exception("schedule `%s` failed to fire", schedule.name)
        problem = error_line(error, LONGEST_REASON)
        _fire(ledger, broker, schedule, f"{problem}; store the file again with `mission schedule add --replace`")


def _fire(ledger: Ledger, broker: Broker, leased: Schedule, failure: str | None = None) -> None:
    """Start the mission of the latest time that has come, or record why not, and move on to the next: all or none."""
    with committed(ledger, then=broker.deliver) as unit:
        session, name = unit.session, leased.name
        schedule = schedules.lock(session, name)
        # It may have been fired by another verifier, paused, replaced or removed.
        if schedule is None or schedule.next_at is None or schedule._replace(tries=leased.tries) != leased:
            return
        cron, now, due = Cron(schedule.cron, schedule.timezone), schedules.now(session), schedule.next_at
        at, last = cron.latest(due, now), schedules.last_fired_at(session, name)
        schedules.set_next(session, name, cron.next_after(max(at, now)))
        # A clock that was put back brings a time round again.
        if last and at <= last:
            return
        firings = []
        if due < at and not (last and due <= last):
            reason = f"nothing could fire it, nor any later time before {cron.local(at)}"
            firings.append(Firing(at=due, result="missed", reason=reason))
        if failure:
            firings.append(Firing(at=at, result="failed", reason=failure))
        elif earlier := schedules.unfinished_mission(session, name):
            firings.append(Firing(at=at, result="skipped", reason=f"mission {earlier[0]} was still {earlier[1]}"))
        else:
            firings.append(Firing(at=at, result="started", mission=_start(unit, schedule, at)))
        schedules.record(session, name, firings)
    broker.request_dispatch()


def _start(unit: UnitOfWork, schedule: Schedule, at: datetime) -> str:
    request, plan = schedules.submission(unit.session, schedule.name)
    request = request.scheduled(schedule.name, Cron(schedule.cron, schedule.timezone).local(at))
    mission_id = reserve_mission(unit.session, secrets.token_hex(queries.ID_BYTES), None)
    schedules.share_files(unit.session, schedule.name, mission_id)
    state = unit.open([mission_id], lock=True).state(mission_id)
    operator_commands.create(state, request, plan, None, f"{schedule.added_by} (schedule)")
    return mission_id
