"""The service's operations that change nothing. Those that wait poll the ledger, and depend on no notification."""

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mission import artifacts
from mission.domain import kept_log
from mission.domain.challenge import Challenge
from mission.domain.events import StoredEvent
from mission.domain.fleet import FleetMember, fleet_problems
from mission.domain.records import Blob
from mission.domain.rows import AttemptRow, MissionRow
from mission.errors import Refused, Unavailable, Unknown, WaitTimeout
from mission.ledger import leases, membership, queries, reuse_index, scheduling, schema_version, unit_of_work
from mission.proof import ledger_audit, provenance
from mission.proof.audit import AuditResult
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.service import result_folder
from mission.service.backend import Backend
from mission.system import role_processes
from mission.views import results
from mission.views.status import Status
from mission.views.status_builder import build_status

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

T = TypeVar("T")
# Takes new events, and returns True to end a wait early.
Observer = Callable[[MissionRow, list[StoredEvent]], bool]

QUICKEST_POLL_SECONDS = 0.02
SLOWEST_POLL_SECONDS = 0.25
# A worker that was started a moment ago gets this long to turn up before its absence is reported.
FLEET_GRACE_SECONDS = 3
OUTAGE_SECONDS = 60
# A wait that has seen no change, or no ledger, for this long says why.
EXPLAIN_SECONDS = 10.0

log = logging.getLogger(__name__)


class Fleet(NamedTuple):
    members: list[FleetMember]
    # How many tasks each worker is running.
    running: dict[str | None, int]
    # By pool and adapter.
    scores: dict[tuple[str, str], float]


@dataclass(frozen=True)
class Reader:
    _backend: Backend

    @property
    def store(self) -> artifacts.Store:
        return self._backend.ledger().artifacts

    def resolve(self, id_prefix: str, for_work: bool = False) -> str:
        """Return a mission's whole id. `for_work` also gives the local stack this process's settings, and agents."""
        with self._backend.ledger(for_work).transaction() as session:
            whole_id = queries.resolve(session, id_prefix)
        if for_work:
            self._backend.resume_agents(whole_id)
        return whole_id

    def view(self, mission_id: str, build: Callable[[State], T]) -> T:
        """Call `build` on a snapshot of the mission, and return its result."""
        with self._backend.snapshot(mission_id) as (_, state):
            return build(state)

    def status(self, mission_id: str) -> Status:
        return self.view(mission_id, build_status)

    def wait(self, whole_id: str, timeout: float | None, observer: Observer | None = None, after: int = 0) -> Status:
        """Poll until the mission ends or blocks. `observer` is given each event whose `seq` is above `after`."""
        began = time.monotonic()
        deadline = began + (float("inf") if timeout is None else timeout)
        blocked_since: float | None = None
        seq, quiet_since, told = 0, began, set[str]()

        def poll() -> Status | None:
            nonlocal after, blocked_since, seq, quiet_since
            ledger, now = self._backend.ledger(), time.monotonic()
            with ledger.transaction(snapshot=True) as session:
                state = unit_of_work.read_state(session, whole_id)
                mission, finished = state.mission, False
                if observer and mission.seq > after:
                    finished = observer(mission, list(queries.entries(session, whole_id, after)))
                    after = mission.seq
                if mission.seq != seq:
                    seq, quiet_since = mission.seq, now
                elif now > quiet_since + EXPLAIN_SECONDS:
                    quiet_since = now
                    for problem in sorted({*fleet_problems(membership.members(session))} - told):
                        told.add(problem)
                        log.warning("still waiting: %s", problem)
                stuck = mission.status == "blocked" or (mission.status == "created" and not mission.consulting)
                blocked_since = (blocked_since or now) if stuck else None
                if blocked_since and not finished:
                    within_grace = now < min(blocked_since + FLEET_GRACE_SECONDS, deadline)
                    lacks_a_model = mission.blocker and mission.blocker.on_fleet
                    finished = not (within_grace and (lacks_a_model or queries.waits_for_fleet(session, whole_id)))
                return build_status(state) if finished or mission.outcome else None

        while (status := self.retry_while_unavailable(poll, deadline)) is None:
            now = time.monotonic()
            if now >= deadline:
                raise WaitTimeout(f"mission {whole_id} is still running; wait again with `mission wait {whole_id}`")
            time.sleep(min(max((now - began) / 100, QUICKEST_POLL_SECONDS), SLOWEST_POLL_SECONDS, deadline - now))
        return status

    def choose_task(self, mission_id: str, task: str | None) -> tuple[str, str]:
        """Return the mission's whole id, and the given task or else the one that most needs a look."""
        return self.view(mission_id, lambda state: (state.mission.id, results.task_to_look_at(state, task)))

    def logs(
        self, mission_id: str, task: str, number: int | None, follow: bool = False
    ) -> Iterator[tuple[AttemptRow, bytes | None]]:
        """Yield each attempt's log in chunks, and then None once it has no more."""
        mission_id = self.resolve(mission_id)
        sent: dict[str, int] = {}
        closed: set[str] = set()

        def poll() -> tuple[list[tuple[AttemptRow, list[kept_log.Piece]]], bool]:
            with self._backend.snapshot(mission_id) as (session, state):
                attempts = queries.started_attempts(session, mission_id, task)
                # A task that a replan has dropped keeps its logs.
                planned = state.tasks([task]) if attempts else [known_task(state, task)]
                wanted = [each for each in attempts if number in (None, each.number) and each.token not in closed]
                live = [(each, leases.read_log(session, each.token, sent.get(each.token, 0))) for each in wanted]
                active = any(row.status not in ("done", "failed", "cancelled") and not row.cause for row in planned)
                return live, active and state.mission.status == "running"

        while True:
            live, active = self.retry_while_unavailable(poll)
            for attempt, pieces in live:
                if attempt.report and attempt.report.log:
                    pieces = kept_log.split(b"".join(self.store.read(attempt.report.log)))
                yield attempt, kept_log.join(pieces, sent.get(attempt.token, 0))
                if pieces:
                    sent[attempt.token] = pieces[-1].end
                if attempt.ended_at or not (follow and active):
                    closed.add(attempt.token)
                    yield attempt, None
            if not (follow and active) or (number and closed):
                break
            time.sleep(SLOWEST_POLL_SECONDS)
        if number and not closed:
            raise Unknown(f"`{task}` has no attempt {number}; leave `--attempt` out to see them all")

    def repeated_seconds(self, whole_id: str) -> list[float]:
        """List how long each task ran that `reuse` would have spared, in a mission that didn't ask for it."""
        with self._backend.snapshot(whole_id) as (session, state):
            request = state.request
            asked = request.reuse or request.specification.reuse or request.redo
            return [] if asked else reuse_index.repeated_seconds(session, whole_id)

    def shell_command(self, **options: object) -> tuple[list[str], dict[str, str]]:
        """Return the command line and the environment of the process that opens a task's shell on this machine."""
        return role_processes.command("shell", sys.executable, **options), self._backend.role_environment

    def events(self, mission_id: str, after: int = 0) -> Iterator[dict[str, Any]]:
        mission_id = self.resolve(mission_id)
        while page := self.event_page(mission_id, after):
            after = page[-1]["seq"]
            yield from page

    def event_page(self, whole_id: str, after: int) -> list[dict[str, Any]]:
        with self._backend.ledger().transaction() as session:
            page = queries.event_page(session, whole_id, after)
        return [
            {"seq": e.seq, "type": e.type, "at": e.at.astimezone(UTC).isoformat(), **json.loads(e.body), "hash": e.hash}
            for e in page
        ]

    def missions(self, limit: int, text: str = "", status: str = "", before: str = "") -> Sequence[MissionRow]:
        """List missions, newest first. `text` is part of an objective, or the start of an id."""
        with self._backend.ledger().transaction() as session:
            return queries.missions(session, limit, text.strip(), status, before)

    def fleet(self, for_work: bool = False) -> Fleet:
        with self._backend.ledger(for_work).transaction(snapshot=True) as session:
            running = scheduling.running_by_worker(session)
            return Fleet(membership.members(session), running, membership.scores(session))

    def find_artifact(self, whole_id: str, sha256: str) -> Blob:
        with self._backend.ledger().transaction() as session:
            blob = queries.find_artifact(session, whole_id, sha256)
            if blob is None or unit_of_work.is_withheld(session, whole_id, sha256):
                raise Unknown(f"mission {whole_id} holds no artifact {sha256}")
        return blob

    def save_result(
        self, mission_id: str, out: str | os.PathLike[str], task: str | None = None, deliverable: str | None = None
    ) -> list[Path]:
        """Write a verified mission's deliverables, one verified deliverable, or one task's outputs, under `out`."""
        if task and deliverable:
            raise Refused("name a task or a deliverable, and not both")
        with self._backend.snapshot(mission_id) as (_, state):
            if deliverable:
                files = results.one_deliverable(state, deliverable)
            else:
                files = results.task_files(state, task) if task else results.deliverable_files(state)
            declared = results.declared_paths(state, task, deliverable)
        return result_folder.write(self.store, files, declared, Path(out), state.mission.id)

    def audit(self, mission_id: str, head: str | None = None) -> AuditResult:
        return ledger_audit.audit_ledger(self._backend.ledger(), self.resolve(mission_id), head)[0]

    def export(self, mission_id: str, target: Path, key: "Ed25519PrivateKey | None" = None) -> AuditResult:
        """Write a mission's bundle, if it passes its audit. With a key, sign it."""
        from mission.proof.bundle import write_bundle

        audited, entries = ledger_audit.audit_ledger(self._backend.ledger(), self.resolve(mission_id))
        write_bundle(target, audited, entries, self.store, key)
        return audited

    def challenge(self, mission_id: str) -> Challenge:
        """Run a verified mission's checks on damaged copies of its deliverables, on this machine."""
        mission = self.view(mission_id, lambda state: state.mission)
        if mission.outcome != "verified":
            problem = f"only a verified mission can be challenged, and this is {mission.outcome or mission.status}"
            raise Refused(f"{problem}; see `mission status {mission.id}`")
        return Challenge.model_validate(
            role_processes.run_once("challenge", self._backend.role_environment, mission.id)
        )

    def provenance(self, mission_id: str, deliverable: str) -> list[str]:
        with self._backend.snapshot(mission_id) as (session, state):
            return list(provenance.trace(session, state, deliverable))

    def check_ledger(self, writable: bool = False) -> str:
        """Return the schema's revision. Raises unless the ledger answers and has this release's schema."""
        if writable:
            self._backend.ledger().require_writable()
        with self._backend.ledger().transaction() as session:
            schema_version.require_current(session)
        return schema_version.REVISION

    def metrics(self) -> bytes:
        # Only the web server needs Prometheus's client, which is slow to import.
        from mission.service import metrics

        return metrics.render(self._backend.ledger())

    def retry_while_unavailable(self, read: Callable[[], T], deadline: float = float("inf")) -> T:
        """Repeat a read through an outage, for a minute at most. `deadline` is by the monotonic clock."""
        deadline, explain_at = min(deadline, time.monotonic() + OUTAGE_SECONDS), time.monotonic() + EXPLAIN_SECONDS
        while True:
            self._backend.require_not_stopped()
            try:
                return read()
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                if time.monotonic() > explain_at:
                    log.warning("still waiting: %s", error)
                    explain_at = deadline
                time.sleep(SLOWEST_POLL_SECONDS)
