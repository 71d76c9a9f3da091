"""The ledger as anyone but an operator reads it. Every row is screened as it is read, whichever query asks for it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from sqlalchemy import Result, ScalarResult
from sqlalchemy.orm import Session
from sqlmodel import Text, col, func, select
from sqlmodel import cast as sql_cast
from sqlmodel.sql.expression import SelectOfScalar

from mission.domain.events import StoredEvent
from mission.domain.groups import MemberResult
from mission.domain.plans import Request, Step
from mission.domain.records import Blob, Files
from mission.domain.rows import AttemptRow, TaskRow
from mission.ledger import hot_path
from mission.ledger.connection import Ledger, LedgerSession
from mission.ledger.tables import Attempts
from mission.rules.screening import screened, screened_mission, screened_task
from mission.rules.state import State

# A tuned statement gives JSON as text, which can't be screened. These read nothing of a mission's checks.
HARMLESS = (hot_path.MEMBERS, hot_path.SLOTS_IN_USE)


class ScreenedLedger:
    """Stands in for a `Ledger`, for reading."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self.artifacts = ledger, ledger.artifacts

    @contextmanager
    def transaction(self, snapshot: bool = False) -> Iterator[LedgerSession]:
        with self._ledger.transaction(snapshot) as session:
            yield cast(LedgerSession, ScreenedSession(session))


class ScreenedSession:
    """Stands in for a `LedgerSession`. It has only the methods whose results it can screen."""

    def __init__(self, session: LedgerSession) -> None:
        self.unscreened = session

    def exec(self, statement: Any, params: Any = None) -> Result[Any] | ScalarResult[Any]:
        return (
            self.scalars(statement, params) if isinstance(statement, SelectOfScalar) else self._read(statement, params)
        )

    def scalars(self, statement: Any, params: Any = None) -> ScalarResult[Any]:
        return self._read(statement, params).scalars()

    count_by = LedgerSession.count_by

    def exec_tuned(self, statement: str, parameters: Any = None) -> Any:
        if statement not in HARMLESS:
            raise TypeError("a tuned statement's rows can't be screened")
        return self.unscreened.exec_tuned(statement, parameters)

    def _read(self, statement: Any, params: Any) -> Result[Any]:
        found = Session.execute(self.unscreened, statement, params).freeze()
        rows: Any = [_screened_columns(list(found().keys()), row) for row in found()]
        return found.with_new_rows(rows)()


def _screened_columns(names: list[str], row: Any) -> tuple[Any, ...]:
    if "body" not in names:
        return screened(tuple(row))
    if tuple(names) != StoredEvent._fields:
        raise TypeError("an event can be screened only with all of its columns")
    return screened(StoredEvent(*row))


def screened_state(state: State) -> State:
    """Return a state that reads the same mission, screened. No command may be given it."""
    mission = screened_mission(state.mission, state.request.specification)
    return State(mission, state.now, state.rule_sets, _ScreenedRows(state))


class _ScreenedRows:
    def __init__(self, state: State) -> None:
        assert state.loader
        self._state, self._loader = state, state.loader

    def request(self) -> Request:
        return screened(self._state.request)

    def steps(self, names: Collection[str] | None) -> Iterable[Step]:
        return map(screened, self._loader.steps(names))

    def tasks(self, names: Collection[str] | None) -> Iterable[TaskRow]:
        return self._tasks(list(self._loader.tasks(names)))

    def tasks_but_done_of(self, groups: Collection[str]) -> Iterable[TaskRow]:
        return self._tasks(list(self._loader.tasks_but_done_of(groups)))

    def member_results(self, group: str) -> Iterable[MemberResult]:
        return map(screened, self._loader.member_results(group))

    def members(self, group: str) -> Iterable[TaskRow]:
        return self._tasks(list(self._loader.members(group)))

    def attempts(self, tokens: Collection[str]) -> Iterable[AttemptRow]:
        return map(screened, self._loader.attempts(tokens))

    def live_attempts(self) -> Iterable[AttemptRow]:
        return map(screened, self._loader.live_attempts())

    def file_sets(self, names: Collection[str]) -> Mapping[str, Files]:
        return self._loader.file_sets(names)

    def decision_entries(self) -> Iterable[StoredEvent]:
        return map(screened, self._loader.decision_entries())

    def read_artifact(self, blob: Blob) -> bytes:
        return self._loader.read_artifact(blob)

    def expect_long_work(self) -> None:
        self._loader.expect_long_work()

    def _tasks(self, rows: list[TaskRow]) -> list[TaskRow]:
        state = self._state
        waiting = [row.id for row in rows if row.blocker and row.revision == state.mission.revision]
        steps, specification = dict(zip(waiting, state.steps(waiting), strict=True)), state.request.specification
        return [screened_task(row, specification, steps[row.id]) if row.id in steps else screened(row) for row in rows]


def is_private(session: LedgerSession, state: State, sha256: str) -> bool:
    """Whether an artifact is one that only an operator may have. `state` is unscreened."""
    request = state.request
    # A repository's pack has its committed fixtures, and perhaps the mission file.
    private = [*request.fixtures.values(), *([request.base.pack] if request.base else [])]
    if all(blob.sha256 != sha256 for blob in private) or any(b.sha256 == sha256 for b in request.inputs.values()):
        return False
    # Right work often has the very bytes of the fixture that it is compared with.
    names_it = func.strpos(sql_cast(Attempts.report, Text), sha256) > 0
    reports = session.exec(select(col(Attempts.report)).where(Attempts.mission_id == state.mission.id, names_it))
    return all(blob.sha256 != sha256 for report in reports if report for blob in report.outputs.values())
