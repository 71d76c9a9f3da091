"""Audits a mission that is in a ledger, and compares its tables with the replayed events."""

from mission.domain.events import StoredEvent
from mission.domain.values import canonical
from mission.errors import Unreadable
from mission.ledger import queries, unit_of_work
from mission.ledger.connection import Ledger
from mission.proof.audit import AuditResult, audit
from mission.rules.replay import AuditFailure, compare


def audit_ledger(ledger: Ledger, mission_id: str, head: str | None = None) -> tuple[AuditResult, list[StoredEvent]]:
    # One snapshot, so that a running mission's events and tables are seen at the same instant.
    with ledger.transaction(snapshot=True) as session:
        entries = list(queries.entries(session, mission_id))
        try:
            unit = unit_of_work.UnitOfWork(session).open([mission_id])
            mission, rows = unit.state(mission_id).mission, unit.rows[mission_id]
            tasks, attempts = rows.tasks(None), rows.attempts(None)
            steps, request, file_sets = rows.steps(None), rows.request(), rows.file_sets(None)
        except Unreadable as error:
            raise AuditFailure(f"a row of its tables can't be read: {error.__context__ or error}") from None
    audited = audit(mission_id, entries, ledger.artifacts, head)
    replayed = audited.state
    compare("missions", {mission_id: replayed.mission}, {mission_id: mission})
    compare("tasks", replayed.task_rows, {task.id: task for task in tasks})
    compare("attempts", replayed.attempt_rows, {attempt.token: attempt for attempt in attempts})
    if differing := file_sets.keys() ^ replayed.file_sets.keys():
        raise AuditFailure(f"the file_sets table differs from the events in the set {min(differing)}")
    if canonical(request) != canonical(replayed.request):
        raise AuditFailure("the requests table differs from the specification in event 1")
    if canonical({step.id: step for step in steps}) != canonical(replayed.step_rows):
        raise AuditFailure(f"the steps table differs from the plan of revision {mission.revision}")
    return audited, entries
