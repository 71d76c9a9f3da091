"""The data that each of the dashboard's pages shows, read from one snapshot of the ledger."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from mission.domain import events as e
from mission.domain.records import Files
from mission.domain.rows import AttemptRow, MissionRow
from mission.ledger import leases, queries, unit_of_work
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.rules.verification import verdict, visibility
from mission.service.backend import Backend
from mission.views.blockers import BlockerView, list_blockers
from mission.views.status import Status, build_status

MOST_DRAWN = 1500
MOST_GROUPS = 30
MOST_WAITING = 20
MOST_TIMED = 100
MOST_ATTEMPTS = 10
MOST_NEIGHBOURS = 50
LOG_TAIL_BYTES = 2**16

PageData = dict[str, Any]


class Search(NamedTuple):
    text: str = ""
    status: str = ""
    page: int = 1


@dataclass
class Revision:
    at: datetime
    plan: e.PlanCommitted | None
    kept: list[str] = field(default_factory=list)
    ending: e.Evaluated | None = None


@dataclass(frozen=True)
class Dashboard:
    _backend: Backend

    def inbox(self) -> list[tuple[MissionRow, list[BlockerView]]]:
        """List the missions that wait for something, each with its first few blockers."""
        found = []
        with self._backend.ledger().transaction(snapshot=True) as session:
            for mission_id in queries.waiting_missions(session, MOST_WAITING):
                state = unit_of_work.read_state(session, mission_id)
                tasks = state.tasks(queries.blocked_task_ids(session, state.mission, 3))
                found.append((state.mission, list_blockers(state.mission, tasks)))
        return found

    def mission(self, mission_id: str, search: Search, limit: int) -> PageData:
        """Read a mission's page, with up to `limit` of the tasks that `search` finds."""
        with self._backend.snapshot(mission_id) as (session, state):
            row = state.mission
            groups = queries.task_counts_by_group(session, row)
            counts = sum(map(Counter, groups.values()), Counter[str]())
            listed = queries.tasks(session, row, search.text, search.status, (search.page - 1) * limit, limit + 1)
            if drawn := counts.total() <= MOST_DRAWN:
                status = build_status(state)
            else:
                failed = (each.id for each in queries.tasks(session, row, "", "failed", 0, MOST_WAITING))
                status = build_status(state, [*queries.blocked_task_ids(session, row, MOST_WAITING), *failed])
            largest = sorted(groups, key=lambda group: -sum(groups[group].values()))[:MOST_GROUPS]
            return {
                "mission": row,
                "now": state.now,
                "status": status,
                "specification": state.request.specification,
                "delivered": row.evaluation.deliverables if row.evaluation else {},
                "confirming": _files_to_confirm(state, status.blockers[:MOST_WAITING]),
                "counts": counts,
                "needs": _needs(state, status) if drawn else {},
                "groups": {group: own for group, own in groups.items() if group in largest},
                "groups_left_out": len(groups) - len(largest),
                "search": search,
                "listed": listed[:limit],
                "more": len(listed) > limit,
                **_timeline(queries.latest_attempts(session, row.id, MOST_TIMED)[::-1], state.now),
                "revisions": _revisions(queries.revision_events(session, row.id)),
            }

    def task(self, mission_id: str, name: str) -> PageData:
        store = self._backend.ledger().artifacts
        with self._backend.snapshot(mission_id) as (session, state):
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
            blockers = [each for each in status.blockers if each.task == name]
            return {
                "mission": state.mission,
                "now": state.now,
                "name": name,
                "task": status.tasks.get(name),
                "step": step,
                "group": status.groups.get(name),
                "neighbours": build_status(state, neighbours).tasks,
                "blockers": blockers,
                "confirming": _files_to_confirm(state, blockers),
                "attempts": shown,
                "attempts_left_out": len(attempts) - len(shown),
                "logs": logs,
            }


def _needs(state: State, status: Status) -> dict[str, list[str]]:
    """Map each task of the drawing to those that it comes after. A group stands for its members."""
    return {
        step.id: step.after for step in state.steps([name for name, task in status.tasks.items() if not task.group])
    }


def _files_to_confirm(state: State, blockers: list[BlockerView]) -> dict[str | None, Files]:
    """Find the files that each waiting `confirm` check asks about, by task."""
    found = {}
    for blocker in blockers:
        token = state.task(blocker.task).token if blocker.task else state.mission.token
        if token and blocker.missing == "approval" and not blocker.plan:
            attempt = state.attempt(token)
            check = verdict.unmet_checks(state, attempt, attempt.evidence)[0]
            found[blocker.task] = visibility.subject(state, attempt, check)
    return found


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
