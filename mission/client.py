"""The Python client. The command line is built on it."""

import getpass
import json
import os
import posixpath
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from mission import artifacts
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import plans_wait
from mission.domain.mission_file import Budget, Specification, Task
from mission.domain.paths import escapes
from mission.domain.records import Author, Blob, Files, PlannedTask, Usage
from mission.domain.values import jsonable
from mission.errors import MissionError, Refused
from mission.intake import submission, weak_checks
from mission.intake.submission import Given, Submission, SubmissionChannel
from mission.ledger import membership, queries, unit_of_work
from mission.ledger.connection import LedgerSession
from mission.llm import gateway
from mission.rules.lifecycle import operator_commands, planning
from mission.rules.lifecycle.guards import known_task
from mission.rules.state import State
from mission.service import polling
from mission.service.backend import Session
from mission.views.status import Status, build_status, latest_judged_attempt

LONGEST_KEY = 500


class Client:
    """Reaches the servers that the `MISSION_*` variables name, or else starts the local stack.

    Wherever a method takes a mission's id, a unique start of it will do.
    """

    def __init__(self) -> None:
        self._session = Session(Settings.load())
        self._by = _who()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._session.close()

    def submit(self, mission: Given, key: str | None = None) -> str:
        """Store a mission, start it and return its id. The same `key` gives the same mission."""
        return self._create(mission, key)

    def _create(
        self, mission: Given, key: str | None = None, channel: SubmissionChannel = "here", usage: Sequence[Usage] = ()
    ) -> str:
        if key is not None and not (key.isprintable() and 0 < len(key) <= LONGEST_KEY):
            raise Refused(f"a key is 1 to {LONGEST_KEY} printable characters")
        with submission.read(mission, self._session.settings.home, channel=channel) as given:
            weak_checks.require_failable_checks(given, self._session.settings)
            return self._store(given, key, usage)

    def _store(self, given: Submission, key: str | None, usage: Sequence[Usage]) -> str:
        ledger, mission_id = self._session.ledger(for_work=True), secrets.token_hex(queries.ID_BYTES)
        with ledger.transaction() as connection:
            holder = unit_of_work.reserve_mission(connection, mission_id, key)
            if holder != mission_id:
                first = [entry.event() for entry in queries.event_page(connection, holder, 0, most=2)]
                if not operator_commands.repeats(first[0], first[-1], given.request, given.plan):
                    raise Refused(f"the key belongs to mission {holder}, which differs from this one; use another key")
                return holder
            # A client over MCP is yet to say whether its plan calls a model.
            tasks = [] if given.request.author == "mcp" else given.tasks
            _require_prices(connection, given.request.specification, tasks, given.request.specification.budget)
            ledger.artifacts.put(connection, {mission_id: _sources(given, given.request.given)})
            with unit_of_work.lock_state(connection, mission_id) as state:
                operator_commands.create(state, given.request, given.plan, key, self._by, usage)
        self._session.tell_fleet(state)
        return mission_id

    def wait(self, mission_id: str, timeout: float | None = None) -> Status:
        """Until it ends or blocks. Raises WaitTimeout after `timeout` seconds, and the mission goes on."""
        return polling.wait(self._session, self._session.resolve(mission_id, for_work=True), timeout)

    def status(self, mission_id: str) -> Status:
        with self._session.reading(mission_id) as state:
            return build_status(state)

    def events(self, mission_id: str, after: int = 0) -> Iterator[dict[str, Any]]:
        """Each has `seq`, `type`, `at` and `hash`, beside its own fields. `after` is the last `seq` to leave out."""
        mission_id = self._session.resolve(mission_id)
        while True:
            with self._session.ledger().transaction() as connection:
                page = queries.event_page(connection, mission_id, after)
            if not page:
                return
            for entry in page:
                head = {"seq": entry.seq, "type": entry.type, "at": entry.at.astimezone(UTC).isoformat()}
                yield head | json.loads(entry.body) | {"hash": entry.hash}
            after = page[-1].seq

    def result(self, mission_id: str, out: str | os.PathLike[str], task: str | None = None) -> list[Path]:
        """Write a verified mission's deliverables under `out`, or what one task last stored, verified or not."""
        with self._session.reading(mission_id) as state:
            files = _task_files(state, task) if task else deliverable_files(state)
        source = self._session.ledger().artifacts
        for path, blob in files.items():
            try:
                artifacts.save(source, blob, Path(out, path))
            except OSError as error:
                again = f"mission result {state.mission.id} --out DIR"
                raise Refused(f"can't write {Path(out, path)}: {error.strerror}; try `{again}`") from None
        return [Path(out, path) for path in files]

    def cancel(self, mission_id: str) -> None:
        with self._session.changing(mission_id) as state:
            operator_commands.cancel(state, self._by)

    def replan(
        self, mission_id: str, plan: Given, revision: int | None = None, budget: Mapping[str, object] | None = None
    ) -> dict[str, str]:
        """Commit new `tasks` as `revision`. Says in words what becomes of each task."""
        with self._session.reading(mission_id) as state:
            request, revision = state.request, state.mission.revision + 1 if revision is None else revision
        with submission.read(plan, self._session.settings.home, request) as given:
            return self._revise(state.mission.id, given.plan or {}, _sources(given, []), revision, (), budget, "person")

    def retry(
        self,
        mission_id: str,
        redo: Sequence[str] = (),
        budget: Mapping[str, object] | None = None,
        revision: int | None = None,
    ) -> dict[str, str]:
        """The same plan as a new revision. What is done is kept, unless it is in `redo`."""
        with self._session.reading(mission_id) as state:
            plan = planning.current_plan(state)
        if not plan:
            raise Refused(f"it has no plan to try again; give it one with `mission replan {state.mission.id} FILE`")
        redo = [redo] if isinstance(redo, str) else redo
        revision = state.mission.revision + 1 if revision is None else revision
        return self._revise(state.mission.id, plan, {}, revision, redo, budget, state.mission.planning.author)

    def approve(self, mission_id: str, task: str | None = None, digest: str | None = None, plan: bool = False) -> None:
        """Say yes to a task, a `confirm` check or a proposed `plan`. With its blocker's `digest`, only to that."""
        _one_thing(task, plan)
        with self._session.changing(mission_id) as state:
            operator_commands.approve_plan(state, self._by, digest) if plan else operator_commands.approve(
                state, task, self._by, digest
            )

    def reject(self, mission_id: str, task: str | None = None, reason: str = "", plan: bool = False) -> None:
        _one_thing(task, plan)
        with self._session.changing(mission_id) as state:
            reason = _text(reason)
            operator_commands.reject_plan(state, self._by, reason) if plan else operator_commands.reject(
                state, task, self._by, reason
            )

    def answer(self, mission_id: str, task: str, text: str, question: str | None = None) -> None:
        """With its blocker's `name` as `question`, the answer is only to that."""
        if not text.strip():
            raise Refused("the answer is empty; say something, or stop the mission with `mission cancel`")
        with self._session.changing(mission_id) as state:
            operator_commands.answer(state, task, _text(text), self._by, question)

    def _revise(
        self,
        mission_id: str,
        plan: dict[str, PlannedTask],
        sources: dict[Blob, Path],
        revision: int,
        redo: Sequence[str],
        budget: Mapping[str, object] | None,
        author: Author,
    ) -> dict[str, str]:
        ledger = self._session.ledger(for_work=True)
        with ledger.transaction() as connection:
            ledger.artifacts.put(connection, {mission_id: sources})
            with unit_of_work.lock_state(connection, mission_id) as state:
                limits, tasks = raised(state.mission.budget, budget), [each.task for each in plan.values()]
                _require_prices(connection, state.request.specification, tasks, limits or state.mission.budget)
                changes = operator_commands.replan(state, plan, revision, self._by, redo, limits, author)
        self._session.tell_fleet(state)
        return changes

    def _propose(self, mission_id: str, tasks: object, revision: int) -> None:
        """A plan from an MCP client, which may have to wait for the operator."""
        with self._session.reading(mission_id) as state:
            mission_id, request, settings = state.mission.id, state.request, self._session.settings
        with submission.read({"tasks": tasks}, settings.home, request) as given:
            ledger = self._session.ledger(for_work=True)
            with ledger.transaction() as connection:
                asks = plans_wait(membership.members(connection), Config.load(settings.config).policy)
                ledger.artifacts.put(connection, {mission_id: _sources(given, [])})
                with unit_of_work.lock_state(connection, mission_id) as state:
                    _require_prices(connection, request.specification, given.tasks, state.mission.budget)
                    plan = operator_commands.adopted(state, given.plan or {}, "mcp")
                    operator_commands.propose(state, plan, revision, "mcp", self._by, asks)
        self._session.tell_fleet(state)


def _one_thing(task: str | None, plan: bool) -> None:
    if task and plan:
        raise Refused("name a task or the plan, and not both")


def _require_prices(
    connection: LedgerSession, specification: Specification, tasks: list[Task] | None, budget: Budget
) -> None:
    if budget.usd is not None and gateway.is_needed(specification, tasks):
        gateway.require_prices(budget, (member.model for member in membership.members(connection) if member.present))


def _sources(given: Submission, beside_the_plans: list[Blob]) -> dict[Blob, Path]:
    planned = (blob for each in (given.plan or {}).values() for blob in each.files.values())
    return {blob: given.sources[blob.sha256] for blob in (*beside_the_plans, *planned)}


def deliverable_files(state: State) -> Files:
    mission = state.mission
    if mission.evaluation is None or mission.outcome != "verified":
        look = f"see `mission status {mission.id}`; `--task TASK` writes a task's unverified outputs"
        raise MissionError(f"mission {mission.id} has no result, as it is {mission.outcome or mission.status}; {look}")
    return {path: blob for each in mission.evaluation.deliverables.values() for path, blob in each.files.items()}


def _task_files(state: State, name: str) -> Files:
    attempt = latest_judged_attempt(state, known_task(state, name))
    if attempt is None or attempt.report is None:
        raise MissionError(f"`{name}` has stored nothing in this revision; see `mission status {state.mission.id}`")
    return {path: blob for path, blob in attempt.report.outputs.items() if not escapes(posixpath.normpath(path))}


def raised(budget: Budget, changes: Mapping[str, object] | None) -> Budget | None:
    try:
        lowered = {key.lower(): value for key, value in (changes or {}).items()}
        return Budget.model_validate(jsonable(budget) | lowered) if changes else None
    except ValidationError as error:
        problem, keys = error.errors()[0], ", ".join(Budget.model_fields)
        raise Refused(f"budget {problem['loc'][0]}: {problem['msg']}; the keys are {keys}") from None


def _text(typed: str) -> str:
    return typed.encode(errors="backslashreplace").decode()


def _who() -> str:
    user = str(os.getuid())
    # A container's user may have no name.
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return _text(f"{user}@{socket.gethostname()}")
