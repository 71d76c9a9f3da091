"""Follows a mission or a task's log by polling the ledger. Nothing depends on a notification."""

import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from mission.domain.events import StoredEvent
from mission.domain.rows import AttemptRow, MissionRow
from mission.errors import Unavailable, Unknown, WaitTimeout
from mission.ledger import live_logs, queries, unit_of_work
from mission.rules.lifecycle.guards import known_task
from mission.service.backend import Backend
from mission.views.status import Status, build_status

T = TypeVar("T")

QUICKEST_POLL_SECONDS = 0.02
SLOWEST_POLL_SECONDS = 0.25
# A worker that was started a moment ago gets this long to turn up before its absence is reported.
FLEET_GRACE_SECONDS = 3
OUTAGE_SECONDS = 60


class Observer(Protocol):
    # The last event that it has been given.
    last_seq: int

    def update(self, mission: MissionRow, entries: list[StoredEvent]) -> bool:
        """Take new events. Return True to end the wait early."""


def _retry_while_unavailable(backend: Backend, read: Callable[[], T], deadline: float) -> T:
    deadline = min(deadline, time.monotonic() + OUTAGE_SECONDS)
    while True:
        backend.require_not_stopped()
        try:
            return read()
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(SLOWEST_POLL_SECONDS)


def wait(backend: Backend, mission_id: str, timeout: float | None, observer: Observer | None) -> Status:
    """Poll until the mission ends or blocks, and return its status."""
    began = time.monotonic()
    deadline = began + (float("inf") if timeout is None else timeout)
    blocked_since: float | None = None

    def poll() -> Status | None:
        nonlocal blocked_since
        ledger, now = backend.ledger(), time.monotonic()
        with ledger.transaction(snapshot=True) as session:
            state = unit_of_work.read_state(session, mission_id)
            mission, finished = state.mission, False
            if observer and mission.seq > observer.last_seq:
                finished = observer.update(mission, list(queries.entries(session, mission_id, observer.last_seq)))
            stuck = mission.status == "blocked" or (mission.status == "created" and not mission.consulting)
            blocked_since = (blocked_since or now) if stuck else None
            if blocked_since and not finished:
                within_grace = now < min(blocked_since + FLEET_GRACE_SECONDS, deadline)
                lacks_a_model = mission.blocker and mission.blocker.on_fleet
                finished = not (within_grace and (lacks_a_model or queries.waits_for_fleet(session, mission_id)))
            return build_status(state) if finished or mission.outcome else None

    while (status := _retry_while_unavailable(backend, poll, deadline)) is None:
        now = time.monotonic()
        if now >= deadline:
            raise WaitTimeout(f"mission {mission_id} is still running; wait again with `mission wait {mission_id}`")
        time.sleep(min(max((now - began) / 30, QUICKEST_POLL_SECONDS), SLOWEST_POLL_SECONDS, deadline - now))
    return status


def logs(
    backend: Backend, mission_id: str, task: str, number: int | None, follow: bool
) -> Iterator[tuple[AttemptRow, bytes | None]]:
    """Yield each attempt's log in chunks, and then None once it has no more."""
    sent: dict[str, int] = {}
    closed: set[str] = set()

    def poll() -> tuple[list[tuple[AttemptRow, bytes]], bool]:
        with backend.snapshot(mission_id) as (session, state):
            attempts = queries.started_attempts(session, mission_id, task)
            # A task that a replan has dropped keeps its logs.
            planned = state.tasks([task]) if attempts else [known_task(state, task)]
            wanted = [each for each in attempts if number in (None, each.number) and each.token not in closed]
            live = [(each, live_logs.read(session, each.token, sent.get(each.token, 0))) for each in wanted]
            active = any(row.status not in ("done", "failed", "cancelled") and not row.cause for row in planned)
            return live, active and state.mission.status == "running"

    while True:
        live, active = _retry_while_unavailable(backend, poll, float("inf"))
        for attempt, printed in live:
            if attempt.report and attempt.report.log:
                printed = b"".join(backend.ledger().artifacts.read(attempt.report.log))[sent.get(attempt.token, 0) :]
            sent[attempt.token] = sent.get(attempt.token, 0) + len(printed)
            yield attempt, printed
            if attempt.ended_at or not (follow and active):
                closed.add(attempt.token)
                yield attempt, None
        if not (follow and active) or (number and closed):
            break
        time.sleep(SLOWEST_POLL_SECONDS)
    if number and not closed:
        raise Unknown(f"`{task}` has no attempt {number}; leave `--attempt` out to see them all")
