"""Between the rules and the tables: a transaction opens missions, and writes what changed along with its events."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mission.domain.plans import Step
from mission.domain.rows import AttemptRow, MissionRow, TaskRow
from mission.domain.values import canonical
from mission.errors import Unknown
from mission.ledger.connection import Ledger, LedgerSession, value
from mission.ledger.row_source import STEPS, TASKS, Rows, parsed
from mission.ledger.writing import write
from mission.rules.state import State
from mission.rules.versions import RULE_SETS

# Attempts' tokens, by their missions' ids.
Tokens = Mapping[str, Collection[str]]

READ = "SELECT to_json(m)::text, clock_timestamp() FROM mission.missions m WHERE id = ANY(%s::text[])"
# In one order for all, so that no two wait for each other. The clock is read outside the subquery, after any wait for
# the lock, so a mission's events never go back in time.
LOCK = """
    SELECT to_json(m)::text, clock_timestamp()
    FROM (SELECT * FROM mission.missions WHERE id = ANY(%s::text[]) ORDER BY id FOR NO KEY UPDATE) m
"""
_TASK, _STEP = (
    f"({query.format(mission='a.mission_id', revision='a.revision')} AND id = a.task)" for query in (TASKS, STEPS)
)
# The columns that `Books.load_rows` wants of an attempt `a`: by itself, or with its task and step.
ATTEMPT = "a.mission_id, to_json(a)::text, NULL, NULL"
WITH_WORK = f"a.mission_id, to_json(a)::text, {_TASK}, {_STEP}"
# A lease is taken without its mission's lock, so whoever would end one has to lock its attempt too.
LOCK_ATTEMPTS = "SELECT {} FROM (SELECT * FROM mission.attempts WHERE token = ANY(%s::text[]) FOR NO KEY UPDATE) a"
WORK = f"""
    SELECT a.mission_id, NULL, CASE WHEN wants_row THEN {_TASK} END, CASE WHEN wants_step THEN {_STEP} END
    FROM json_to_recordset(%s::json) a (mission_id text, revision int, task text, wants_row bool, wants_step bool)
"""
RESERVE = """
    INSERT INTO mission.missions
    SELECT * FROM json_populate_record(NULL::mission.missions, %s::json) ON CONFLICT (key) DO NOTHING RETURNING id
"""


class UnitOfWork:
    """The missions that one transaction has open. It reads and writes for all of them at once."""

    def __init__(self, connection: LedgerSession) -> None:
        self.session = connection
        self.states: dict[str, State] = {}
        self.rows: dict[str, Rows] = {}

    def read(self, ids: Iterable[str]) -> None:
        self._open(READ, ids)

    def lock(self, ids: Iterable[str]) -> None:
        self._open(LOCK, ids)

    def _open(self, query: str, ids: Iterable[str]) -> None:
        absent = list({*ids} - self.states.keys())
        for text, now in self.session.again(query, [absent]).fetchall() if absent else ():
            rows = Rows(self.session, text)
            self.rows[rows.mission.id], self.states[rows.mission.id] = rows, State(rows.mission, now, RULE_SETS, rows)

    def state(self, mission_id: str) -> State:
        if mission_id not in self.states:
            raise Unknown(f"there is no mission {mission_id}; `mission list` shows them")
        return self.states[mission_id]

    def lock_attempts(self, tokens: Tokens, with_work: bool) -> list[tuple[State, Collection[str]]]:
        """Their missions first. One that has been pruned is left out."""
        self.lock(tokens)
        query = LOCK_ATTEMPTS.format(WITH_WORK if with_work else ATTEMPT)
        self.load_rows(self.session.again(query, [[token for own in tokens.values() for token in own]]).fetchall())
        return [(self.states[mission_id], own) for mission_id, own in tokens.items() if mission_id in self.states]

    def load_rows(self, found: Iterable[tuple[Any, ...]]) -> None:
        """Rows that a rule would otherwise ask for one by one: a mission's id, an attempt, a task and a step."""
        for mission_id, attempt_text, task_text, step_text in found:
            if (state := self.states.get(mission_id)) is None:
                continue
            if attempt_text:
                attempt = self.rows[mission_id].remember(AttemptRow, "token", attempt_text)
                state.attempt_rows.setdefault(attempt.token, attempt)
                if attempt.revision != state.mission.revision:
                    continue
            if task_text:
                task = self.rows[mission_id].remember(TaskRow, "id", task_text)
                state.task_rows.setdefault(task.id, task)
            if step_text:
                step = parsed(Step, step_text)
                state.step_rows.setdefault(step.id, step)

    def prefetch(self, tasks: Iterable[tuple[State, str]], steps: bool) -> None:
        """Read in one query those of the named tasks that aren't read yet."""
        wanted = [
            {"mission_id": state.mission.id, "revision": state.mission.revision, "task": name}
            | {"wants_row": name not in state.task_rows, "wants_step": steps and name not in state.step_rows}
            for state, name in dict.fromkeys(tasks)
            if name not in state.task_rows or (steps and name not in state.step_rows)
        ]
        if wanted:
            self.load_rows(self.session.again(WORK, [json.dumps(wanted)]).fetchall())

    def flush(self) -> None:
        write(self.session, [(state, self.rows[mission_id]) for mission_id, state in self.states.items()])


def filter_tokens(tokens: Tokens, wanted: Collection[str | None]) -> Tokens:
    found = {mission_id: [token for token in own if token in wanted] for mission_id, own in tokens.items()}
    return {mission_id: own for mission_id, own in found.items() if own}


def reserve_mission(connection: LedgerSession, mission_id: str, key: str | None) -> str:
    """Make an empty mission, and return its id, or that of the mission which already has the key."""
    found: str | None = value(connection, RESERVE, [canonical(MissionRow(id=mission_id, key=key).__dict__)])
    return found or str(value(connection, "SELECT id FROM mission.missions WHERE key = %s", [key]))


def read_state(connection: LedgerSession, mission_id: str) -> State:
    (unit := UnitOfWork(connection)).read([mission_id])
    return unit.state(mission_id)


@contextmanager
def lock_state(connection: LedgerSession, mission_id: str) -> Iterator[State]:
    """A mission under its row lock, inside a transaction that the caller commits."""
    (unit := UnitOfWork(connection)).lock([mission_id])
    yield unit.state(mission_id)
    unit.flush()


@contextmanager
def change_mission(ledger: Ledger, mission_id: str) -> Iterator[State]:
    with ledger.transaction() as connection, lock_state(connection, mission_id) as state:
        yield state
