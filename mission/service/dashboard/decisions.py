"""What waits for the operator, and what has been decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mission.domain.values import digest
from mission.ledger import queries, unit_of_work
from mission.rules.decisions import Decision
from mission.rules.state import State
from mission.service.backend import Backend
from mission.service.dashboard import committed
from mission.service.dashboard.committed import Committed
from mission.service.dashboard.page_data import PageData
from mission.service.dashboard.paging import Cut, Paging
from mission.views import approvals
from mission.views.blockers import BlockerView, list_blockers
from mission.views.plan_difference import TaskDifference
from mission.views.status import Status

MOST_WAITING = 20
MOST_IN_A_ROW = 3
MOST_TASKS_OF_A_PLAN = 20


@dataclass(frozen=True)
class Card:
    """One thing that a mission waits for."""

    # It changes with anything that the card shows, so a page can tell a new card from one that has been read.
    key: str
    blocker: BlockerView
    covers: approvals.Coverage | None = None
    # For a plan: a page of its tasks, each with how its scripts change.
    plan_cut: Cut | None = None
    plan_tasks: Sequence[tuple[TaskDifference, dict[str, str]]] = ()
    committed: Committed | None = None

    @property
    def asks_for(self) -> Literal["approval", "answer"] | None:
        """What a person can give it on a page. Anything else takes its remedy."""
        waiting = self.blocker
        if waiting.missing == "information" and not (waiting.plan or waiting.outdated):
            return "answer"
        return "approval" if self.covers else None


def inbox(backend: Backend, paging: Paging) -> PageData:
    """List the missions that wait for something, each with its first few blockers."""
    found = []
    with backend.ledger().transaction(snapshot=True) as session:
        waiting = queries.waiting_missions(session)
        cut = paging.cut("inbox", len(waiting), MOST_WAITING)
        for mission_id in cut.of(waiting):
            state = unit_of_work.read_state(session, mission_id)
            tasks = state.tasks(queries.blocked_task_ids(session, state.mission, MOST_IN_A_ROW))
            found.append((state.mission, list_blockers(state.mission, tasks), state.mission.waiting - len(tasks)))
    return {"inbox": found, "inbox_cut": cut, "paging": paging}


def of_mission(backend: Backend, state: State, status: Status, blocked: Sequence[str], paging: Paging) -> PageData:
    """Make the cards of the mission's own blockers, and of those of the tasks in `blocked`."""
    return _cards(backend, state, status, list_blockers(state.mission, state.tasks(blocked)), paging)


def of_task(backend: Backend, state: State, status: Status, name: str, paging: Paging) -> PageData:
    return _cards(backend, state, status, [each for each in status.blockers if each.task == name], paging, name)


def _cards(
    backend: Backend, state: State, status: Status, blockers: list[BlockerView], paging: Paging, only: str | None = None
) -> PageData:
    """Make the cards, and list the decisions newest first, each with the key of the card that it answered."""
    last: dict[tuple[str | None, bool], int] = {}
    decided: list[tuple[Decision, str]] = []
    for each in status.decisions:
        subject = each.task, each.plan
        if only in (None, each.task):
            decided.append((each, _key(subject, each.digest or each.question, last.get(subject, 0))))
        if each.action in ("approve", "reject", "answer"):
            last[subject] = each.seq
    cards = []
    for waiting in blockers:
        subject = waiting.task, waiting.plan
        key = _key(subject, waiting.digest or waiting.name, last.get(subject, 0))
        cards.append(_card(state, key, waiting, paging))
    # A screened state doesn't say which committed files are fixtures.
    if not backend.is_screened and any(each.covers and each.covers.in_repository for each in cards):
        cards = _with_committed(state, cards)
    return {"cards": cards, "decided": decided[::-1], "status": status}


def _with_committed(state: State, cards: list[Card]) -> list[Card]:
    with committed.open_reader(state) as reader:
        return [
            replace(each, committed=reader.read(*each.covers.in_repository))
            if each.covers and each.covers.in_repository
            else each
            for each in cards
        ]


def _key(subject: Sequence[object], shown: str | None, last_decision_seq: int) -> str:
    return digest([*subject, shown, last_decision_seq])[:16]


def _card(state: State, key: str, waiting: BlockerView, paging: Paging) -> Card:
    if waiting.missing != "approval":
        return Card(key, waiting)
    covers = approvals.coverage(state, waiting)
    if not waiting.plan:
        return Card(key, waiting, covers)
    cut = paging.cut(f"plan-{key}", len(covers.tasks), MOST_TASKS_OF_A_PLAN)
    tasks = [(each, each.changed_files(state.read_artifact)) for each in cut.of(covers.tasks)]
    return Card(key, waiting, covers, cut, tasks)
