"""What each page shows, read from one instant of the ledger."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from mission.domain import events as e
from mission.domain.records import Blob, Files
from mission.domain.rows import AttemptRow, MissionRow
from mission.ledger import listings, live_logs, queries, unit_of_work
from mission.ledger.connection import Ledger, LedgerSession
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.rules.verification import required_checks, verdict
from mission.views.status import BlockerView, build_status, list_blockers
from mission.web import graph_layout
from mission.web.previews import Preview, Previews

MOST_DRAWN = 1500
MOST_KINDS = 30
MOST_WAITING = 20
TASKS_A_PAGE = 15
MOST_TIMED = 100
MOST_ATTEMPTS = 10
MOST_FILES = 50
MOST_PREVIEWS = 10
LOG_TAIL_BYTES = 2**16

Facts = dict[str, object]


class Search(NamedTuple):
    text: str = ""
    status: str = ""
    page: int = 1


class File(NamedTuple):
    path: str
    blob: Blob
    preview: Preview | None


class Shelf(NamedTuple):
    files: list[File]
    left_out: int


class Bar(NamedTuple):
    """An attempt on the timeline. Each part is a name, with its start and length in percent."""

    attempt: AttemptRow
    parts: list[tuple[str, float, float]]
    seconds: float


@dataclass
class Revision:
    at: datetime
    plan: e.PlanCommitted | None
    kept: list[str] = field(default_factory=list)
    ending: e.Evaluated | None = None


def inbox(connection: LedgerSession) -> list[tuple[MissionRow, list[BlockerView]]]:
    found = []
    for mission_id in listings.waiting_missions(connection, MOST_WAITING):
        state = unit_of_work.read_state(connection, mission_id)
        tasks = state.tasks(listings.blocked_task_ids(connection, state.mission, 3))
        found.append((state.mission, list_blockers(state.mission, tasks)))
    return found


def mission(ledger: Ledger, mission_id: str, search: Search, most_listed: int = TASKS_A_PAGE) -> Facts:
    previews = Previews(ledger.artifacts)
    with ledger.transaction(snapshot=True) as connection:
        state = unit_of_work.read_state(connection, mission_id)
        row = state.mission
        kinds = listings.task_counts_by_group(connection, row)
        counts = sum(map(Counter, kinds.values()), Counter[str]())
        drawn = counts.total() <= MOST_DRAWN
        listed = listings.tasks(
            connection, row, search.text, search.status, (search.page - 1) * most_listed, most_listed + 1
        )
        if drawn:
            status = build_status(state)
        else:
            failed = (each.id for each in listings.tasks(connection, row, "", "failed", 0, MOST_WAITING))
            status = build_status(state, [*listings.blocked_task_ids(connection, row, MOST_WAITING), *failed])
        steps = state.steps(status.tasks) if drawn else []
        largest = sorted(kinds, key=lambda kind: -sum(kinds[kind].values()))[:MOST_KINDS]
        delivered = row.evaluation.deliverables if row.evaluation else {}
        return {
            "mission": row,
            "now": state.now,
            "status": status,
            "specification": state.request.specification,
            "shelves": {name: _shelf(each.files, previews) for name, each in delivered.items()},
            "confirming": {
                each.task: _confirming(state, each, previews)
                for each in status.blockers[:MOST_WAITING]
                if not each.plan
            },
            "counts": counts,
            "drawing": graph_layout.draw({step.id: step.after for step in steps}) if steps else None,
            "kinds": {kind: own for kind, own in kinds.items() if kind in largest},
            "kinds_left_out": len(kinds) - len(largest),
            "search": search,
            "listed": listed[:most_listed],
            "more": len(listed) > most_listed,
            **_timeline(listings.latest_attempts(connection, mission_id, MOST_TIMED)[::-1], state.now),
            "revisions": _revisions(listings.revision_events(connection, mission_id)),
        }


def task(ledger: Ledger, mission_id: str, name: str) -> Facts:
    artifacts = ledger.artifacts
    previews = Previews(artifacts)
    with ledger.transaction(snapshot=True) as connection:
        state = unit_of_work.read_state(connection, mission_id)
        attempts = queries.started_attempts(connection, mission_id, name)
        # A task that a replan has dropped keeps its attempts.
        planned = state.tasks([name]) if attempts else [known_task(state, name)]
        status, step = build_status(state, [name]), state.step(name) if planned else None
        shown = attempts[: -MOST_ATTEMPTS - 1 : -1]
        logs = {}
        for each in shown:
            stored = each.report and each.report.log
            whole = b"".join(artifacts.read(stored)) if stored else live_logs.read(connection, each.token, 0)
            logs[each.token] = whole[-LOG_TAIL_BYTES:].decode(errors="replace"), len(whole) > LOG_TAIL_BYTES
        near = [*step.after[:MOST_FILES], *step.dependents[:MOST_FILES]] if step else []
        blockers = [each for each in status.blockers if each.task == name]
        return {
            "mission": state.mission,
            "now": state.now,
            "name": name,
            "task": status.tasks.get(name),
            "step": step,
            "near": build_status(state, near).tasks,
            "blockers": blockers,
            "confirming": {each.task: _confirming(state, each, previews) for each in blockers},
            "attempts": shown,
            "attempts_left_out": len(attempts) - len(shown),
            "logs": logs,
            "outputs": {each.token: _shelf(each.report.outputs if each.report else {}, previews) for each in shown},
            "consumed": {each.token: _shelf(each.consumed, None) for each in shown},
        }


def _shelf(files: Files, previews: Previews | None) -> Shelf:
    listed = [
        File(path, blob, previews.of(path, blob) if previews and index < MOST_PREVIEWS else None)
        for index, (path, blob) in enumerate(sorted(files.items())[:MOST_FILES])
    ]
    return Shelf(listed, len(files) - len(listed))


def _confirming(state: State, blocker: BlockerView, previews: Previews) -> Shelf | None:
    """The bytes that a `confirm` check asks about."""
    token = state.task(blocker.task).token if blocker.task else state.mission.token
    if not token or blocker.missing != "approval":
        return None
    attempt = state.attempt(token)
    return _shelf(required_checks.subject(state, attempt, verdict.owed(state, attempt, attempt.evidence)[0]), previews)


def _timeline(attempts: list[AttemptRow], now: datetime) -> Facts:
    began = min((each.claimed_at for each in attempts), default=now)
    span = max((each.ended_at or now for each in attempts), default=now) - began or timedelta(seconds=1)
    bars = []
    for each in attempts:
        end = each.ended_at or now
        start = each.started_at or end
        report = min(start + timedelta(seconds=each.report.seconds), end) if each.report else end
        marks = {"queued": (each.claimed_at, start), "work": (start, report), "verdict": (report, end)}
        parts = [(part, (a - began) / span * 100, (b - a) / span * 100) for part, (a, b) in marks.items() if b > a]
        bars.append(Bar(each, parts, (end - each.claimed_at).total_seconds()))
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
