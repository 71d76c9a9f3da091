"""What a mission's page shows."""

from dataclasses import dataclass, field
from datetime import datetime

from mission.domain import events as e
from mission.ledger import queries
from mission.service.backend import Backend
from mission.service.dashboard import attempts, change, decisions, members, origins, task_overview
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging
from mission.service.dashboard.stored import delivered_files
from mission.service.dashboard.task_overview import Search
from mission.views.status_builder import build_status

MOST_FAILURES = 20


@dataclass
class Revision:
    at: datetime
    plan: e.PlanCommitted | None
    kept: list[str] = field(default_factory=list)
    ending: e.Evaluated | None = None


def read(backend: Backend, mission_id: str, search: Search, limit: int, paging: Paging) -> PageData:
    with backend.snapshot(mission_id) as (session, state):
        row = state.mission
        groups = task_overview.count(session, state)
        waiting = paging.cut("waiting", row.waiting, decisions.MOST_WAITING)
        failures = paging.cut("failures", task_overview.totals(state, groups)["failed"], MOST_FAILURES)
        blocked = queries.blocked_task_ids(session, row, waiting.size, waiting.start)
        failed = queries.failed_task_ids(session, row, failures.size, failures.start) if failures.total else []
        status = build_status(state, task_overview.tasks_to_load(session, state, groups, [*blocked, *failed]))
        overview = task_overview.read(session, state, status, groups, search, limit)
        refused_cut, refused = attempts.page(session, paging, "refused", queries.refused_attempts(row))
        usage_cut, with_usage = attempts.page(session, paging, "usage", queries.attempts_with_usage(row))
        return {
            "mission": row,
            "paging": paging,
            "now": state.now,
            "specification": state.request.specification,
            "delivered_files": delivered_files(state),
            "delivered": row.evaluation.deliverables if row.evaluation else {},
            "waiting_cut": waiting,
            "failures_cut": failures,
            "failed": failed,
            "refused_cut": refused_cut,
            "refused": refused,
            "usage_cut": usage_cut,
            "with_usage": with_usage,
            "change": change.read(state, status),
            **members.of_mission(session, state, paging),
            **origins.of_mission(session, state, paging),
            **decisions.of_mission(backend, state, status, blocked, paging),
            "revisions": _revisions(queries.revision_events(session, row.id)),
            **overview,
        }


def _revisions(entries: list[e.StoredEvent]) -> list[Revision]:
    found: list[Revision] = []
    for entry in entries:
        event = entry.event() if entry.body and entry.type != e.TaskKept.type else None
        if entry.type == e.PlanCommitted.type:
            found.append(Revision(entry.at, event if isinstance(event, e.PlanCommitted) else None))
        elif found and entry.task:
            found[-1].kept.append(entry.task)
        elif found and isinstance(event, e.Evaluated):
            found[-1].ending = event
    return found
