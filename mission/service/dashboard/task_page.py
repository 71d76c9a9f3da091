"""What a task's page shows."""

from mission.ledger import leases, queries
from mission.rules.lifecycle.guards import known_task
from mission.service.backend import Backend
from mission.service.dashboard import decisions
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging
from mission.views.status import build_status

MOST_ATTEMPTS = 10
MOST_NEIGHBOURS = 50
LOG_TAIL_BYTES = 2**16


def read(backend: Backend, mission_id: str, name: str, paging: Paging) -> PageData:
    store = backend.ledger().artifacts
    with backend.snapshot(mission_id) as (session, state):
        attempts = queries.started_attempts(session, state.mission.id, name)
        # A task that a replan has dropped keeps its attempts.
        planned = state.tasks([name]) if attempts else [known_task(state, name)]
        status, step = build_status(state, [name]), state.step(name) if planned else None
        shown = attempts[: -MOST_ATTEMPTS - 1 : -1]
        logs = {}
        for each in shown:
            stored = each.report and each.report.log
            whole = b"".join(store.read(stored)) if stored else leases.read_log(session, each.token, 0)
            logs[each.token] = whole[-LOG_TAIL_BYTES:].decode(errors="replace"), len(whole) > LOG_TAIL_BYTES
        neighbours = [*step.after[:MOST_NEIGHBOURS], *step.dependents[:MOST_NEIGHBOURS]] if step else []
        return {
            "mission": state.mission,
            "now": state.now,
            "name": name,
            "task": status.tasks.get(name),
            "step": step,
            "group": status.groups.get(name),
            "neighbours": build_status(state, neighbours).tasks,
            **decisions.of_task(state, status, name, paging),
            "attempts": shown,
            "attempts_left_out": len(attempts) - len(shown),
            "logs": logs,
        }
