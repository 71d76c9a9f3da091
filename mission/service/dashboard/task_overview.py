"""A mission's tasks, as its page draws, lists and times them."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from mission.domain.rows import AttemptRow
from mission.ledger import queries
from mission.ledger.connection import LedgerSession
from mission.rules.state import State
from mission.service.dashboard.page_data import PageData
from mission.views.status import Status

MOST_DRAWN = 1500
MOST_GROUPS = 30
MOST_TIMED = 100


class Search(NamedTuple):
    text: str = ""
    status: str = ""
    page: int = 1


def count(session: LedgerSession, state: State) -> dict[str, dict[str, int]]:
    """Count the tasks in each state, by the start of their names."""
    return queries.task_counts_by_group(session, state.mission)


def totals(state: State, groups: dict[str, dict[str, int]]) -> Counter[str]:
    """Count all the tasks in each state. A member that is yet to be added is pending."""
    unadded = Counter(pending=sum(tally.unadded for tally in state.mission.groups.values()))
    return sum(map(Counter, groups.values()), Counter[str]()) + unadded


def _rows(groups: dict[str, dict[str, int]]) -> int:
    return sum(sum(own.values()) for own in groups.values())


def _can_be_drawn(state: State, groups: dict[str, dict[str, int]]) -> bool:
    """A group is one node, whatever its size."""
    return _rows(groups) - sum(tally.added for tally in state.mission.groups.values()) <= MOST_DRAWN


def tasks_to_load(
    session: LedgerSession, state: State, groups: dict[str, dict[str, int]], shown: Sequence[str]
) -> list[str] | None:
    """Name the tasks that the page's status needs beside those `shown`, or return None if all of them are few."""
    if _rows(groups) <= MOST_DRAWN:
        return None
    drawn = queries.planned_task_ids(session, state.mission) if _can_be_drawn(state, groups) else ()
    return list(dict.fromkeys([*drawn, *shown]))


def read(
    session: LedgerSession, state: State, status: Status, groups: dict[str, dict[str, int]], search: Search, limit: int
) -> PageData:
    """Read the graph, the timeline, and up to `limit` of the tasks that `search` finds."""
    row = state.mission
    listed = queries.tasks(session, row, search.text, search.status, (search.page - 1) * limit, limit + 1)
    largest = sorted(groups, key=lambda group: -sum(groups[group].values()))[:MOST_GROUPS]
    return {
        "counts": totals(state, groups),
        "needs": _needs(state, status) if _can_be_drawn(state, groups) else {},
        "groups": {group: own for group, own in groups.items() if group in largest},
        "groups_left_out": len(groups) - len(largest),
        "search": search,
        "listed": listed[:limit],
        "more": len(listed) > limit,
        **_timeline(queries.latest_attempts(session, row.id, MOST_TIMED)[::-1], state.now),
    }


def _needs(state: State, status: Status) -> dict[str, list[str]]:
    """Map each task of the drawing to those that it comes after. A group stands for its members."""
    return {
        step.id: step.after for step in state.steps([name for name, task in status.tasks.items() if not task.group])
    }


def _timeline(attempts: Sequence[AttemptRow], now: datetime) -> PageData:
    """Give each attempt a bar, with its parts and its seconds. A part is a name, a start and a length in percent."""
    began = min((each.claimed_at for each in attempts), default=now)
    span = max((each.ended_at or now for each in attempts), default=now) - began or timedelta(seconds=1)
    bars = []
    for each in attempts:
        end = each.ended_at or now
        start = each.started_at or end
        report = min(start + timedelta(seconds=each.report.seconds), end) if each.report else end
        marks = {"queued": (each.claimed_at, start), "work": (start, report), "verdict": (report, end)}
        parts = [(part, (a - began) / span * 100, (b - a) / span * 100) for part, (a, b) in marks.items() if b > a]
        bars.append((each, parts, (end - each.claimed_at).total_seconds()))
    return {"bars": bars, "began": began, "span_seconds": span.total_seconds()}
