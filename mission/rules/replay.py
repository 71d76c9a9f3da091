"""Rebuilds a mission from its events, and judges each by the version of the rules that the mission records."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

from pydantic import ValidationError

from mission.domain import events as e
from mission.domain.records import Blob
from mission.domain.rows import MissionRow, Row
from mission.errors import MissionError, Refused
from mission.rules.lifecycle.effects import apply
from mission.rules.lifecycle.guards import guard
from mission.rules.state import State
from mission.rules.versions import RULE_SETS


class AuditFailure(MissionError):
    """The first fault that an audit found."""


def replay(mission_id: str, entries: Iterable[e.StoredEvent]) -> tuple[State, dict[str, int]]:
    """Return the state that the events lead to, and the size of each artifact that they name."""
    state = State(MissionRow(id=mission_id), datetime.min.replace(tzinfo=UTC), RULE_SETS)
    mission = state.mission
    artifacts: dict[str, int] = {}
    for entry in entries:
        where = f"event {mission.seq + 1}"
        if entry.seq != mission.seq + 1:
            raise AuditFailure(f"{where} is missing")
        if entry.hash != entry.chain_hash(mission_id, mission.head):
            raise AuditFailure(f"{where} ({entry.type}) does not match its hash")
        if entry.type not in e.TYPES or entry.version > e.TYPES[entry.type].version:
            raise AuditFailure(f"{where} ({entry.type}) was written by a newer release; upgrade Mission to audit it")
        if entry.version < 1:
            raise AuditFailure(f"{where} ({entry.type}) has a version that no release wrote")
        # Each event is judged by its own clock: a lease that ran out long ago was live then.
        state.now = entry.at
        try:
            event = entry.event()
            guard(state, event)
        except (Refused, ValidationError, ValueError) as error:
            raise AuditFailure(f"{where} ({entry.type}) breaks a rule: {error}") from error
        if entry.task != getattr(event, "task", None):
            raise AuditFailure(f"{where} ({entry.type}) is filed under the wrong task")
        apply(state, event)
        mission.seq, mission.head = entry.seq, entry.hash
        artifacts.update((blob.sha256, blob.size) for blob in blobs(event))
    if not mission.seq:
        raise AuditFailure("event 1 is missing")
    return state, artifacts


def blobs(event: e.Event) -> Iterator[Blob]:
    """Yield the artifacts that an event brings into a mission."""
    if isinstance(event, e.Created):
        yield from event.request.blobs
    elif isinstance(event, e.PlanCommitted | e.PlanProposed):
        for _, planned in (event.proposal if isinstance(event, e.PlanProposed) else event).tasks:
            yield from planned.files.values()
    elif isinstance(event, e.TaskReported):
        yield from event.report.outputs.values()
        if event.report.log:
            yield event.report.log


def compare(table: str, replayed: Mapping[str, Row], stored: Mapping[str, Row]) -> None:
    """Raise AuditFailure unless a table holds exactly the rows that the events give."""
    for key in sorted(replayed.keys() | stored.keys()):
        if key not in stored or key not in replayed:
            raise AuditFailure(f"the {table} table {'lacks' if key in replayed else 'has a stray'} row `{key}`")
        for field, value in replayed[key]:
            if field not in replayed[key].unaudited and value != (found := getattr(stored[key], field)):
                raise AuditFailure(f"the {table} table has {field} = {found} for `{key}`, and the events give {value}")
