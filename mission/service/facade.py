"""The service, and its operations that change the ledger."""

import copy
import getpass
import logging
import os
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import plans_wait
from mission.domain.people import Actor, Role
from mission.domain.plans import PlannedTask
from mission.domain.records import Blob, Usage
from mission.domain.text import storable
from mission.errors import Forbidden, Refused
from mission.intake import weak_checks
from mission.intake.existing_change import ExistingChange
from mission.intake.parameters import Params
from mission.intake.parsing import changed_budget
from mission.intake.project_settings import ProjectSettings
from mission.intake.requested_change import RequestedChanges
from mission.intake.submission import Intake, MissionInput, Submission, Trust
from mission.ledger import membership, privileges, pruning, queries, schema_version, unit_of_work
from mission.ledger.connection import Ledger, LedgerSession
from mission.rules.lifecycle import decision_commands, operator_commands
from mission.rules.state import State
from mission.service import policies
from mission.service.backend import Backend
from mission.service.dashboard import Dashboard
from mission.service.prices import require_prices
from mission.service.reader import Reader
from mission.service.schedules import Schedules
from mission.service.screened_backend import ScreenedBackend
from mission.service.successors import Successors
from mission.service.tokens import Tokens

LONGEST_KEY = 500

log = logging.getLogger(__name__)

BudgetChanges = Mapping[str, object] | None
Channel = Literal["local", "web", "mcp"]

TRUST: dict[Channel, Trust] = {
    "local": Trust(),
    "web": Trust(repositories="none"),
    "mcp": Trust(author="mcp", repositories="inside_folder"),
}
# Of any token that is not an operator's.
SUBMITTER = Trust(author="submitter", repositories="none")


class Retry(NamedTuple):
    redo: Sequence[str]
    reason: str
    seen: int | None


class Service:
    """Acts for the user who runs this process. The channel that requests come through decides what they may do.

    Its own methods change the ledger, and those of `read` and `dashboard` don't. A mission's id may be a unique prefix.
    """

    def __init__(self, channel: Channel = "local") -> None:
        self.actor, self._channel, self.settings = Actor(_user(channel), "operator"), channel, Settings.load()
        # A server's callers must not lift the operator's policy just because the server's own variables don't name it.
        self._backend = Backend(self.settings, inherit_settings=channel != "local")

    def acting_for(self, actor: Actor) -> "Service":
        """Return a service with the same connections, which does and shows only what `actor`'s role allows."""
        self._require_operator()
        service = copy.copy(self)
        service.actor = actor
        return service

    @property
    def read(self) -> Reader:
        return Reader(self._readable)

    @property
    def dashboard(self) -> Dashboard:
        return Dashboard(self._readable)

    @property
    def _readable(self) -> Backend:
        return self._backend if self.actor.is_operator else ScreenedBackend(self._backend)

    @property
    def _trust(self) -> Trust:
        return TRUST[self._channel] if self.actor.is_operator else SUBMITTER

    @property
    def schedules(self) -> Schedules:
        if self._trust != TRUST["local"]:
            raise Refused("schedules are managed with `mission schedule`")
        return Schedules(self._backend, self._by)

    @property
    def tokens(self) -> Tokens:
        self._require_operator()
        return Tokens(self._backend, self._by)

    @property
    def _by(self) -> str:
        return self.actor.name

    def close(self) -> None:
        self._backend.close()

    def submit(
        self,
        mission: MissionInput,
        key: str | None = None,
        usage: Sequence[Usage] = (),
        params: Params | None = None,
        reuse: bool = False,
        reuse_from: str | None = None,
        redo: Sequence[str] = (),
        folder: Path | None = None,
    ) -> str:
        """Admit a mission, store it and return its id. `usage` is what it cost to draft.

        If the mission is not in a file, its paths are relative to `folder`.
        """
        self._require_role("submitter")
        if key is not None and not (key.isprintable() and 0 < len(key) <= LONGEST_KEY):
            raise Refused(f"a key is 1 to {LONGEST_KEY} printable characters")
        with Intake(self.settings.home, self._trust, folder=folder).read(mission, params) as given:
            return self._create(given, key, usage, reuse, reuse_from, redo)

    def check(self, change: ExistingChange, settings: ProjectSettings) -> str:
        """Admit and store the mission that verifies a change which already exists, and return its id."""
        self._require_operator()
        with change.admitted(settings, Intake(self.settings.home, self._trust)) as given:
            return self._create(given)

    def fix(self, changes: RequestedChanges, settings: ProjectSettings) -> list[str]:
        """Admit and store a mission for each request, and return their ids. None is stored unless its agents start."""
        self._require_operator()
        with changes.admitted(settings, Intake(self.settings.home, self._trust)) as submissions:
            self.start_agents(submissions[0].request.agents)
            return [self._create(given) for given in submissions]

    def revise(
        self, mission_id: str, text: str, tasks: Sequence[str] = (), agent: str | None = None, onto: str | None = None
    ) -> str:
        """Store a mission that goes on from this one's work with the operator's feedback, and return its id."""
        self._require_operator()
        return Successors(self._backend, self._by).revise(mission_id, text, tasks, agent, onto)

    def rebase(self, mission_id: str, onto: str | None = None) -> str:
        """Store a mission that verifies this one's change on its branch's present tip, and return its id."""
        self._require_operator()
        return Successors(self._backend, self._by).rebase(mission_id, onto)

    def start_agents(self, names: Sequence[str]) -> None:
        """Have the local stack offer these agents by name."""
        self._require_operator()
        self._backend.ledger(for_work=True)
        self._backend.start_agents(names)

    def _create(
        self,
        given: Submission,
        key: str | None = None,
        usage: Sequence[Usage] = (),
        reuse: bool = False,
        reuse_from: str | None = None,
        redo: Sequence[str] = (),
    ) -> str:
        if given.plan is None and not self.actor.is_operator:
            raise Refused("a submitter's mission needs `tasks`, as no model plans it; add them")
        weak_checks.require_failable_checks(given, self.settings)
        ledger, mission_id = self._backend.ledger(for_work=True), secrets.token_hex(queries.ID_BYTES)
        if reuse_from is not None:
            self._require_operator()
            # Before the new mission exists, which `last` would otherwise mean.
            reuse_from = self.read.resolve(reuse_from)
        given = given.reusing(reuse, reuse_from, redo)
        if not self.actor.is_operator:
            given = replace(given, request=given.request.model_copy(update={"submitter": self._by}))
        request = given.request
        self._backend.try_agents(request.agents)
        with ledger.transaction() as session:
            if (owner := unit_of_work.reserve_mission(session, mission_id, key)) != mission_id:
                _require_same_mission(session, owner, given)
                log.warning("the key belongs to mission %s, so nothing new runs", owner)
                return owner
            # An MCP client is yet to say whether its plan calls a model.
            tasks = [] if request.author == "mcp" else given.tasks
            require_prices(session, request.specification, tasks, request.specification.budget)
            ledger.artifacts.put(session, {mission_id: given.paths(request.blobs)})
            request = policies.carrying(session, request, self._backend.own_policy)
            asks = self._plans_wait(session) if request.submitter else None
            with unit_of_work.lock_state(session, mission_id) as state:
                operator_commands.create(state, request, given.plan, key, self._by, usage, policy_asks=asks)
        self._backend.notify_fleet(state)
        return mission_id

    def replan(
        self, mission_id: str, plan: MissionInput, revision: int | None = None, budget: BudgetChanges = None
    ) -> dict[str, str]:
        """Commit the operator's new plan, and return what becomes of each task."""
        self._require_operator()
        with self._read_plan(mission_id, plan) as (seen, given):
            return self._revise(seen, given.plan or {}, given.paths(), revision, budget)

    def retry(
        self,
        mission_id: str,
        redo: Sequence[str] = (),
        budget: BudgetChanges = None,
        revision: int | None = None,
        reason: str = "",
        seen: int | None = None,
    ) -> dict[str, str]:
        """Commit the current plan as a new revision, and return what becomes of each task. A repeat returns nothing."""
        self._require_operator()
        with self._backend.snapshot(mission_id) as (_, state):
            plan = state.plan()
        if not plan:
            raise Refused(f"it has no plan to try again; give it one with `mission replan {state.mission.id} FILE`")
        return self._revise(state, plan, {}, revision, budget, Retry(redo, storable(reason), seen))

    def propose(self, mission_id: str, tasks: object, revision: int) -> None:
        """Offer an untrusted plan. It waits for the operator if it weakens the current one, or if the policy asks."""
        self._require_role("operator")
        author = self._trust.author or "model"
        with (
            self._read_plan(mission_id, {"tasks": tasks}) as (seen, given),
            self._locked(seen.mission.id, given.paths()) as (session, state),
        ):
            policy_asks = self._plans_wait(session)
            require_prices(session, seen.request.specification, given.tasks, state.mission.budget)
            # Its `approve_plans` has just been heeded.
            own = self._backend.own_policy
            policies.require_held(session, seen.request, own and own.model_copy(update={"approve_plans": False}))
            plan = operator_commands.adopt_untrusted(state, given.plan or {}, author)
            operator_commands.propose(state, plan, revision, author, self._by, policy_asks)

    def cancel(self, mission_id: str, reason: str = "", seen: int | None = None) -> None:
        with self._locked(self.read.resolve(mission_id)) as (_, state):
            if not self.actor.may_cancel(state.request.submitter):
                raise Forbidden("only an operator, or the submitter whose mission it is, can cancel it")
            decision_commands.cancel(state, self._by, storable(reason), seen)

    @contextmanager
    def cancelling_on_exit(self, whole_id: str) -> Iterator[None]:
        """Cancel a mission that has not ended when the block does."""
        self._require_operator()
        try:
            yield
        finally:
            with self._locked(whole_id) as (_, state):
                if unfinished := state.mission.outcome is None:
                    decision_commands.cancel(state, self._by)
            if unfinished:
                log.warning("mission %s had not ended, so it is cancelled", whole_id)

    def approve(
        self,
        mission_id: str,
        task: str | None = None,
        digest: str | None = None,
        plan: bool = False,
        reason: str = "",
        seen: int | None = None,
    ) -> None:
        with self._deciding(mission_id, task, plan) as state:
            if plan:
                decision_commands.approve_plan(state, self._by, digest, storable(reason), seen)
            else:
                decision_commands.approve(state, task, self._by, digest, storable(reason), seen)

    def reject(
        self,
        mission_id: str,
        task: str | None = None,
        reason: str = "",
        plan: bool = False,
        digest: str | None = None,
        seen: int | None = None,
    ) -> None:
        with self._deciding(mission_id, task, plan) as state:
            if plan:
                decision_commands.reject_plan(state, self._by, digest, storable(reason), seen)
            else:
                decision_commands.reject(state, task, self._by, digest, storable(reason), seen)

    def answer(
        self, mission_id: str, task: str, text: str, question: str | None = None, seen: int | None = None
    ) -> None:
        if not text.strip():
            raise Refused("the answer is empty; say something, or stop the mission with `mission cancel`")
        with self._deciding(mission_id, task, plan=False) as state:
            decision_commands.answer(state, task, storable(text), self._by, question, seen)

    def migrate(self) -> bool:
        """Upgrade the schema and create the database roles. Return False if this login may not create roles."""
        self._require_operator()
        if (url := self.settings.database_url) is None:
            # The local stack does both as it starts.
            return True
        schema_version.migrate(ledger := Ledger(url))
        passwords = {role: os.environ.get(f"MISSION_{role.upper()}_PASSWORD") for role in privileges.EVENTS}
        return privileges.install(ledger, {role: password for role, password in passwords.items() if password})

    def prune(self, age: timedelta, dry_run: bool) -> tuple[int, int, int]:
        """Delete old missions and unused artifacts. Return how many of each, and the artifacts' bytes."""
        self._require_operator()
        if dry_run:
            return pruning.preview(self._backend.ledger(), age)
        pruned = pruning.prune(self._backend.ledger(), age)
        self._backend.give_room_back()
        return pruned

    def _require_operator(self) -> None:
        if self._trust.author:
            raise Forbidden("only the operator can do this; pass it on to the user")

    def _require_role(self, role: Role) -> None:
        if not self.actor.has(role):
            raise Forbidden(f"this takes the role {role}, and {self._by} has the role {self.actor.role}")

    def _plans_wait(self, session: LedgerSession) -> bool:
        return plans_wait(membership.members(session), Config.load(self.settings.config).policy)

    @contextmanager
    def _read_plan(self, mission_id: str, plan: MissionInput) -> Iterator[tuple[State, Submission]]:
        """Admit a new plan against the stored request, under the mission's own version of the rules."""
        with self._backend.snapshot(mission_id) as (_, seen):
            intake = Intake(self.settings.home, self._trust, seen.request, seen.rules)
        with intake.read(plan) as given:
            yield seen, given

    @contextmanager
    def _deciding(self, mission_id: str, task: str | None, plan: bool) -> Iterator[State]:
        """Lock a mission for the operator's decision on one task, or on the plan."""
        self._require_operator()
        if task and plan:
            raise Refused("name a task or the plan, and not both")
        self._backend.resume_agents(mission_id)
        with self._locked(self.read.resolve(mission_id)) as (_, state):
            yield state

    @contextmanager
    def _locked(
        self, mission_id: str, plan_files: dict[Blob, Path] | None = None
    ) -> Iterator[tuple[LedgerSession, State]]:
        """Lock a mission, commit the caller's changes and notify the fleet. A new plan's files are stored first."""
        ledger = self._backend.ledger(for_work=plan_files is not None)
        with ledger.transaction() as session:
            ledger.artifacts.put(session, {mission_id: plan_files or {}})
            with unit_of_work.lock_state(session, mission_id) as state:
                yield session, state
        self._backend.notify_fleet(state)

    def _revise(
        self,
        seen: State,
        plan: dict[str, PlannedTask],
        plan_files: dict[Blob, Path],
        revision: int | None,
        budget: BudgetChanges,
        retry: Retry | None = None,
    ) -> dict[str, str]:
        """Commit a plan. By default its revision follows that of `seen`, so a change made since then refuses it."""
        revision = seen.mission.revision + 1 if revision is None else revision
        if agents := self.read.view(seen.mission.id, lambda state: state.request.agents):
            self._backend.ledger(for_work=True)
            self._backend.try_agents(agents)
        with self._locked(seen.mission.id, plan_files) as (session, state):
            limits, tasks = changed_budget(state.mission.budget, budget), [each.task for each in plan.values()]
            if retry and decision_commands.is_retried(state, retry.redo, limits, retry.reason, retry.seen):
                return {}
            require_prices(session, state.request.specification, tasks, limits or state.mission.budget)
            policies.require_held(session, state.request, self._backend.own_policy)
            if retry is None:
                return operator_commands.replan(state, plan, revision, self._by, budget=limits, command="replan")
            author = seen.mission.planning.author
            return operator_commands.replan(
                state, plan, revision, self._by, retry.redo, limits, author, "retry", retry.reason
            )


def _user(channel: Channel) -> str:
    """Name the user, as the events that they cause record it in `by`."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):  # A container's user may have no name, and Windows has no `pwd`.
        user = str(os.getuid()) if hasattr(os, "getuid") else "unknown"
    return storable(f"{user}@{socket.gethostname()}{' (web)' if channel == 'web' else ''}")


def _require_same_mission(session: LedgerSession, mission_id: str, given: Submission) -> None:
    first = [entry.event() for entry in queries.event_page(session, mission_id, 0, most=2)]
    if not operator_commands.is_same_submission(first[0], first[-1], given.request, given.plan):
        raise Refused(f"the key belongs to mission {mission_id}, which differs from this one; use another key")
