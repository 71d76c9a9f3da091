"""The schedule and the other missions that a page names. It links only to those that are still there."""

from collections.abc import Iterable

from mission.domain.rows import AttemptRow
from mission.ledger import queries, schedules
from mission.ledger.connection import LedgerSession
from mission.rules.state import State
from mission.service.dashboard.members import Members
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Paging

MOST_SOURCES = 10


def of_mission(session: LedgerSession, state: State, paging: Paging) -> PageData:
    row, predecessor = state.mission, state.request.predecessor
    sources = queries.reuse_counts(session, row)
    cut = paging.cut("reused", len(sources), MOST_SOURCES)
    named = [predecessor.mission if predecessor else None, *(source for source, _ in sources)]
    return {
        "sources_cut": cut,
        "sources": cut.of(sources),
        "stored_missions": queries.stored_missions(session, named),
        "schedule_is_stored": bool(row.schedule and schedules.is_stored(session, row.schedule)),
    }


def of_task(session: LedgerSession, attempts: Iterable[AttemptRow], members: Members | None) -> PageData:
    origins = [each.reused for each in attempts if each.reused]
    named = [name for each in origins for name in (each.mission, each.through)]
    named += [line.task.reused_from for line in members.lines] if members else []
    return {"stored_missions": queries.stored_missions(session, named)}
