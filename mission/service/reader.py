"""The service's operations that change nothing in the ledger."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mission import artifacts
from mission.domain.fleet import Member
from mission.domain.records import Blob
from mission.domain.rows import AttemptRow, MissionRow
from mission.errors import Refused, Unknown
from mission.ledger import listings, membership, queries, scheduling
from mission.proof import bundle, ledger_audit, provenance
from mission.proof.audit import Audited
from mission.rules.state import State
from mission.service import polling
from mission.service.backend import Backend
from mission.views import results
from mission.views.status import Status, build_status

T = TypeVar("T")


class Fleet(NamedTuple):
    members: list[Member]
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
        """Return a mission's whole id. `for_work` also gives the local stack this process's settings."""
        with self._backend.ledger(for_work).transaction() as session:
            return queries.resolve(session, id_prefix)

    def view(self, mission_id: str, build: Callable[[State], T]) -> T:
        """Call `build` on a snapshot of the mission, and return its result."""
        with self._backend.snapshot(mission_id) as (_, state):
            return build(state)

    def status(self, mission_id: str) -> Status:
        return self.view(mission_id, build_status)

    def wait(self, whole_id: str, timeout: float | None, observer: polling.Observer | None = None) -> Status:
        return polling.wait(self._backend, whole_id, timeout, observer)

    def logs(
        self, mission_id: str, task: str, attempt: int | None, follow: bool = False
    ) -> Iterator[tuple[AttemptRow, bytes | None]]:
        return polling.logs(self._backend, self.resolve(mission_id), task, attempt, follow)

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
            return listings.missions(session, limit, text.strip(), status, before)

    def fleet(self, for_work: bool = False) -> Fleet:
        with self._backend.ledger(for_work).transaction(snapshot=True) as session:
            running = scheduling.running_by_worker(session)
            return Fleet(membership.members(session), running, membership.scores(session))

    def find_artifact(self, whole_id: str, sha256: str) -> Blob:
        with self._backend.ledger().transaction() as session:
            if (blob := listings.find_artifact(session, whole_id, sha256)) is None:
                raise Unknown(f"mission {whole_id} holds no artifact {sha256}")
        return blob

    def save_result(self, mission_id: str, out: str | os.PathLike[str], task: str | None = None) -> list[Path]:
        """Write a verified mission's deliverables, or one task's outputs, under `out`."""
        with self._backend.snapshot(mission_id) as (_, state):
            files = results.task_files(state, task) if task else results.deliverable_files(state)
        for path, blob in files.items():
            try:
                artifacts.save(self.store, blob, Path(out, path))
            except OSError as error:
                again = f"mission result {state.mission.id} --out DIR"
                raise Refused(f"can't write {Path(out, path)}: {error.strerror}; try `{again}`") from None
        return [Path(out, path) for path in files]

    def audit(self, mission_id: str, head: str | None = None) -> Audited:
        return ledger_audit.audit_ledger(self._backend.ledger(), self.resolve(mission_id), head)[0]

    def export(self, mission_id: str, target: Path) -> Audited:
        """Write a mission's bundle, if it passes its audit."""
        audited, entries = ledger_audit.audit_ledger(self._backend.ledger(), self.resolve(mission_id))
        bundle.write(target, audited.state.mission.id, entries, audited.artifacts, self.store)
        return audited

    def provenance(self, mission_id: str, deliverable: str) -> list[str]:
        with self._backend.snapshot(mission_id) as (session, state):
            return list(provenance.trace(session, state, deliverable))
