"""A group's members, a page at a time, and how each competitor of a race did."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import JsonValue

from mission.domain.records import Cost
from mission.domain.rows import AttemptRow
from mission.ledger import queries
from mission.ledger.connection import LedgerSession
from mission.rules.state import State
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Cut, Paging
from mission.service.dashboard.task_overview import Search
from mission.views.status import TaskView
from mission.views.status_builder import task_views

MOST_GROUPS = 10
MOST_MEMBERS = 50
MOST_COMPETITORS = 10


class MemberLine(NamedTuple):
    name: str
    item: JsonValue
    task: TaskView
    # For a competitor: its attempts that started in this revision, oldest first.
    attempts: Sequence[AttemptRow] = ()

    @property
    def usd(self) -> float:
        return Cost.total(each.work_usage for each in self.attempts).usd

    @property
    def lacks_a_price(self) -> bool:
        """Whether an agent has ended without one, as one that reports its own does when it is stopped."""
        ran = (
            each.work_usage for each in self.attempts if each.adapter == "agent" and each.ended_at and not each.reused
        )
        return any(usage is None or usage.usd is None for usage in ran)


class Members(NamedTuple):
    cut: Cut
    lines: list[MemberLine]
    # The competitor that was kept, if it is a race.
    winner: str | None


def of_mission(session: LedgerSession, state: State, paging: Paging) -> PageData:
    """Read a page of the groups, with the competitors of each race."""
    tallies = state.mission.groups
    cut = paging.cut("groups", len(tallies), MOST_GROUPS)
    shown = {name: tallies[name] for name in cut.of(sorted(tallies))}
    races = {
        name: _read(session, state, name, Search(), paging, MOST_COMPETITORS)
        for name, tally in shown.items()
        if tally.keeps_first
    }
    return {"groups_cut": cut, "tallies": shown, "races": races, "group_tasks": task_views(state, races)}


def of_group(session: LedgerSession, state: State, name: str, search: Search, paging: Paging) -> Members | None:
    return _read(session, state, name, search, paging, MOST_MEMBERS) if name in state.mission.groups else None


def _read(session: LedgerSession, state: State, group: str, search: Search, paging: Paging, size: int) -> Members:
    row, tally = state.mission, state.mission.groups[group]
    text, status = search.text, search.status
    total = queries.count_members(session, row, group, text, status) if text or status else tally.added
    cut = paging.cut(f"members-{group}", total, size)
    names = queries.members(session, row, group, text, status, cut.size, cut.start)
    tasks, lines = task_views(state, names), []
    for step in state.steps(names):
        started = queries.started_attempts(session, row.id, step.id) if tally.keeps_first else ()
        attempts = [each for each in started if each.revision == row.revision]
        lines.append(MemberLine(step.id, step.member.item if step.member else None, tasks[step.id], attempts))
    won = queries.members(session, row, group, "", "done", 1, 0) if tally.keeps_first and tally.done else ()
    return Members(cut, lines, next(iter(won), None))
