"""What a task's page shows."""

from mission.ledger import queries
from mission.rules.lifecycle.guards import known_task
from mission.service.backend import Backend
from mission.service.dashboard import decisions, members, origins
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging
from mission.service.dashboard.stored import delivered_files
from mission.service.dashboard.task_overview import Search
from mission.views.status_builder import build_status

MOST_ATTEMPTS = 10
MOST_NEIGHBOURS = 50


def read(backend: Backend, mission_id: str, name: str, search: Search, paging: Paging) -> PageData:
    with backend.snapshot(mission_id) as (session, state):
        attempts = queries.started_attempts(session, state.mission.id, name)
        # A task that a replan has dropped keeps its attempts.
        planned = state.tasks([name]) if attempts else [known_task(state, name)]
        status, step = build_status(state, [name]), state.step(name) if planned else None
        attempts_cut = paging.cut("attempts", len(attempts), MOST_ATTEMPTS)
        shown = attempts_cut.of(reversed(attempts))
        related = {"needs": step.after, "dependents": step.dependents} if step else {}
        neighbours = [
            other for kind, own in related.items() for other in paging.cut(kind, len(own), MOST_NEIGHBOURS).of(own)
        ]
        own_members = members.of_group(session, state, name, search, paging)
        return {
            "mission": state.mission,
            "now": state.now,
            "name": name,
            "task": status.tasks.get(name),
            "step": step,
            "members": own_members,
            "search": search,
            **origins.of_task(session, shown, own_members),
            "neighbours": build_status(state, neighbours).tasks,
            **decisions.of_task(backend, state, status, name, paging),
            "attempts": shown,
            "consumed": {each.token: state.consumed(each) for each in shown},
            "attempts_cut": attempts_cut,
            "delivered_files": delivered_files(state),
        }
