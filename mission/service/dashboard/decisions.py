"""What waits for the operator."""

from mission.domain.records import Files
from mission.ledger import queries, unit_of_work
from mission.rules.state import State
from mission.rules.verification import verdict, visibility
from mission.service.backend import Backend
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging
from mission.views.blockers import BlockerView, list_blockers

MOST_WAITING = 20


def inbox(backend: Backend, paging: Paging) -> PageData:
    """List the missions that wait for something, each with its first few blockers."""
    found = []
    with backend.ledger().transaction(snapshot=True) as session:
        waiting = queries.waiting_missions(session)
        cut = paging.cut("inbox", len(waiting), MOST_WAITING)
        for mission_id in cut.of(waiting):
            state = unit_of_work.read_state(session, mission_id)
            tasks = state.tasks(queries.blocked_task_ids(session, state.mission, 3))
            found.append((state.mission, list_blockers(state.mission, tasks)))
    return {"inbox": found, "inbox_cut": cut, "paging": paging}


def files_to_confirm(state: State, blockers: list[BlockerView]) -> dict[str | None, Files]:
    """Find the files that each waiting `confirm` check asks about, by task."""
    found = {}
    for blocker in blockers:
        token = state.task(blocker.task).token if blocker.task else state.mission.token
        if token and blocker.missing == "approval" and not blocker.plan:
            attempt = state.attempt(token)
            check = verdict.unmet_checks(state, attempt, attempt.evidence)[0]
            found[blocker.task] = visibility.subject(state, attempt, check)
    return found
