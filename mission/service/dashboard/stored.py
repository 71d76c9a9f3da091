"""An attempt's log, and the files that are stored beside a file."""

from typing import NamedTuple

from mission.domain import kept_log
from mission.domain.records import Blob, Files
from mission.errors import Unknown
from mission.ledger import leases, queries
from mission.rules.state import State
from mission.service.backend import Backend

MOST_ATTEMPTS_SEARCHED = 100


class AttemptLog(NamedTuple):
    pieces: list[kept_log.Piece]
    grows: bool


def log(backend: Backend, mission_id: str, task: str, token: str, start: int) -> AttemptLog:
    """Read a log, at least from `start` on."""
    with backend.snapshot(mission_id) as (session, state):
        attempts = queries.started_attempts(session, state.mission.id, task)
        if (attempt := next((each for each in attempts if each.token == token), None)) is None:
            raise Unknown(f"`{task}` has no such attempt")
        if not (attempt.report and attempt.report.log):
            return AttemptLog(leases.read_log(session, token, start), not (attempt.report or attempt.ended_at))
    return AttemptLog(kept_log.split(b"".join(backend.ledger().artifacts.read(attempt.report.log))), grows=False)


def delivered_files(state: State) -> Files:
    deliverables = state.mission.evaluation.deliverables if state.mission.evaluation else {}
    return {path: blob for each in deliverables.values() for path, blob in each.files.items()}


def neighbours(backend: Backend, mission_id: str, path: str, blob: Blob) -> Files:
    """Return the files that a file may refer to: the deliverables, and those of a recent attempt that made it."""
    with backend.snapshot(mission_id) as (session, state):
        delivered = delivered_files(state)
        for attempt in queries.latest_attempts(session, state.mission.id, MOST_ATTEMPTS_SEARCHED):
            if attempt.report and (made := attempt.report.outputs.get(path)) and made.sha256 == blob.sha256:
                own = state.consumed(attempt) | attempt.report.outputs
                return own | delivered if delivered.get(path) == made else delivered | own
        return delivered
