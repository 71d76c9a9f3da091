"""Audits a mission's history, wherever it is kept."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from mission.artifacts import CorruptArtifact, Store
from mission.domain.events import StoredEvent
from mission.domain.records import Blob
from mission.rules.replay import AuditFailure, replay
from mission.rules.state import State


@dataclass(frozen=True)
class AuditResult:
    state: State
    artifacts: list[Blob]


def audit(mission_id: str, entries: Iterable[StoredEvent], store: Store, head: str | None) -> AuditResult:
    """Replay the events, and check every artifact against its hash."""
    state, sizes = replay(mission_id, entries)
    if head is not None and head.strip().lower() != state.mission.head:
        raise AuditFailure(f"the chain's head is {state.mission.head}, not {head}")
    blobs = [Blob(sha256=sha256, size=size) for sha256, size in sorted(sizes.items())]
    for blob in blobs:
        try:
            deque(store.read(blob), maxlen=0)
        except CorruptArtifact as error:
            raise AuditFailure(str(error)) from None
    return AuditResult(state, blobs)
