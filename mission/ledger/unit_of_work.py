"""Between the rules and the tables: a transaction opens missions, and writes what changed along with its events."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, select

from mission.domain.events import Created
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.errors import Unknown
from mission.ledger import hot_path
from mission.ledger.bulk_writer import BulkWriter
from mission.ledger.connection import Ledger, LedgerSession
from mission.ledger.row_loader import SqlRowLoader, parse_step
from mission.ledger.screened import ScreenedSession, is_private, screened_state
from mission.ledger.tables import Attempts, Events, FileSets, Missions, Notices, Requests, Steps, Tasks
from mission.rules.state import State
from mission.rules.versions import RULE_SETS

# Attempts' tokens, by their missions' ids.
Tokens = Mapping[str, Collection[str]]

RESERVE = insert(Missions.__table__).on_conflict_do_nothing(index_elements=["key"]).returning(col(Missions.id))


class UnitOfWork:
    """The missions that one transaction has open. It reads and writes for all of them at once."""

    def __init__(self, session: LedgerSession) -> None:
        self.session = session
        self.states: dict[str, State] = {}
        self.rows: dict[str, SqlRowLoader] = {}

    def open(self, ids: Iterable[str], lock: bool = False) -> Self:
        """Read missions. With `lock`, take their row locks, which a change needs."""
        statement = hot_path.LOCK_MISSIONS if lock else hot_path.READ_MISSIONS
        absent = list({*ids} - self.states.keys())
        for text, now in self.session.exec_tuned(statement, [absent]).fetchall() if absent else ():
            rows = SqlRowLoader(self.session, text)
            self.rows[rows.mission.id], self.states[rows.mission.id] = rows, State(rows.mission, now, RULE_SETS, rows)
        return self

    def state(self, mission_id: str) -> State:
        if mission_id not in self.states:
            raise Unknown(f"there is no mission {mission_id}; `mission list` shows them")
        return self.states[mission_id]

    def lock_attempts(self, tokens: Tokens, with_work: bool) -> list[tuple[State, Collection[str]]]:
        """Lock missions and then their attempts, and read the tasks and steps too if `with_work`.

        A lease is taken without its mission's lock, so whoever would end one has to lock its attempt too. A mission
        that has been pruned is left out.
        """
        self.open(tokens, lock=True)
        statement = hot_path.LOCK_ATTEMPTS_WITH_WORK if with_work else hot_path.LOCK_ATTEMPTS
        self.load_rows(self.session.exec_tuned(statement, [[t for own in tokens.values() for t in own]]).fetchall())
        return [(self.states[mission_id], own) for mission_id, own in tokens.items() if mission_id in self.states]

    def prefetch(self, tasks: Iterable[tuple[State, str]], steps: bool) -> None:
        """Read the named tasks, and their `steps`, in one query. A rule would ask for them one by one."""
        wanted = [
            {"mission_id": state.mission.id, "revision": state.mission.revision, "task": name}
            | {"wants_row": name not in state.task_rows, "wants_step": steps and name not in state.step_rows}
            for state, name in dict.fromkeys(tasks)
            if name not in state.task_rows or (steps and name not in state.step_rows)
        ]
        if wanted:
            self.load_rows(self.session.exec_tuned(hot_path.READ_WORK, [json.dumps(wanted)]).fetchall())

    def load_rows(self, found: Iterable[tuple[Any, ...]]) -> None:
        """Add a query's rows to the open missions. Each has a mission's id, an attempt, a task and a step."""
        for mission_id, attempt_json, task_json, step_json in found:
            if (state := self.states.get(mission_id)) is None:
                continue
            if attempt_json:
                attempt = self.rows[mission_id].load(AttemptRow, attempt_json)
                state.attempt_rows.setdefault(attempt.token, attempt)
                if attempt.revision != state.mission.revision:
                    continue
            if task_json:
                task = self.rows[mission_id].load(TaskRow, task_json)
                state.task_rows.setdefault(task.id, task)
            if step_json:
                step = parse_step(step_json)
                state.step_rows.setdefault(step.id, step)

    def flush(self) -> None:
        """Write the new events, and every row that has changed. Call it once, at the end of the transaction."""
        writer, states = BulkWriter(self.session), self.states.items()
        opened = [(owner, state, self.rows[owner]) for owner, state in states]
        created = ((owner, s) for owner, s in states if s.entries and s.entries[0].type == Created.type)
        writer.insert(Requests, ((owner, {"request": s.request}) for owner, s in created))
        writer.insert(Steps, ((owner, step) for owner, s in states for step in _step_rows(s)))
        writer.insert(FileSets, ((owner, each) for owner, s in states for each in _file_set_rows(s)))
        writer.update(Missions, [(o, *each) for o, s, rows in opened for each in rows.changed({o: s.mission})])
        tasks = [(owner, *each) for owner, s, rows in opened for each in rows.changed(s.task_rows)]
        writer.update(Tasks, [(f"{owner} {row.id}", row, columns) for owner, row, columns in tasks])
        writer.insert(Tasks, ((owner, row.__dict__) for owner, s, rows in opened for row in rows.added(s.task_rows)))
        older = [(owner, *each) for owner, s, rows in opened for each in rows.changed(s.attempt_rows)]
        newer = [(owner, row) for owner, s, rows in opened for row in rows.added(s.attempt_rows)]
        writer.update(Attempts, [(row.token, row, columns) for _, row, columns in older])
        if {(owner, row.task) for owner, row in newer if row.task} & {(owner, row.task) for owner, row, _ in older}:
            # A task's old attempt has to have ended before its next one can exist.
            writer.flush()
        writer.insert(Attempts, ((owner, row.__dict__) for owner, row in newer))
        to_notify = (s for _, s, rows in opened if s.mission.notice_key not in (None, rows.notice_key_as_read))
        writer.insert(Notices, ((s.mission.id, _notice(s)) for s in to_notify))
        writer.insert(Events, ((owner, entry._asdict()) for owner, s in states for entry in s.entries))
        writer.flush()


def _step_rows(state: State) -> Iterator[dict[str, Any]]:
    return ({"revision": state.mission.revision, "id": step.id, "step": step} for step in state.steps(state.new_steps))


def _file_set_rows(state: State) -> Iterator[dict[str, Any]]:
    return ({"name": name, "files": state.file_sets[name]} for name in state.new_file_sets)


def _notice(state: State) -> dict[str, Any]:
    facts = state.mission.model_dump(include={"seq", "status", "outcome", "revision"})
    return facts | {"at": state.now, "due": state.now, "tries": 0}


def reserve_mission(session: LedgerSession, mission_id: str, key: str | None) -> str:
    """Make an empty mission, and return its id, or that of the mission which already has the key."""
    made: str | None = session.exec(RESERVE, params=dict(MissionRow(id=mission_id, key=key))).scalar()
    return made or session.exec(select(Missions.id).where(Missions.key == key)).one()


def read_state(session: LedgerSession | ScreenedSession, mission_id: str) -> State:
    if isinstance(session, ScreenedSession):
        return screened_state(read_state(session.unscreened, mission_id))
    return UnitOfWork(session).open([mission_id]).state(mission_id)


def is_withheld(session: LedgerSession | ScreenedSession, mission_id: str, sha256: str) -> bool:
    """Whether an artifact is one that whoever reads through this session may not have."""
    if not isinstance(session, ScreenedSession):
        return False
    return is_private(session.unscreened, read_state(session.unscreened, mission_id), sha256)


@contextmanager
def lock_state(session: LedgerSession, mission_id: str) -> Iterator[State]:
    """Give a mission under its row lock, and then write its changes. The caller's transaction commits them."""
    unit = UnitOfWork(session).open([mission_id], lock=True)
    yield unit.state(mission_id)
    unit.flush()


@contextmanager
def committed(ledger: Ledger, then: Callable[..., None]) -> Iterator[UnitOfWork]:
    """Give a unit of work in a transaction of its own. Once that has committed, call `then` with its missions."""
    with ledger.transaction() as session:
        yield (unit := UnitOfWork(session))
        unit.flush()
    then(*unit.states.values())
