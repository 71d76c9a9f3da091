"""Following a mission or a task by asking the ledger again. Nothing depends on a notification."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from mission.domain.events import StoredEvent
from mission.domain.rows import AttemptRow, MissionRow
from mission.errors import Unavailable, Unknown, WaitTimeout
from mission.ledger import live_logs, queries, unit_of_work
from mission.rules.lifecycle.guards import known_task
from mission.service.backend import Session
from mission.views.status import Status, build_status

T = TypeVar("T")

QUICKEST_POLL_SECONDS = 0.02
SLOWEST_POLL_SECONDS = 0.25
# A worker that was started a moment ago gets this long to turn up before its absence is reported.
FLEET_GRACE_SECONDS = 3
OUTAGE_SECONDS = 60

# Told of new events. It returns True to end the wait early.
Observer = Callable[[MissionRow, list[StoredEvent]], bool]


def _through_outages(session: Session, read: Callable[[], T], deadline: float) -> T:
    deadline = min(deadline, time.monotonic() + OUTAGE_SECONDS)
    while True:
        session.require_not_stopped()
        try:
            return read()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(SLOWEST_POLL_SECONDS)


def wait(
    session: Session, mission_id: str, timeout: float | None, observer: Observer | None = None, after: int = 0
) -> Status:
    began = time.monotonic()
    deadline = began + (float("inf") if timeout is None else timeout)
    blocked_since: float | None = None

    def look() -> Status | None:
        nonlocal after, blocked_since
        ledger, now = session.ledger(), time.monotonic()
        with ledger.transaction(snapshot=True) as connection:
            state = unit_of_work.read_state(connection, mission_id)
            mission, enough = state.mission, False
            if observer and mission.seq > after:
                enough = observer(mission, list(queries.entries(connection, mission_id, after)))
                after = mission.seq
            stuck = mission.status == "blocked" or (mission.status == "created" and not mission.consulting)
            blocked_since = (blocked_since or now) if stuck else None
            if blocked_since and not enough:
                expecting = now < min(blocked_since + FLEET_GRACE_SECONDS, deadline)
                lacks_a_model = mission.blocker and mission.blocker.on_fleet
                enough = not (expecting and (lacks_a_model or queries.waits_for_fleet(connection, mission_id)))
            return build_status(state) if enough or mission.outcome else None

    while (status := _through_outages(session, look, deadline)) is None:
        now = time.monotonic()
        if now >= deadline:
            raise WaitTimeout(f"mission {mission_id} is still running; wait again with `mission wait {mission_id}`")
        time.sleep(min(max((now - began) / 30, QUICKEST_POLL_SECONDS), SLOWEST_POLL_SECONDS, deadline - now))
    return status


def log(
    session: Session, mission_id: str, task: str, number: int | None, follow: bool
) -> Iterator[tuple[AttemptRow, bytes | None]]:
    """Each attempt's log in pieces, and then None once there is no more to come of it."""
    sent: dict[str, int] = {}
    closed: set[str] = set()

    def look() -> tuple[list[tuple[AttemptRow, bytes]], bool]:
        ledger = session.ledger()
        with ledger.transaction(snapshot=True) as connection:
            state = unit_of_work.read_state(connection, mission_id)
            attempts = queries.started_attempts(connection, mission_id, task)
            # A task that a replan has dropped keeps its logs.
            planned = state.tasks([task]) if attempts else [known_task(state, task)]
            wanted = [each for each in attempts if number in (None, each.number) and each.token not in closed]
            live = [(each, live_logs.read(connection, each.token, sent.get(each.token, 0))) for each in wanted]
            moving = any(row.status not in ("done", "failed", "cancelled") and not row.cause for row in planned)
            return live, moving and state.mission.status == "running"

    while True:
        live, moving = _through_outages(session, look, float("inf"))
        for attempt, printed in live:
            if attempt.report and attempt.report.log:
                printed = b"".join(session.ledger().artifacts.read(attempt.report.log))[sent.get(attempt.token, 0) :]
            sent[attempt.token] = sent.get(attempt.token, 0) + len(printed)
            yield attempt, printed
            if attempt.ended_at or not (follow and moving):
                closed.add(attempt.token)
                yield attempt, None
        if not (follow and moving) or (number and closed):
            break
        time.sleep(SLOWEST_POLL_SECONDS)
    if number and not closed:
        raise Unknown(f"`{task}` has no attempt {number}; leave `--attempt` out to see them all")
