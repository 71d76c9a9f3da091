"""The service: who may do what, and where each operation is done."""

import copy
import getpass
import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Literal

from mission.config.settings import Settings
from mission.domain.people import Actor, Role
from mission.domain.records import Usage
from mission.domain.text import storable
from mission.errors import Forbidden, Refused
from mission.intake.existing_change import ExistingChange
from mission.intake.parameters import Params
from mission.intake.project_settings import ProjectSettings
from mission.intake.requested_change import RequestedChanges
from mission.intake.submission import Intake, MissionInput, Trust
from mission.ledger import privileges, pruning, schema_version
from mission.ledger.connection import Ledger
from mission.rules.lifecycle import decision_commands
from mission.rules.state import State
from mission.service import submitting
from mission.service.backend import Backend
from mission.service.dashboard import Dashboard
from mission.service.reader import Reader
from mission.service.revisions import BudgetChanges, Retry, Revisions
from mission.service.schedules import Schedules
from mission.service.screened_backend import ScreenedBackend
from mission.service.submitting import Reuse
from mission.service.successors import Successors
from mission.service.tokens import Tokens

LONGEST_KEY = 500

log = logging.getLogger(__name__)

Channel = Literal["local", "web", "mcp"]

TRUST: dict[Channel, Trust] = {
    "local": Trust(),
    "web": Trust(repositories="none"),
    "mcp": Trust(author="mcp", repositories="inside_folder"),
}
# Of any token that is not an operator's.
SUBMITTER = Trust(author="submitter", repositories="none")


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
    def _revisions(self) -> Revisions:
        return Revisions(self._backend, self._by, self._trust)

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
            if reuse_from is not None:
                self._require_operator()
            return submitting.create(self._backend, self.actor, given, key, usage, Reuse(reuse, reuse_from, redo))

    def check(self, change: ExistingChange, settings: ProjectSettings) -> str:
        """Admit and store the mission that verifies a change which already exists, and return its id."""
        self._require_operator()
        with change.admitted(settings, Intake(self.settings.home, self._trust)) as given:
            return submitting.create(self._backend, self.actor, given)

    def fix(self, changes: RequestedChanges, settings: ProjectSettings) -> list[str]:
        """Admit and store a mission for each request, and return their ids. None is stored unless its agents start."""
        self._require_operator()
        with changes.admitted(settings, Intake(self.settings.home, self._trust)) as submissions:
            self.start_agents(submissions[0].request.agents)
            return [submitting.create(self._backend, self.actor, given) for given in submissions]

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

    def replan(
        self, mission_id: str, plan: MissionInput, revision: int | None = None, budget: BudgetChanges = None
    ) -> dict[str, str]:
        """Commit the operator's new plan, and return what becomes of each task."""
        self._require_operator()
        return self._revisions.replan(mission_id, plan, revision, budget)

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
        return self._revisions.retry(mission_id, Retry(redo, storable(reason), seen), revision, budget)

    def propose(self, mission_id: str, tasks: object, revision: int) -> None:
        """Offer an untrusted plan. It waits for the operator if it weakens the current one, or if the policy asks."""
        self._require_role("operator")
        self._revisions.propose(mission_id, tasks, revision)

    def cancel(self, mission_id: str, reason: str = "", seen: int | None = None) -> None:
        with self._backend.locked(self.read.resolve(mission_id)) as (_, state):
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
            with self._backend.locked(whole_id) as (_, state):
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

    @contextmanager
    def _deciding(self, mission_id: str, task: str | None, plan: bool) -> Iterator[State]:
        """Lock a mission for the operator's decision on one task, or on the plan."""
        self._require_operator()
        if task and plan:
            raise Refused("name a task or the plan, and not both")
        self._backend.resume_agents(mission_id)
        with self._backend.locked(self.read.resolve(mission_id)) as (_, state):
            yield state


def _user(channel: Channel) -> str:
    """Name the user, as the events that they cause record it in `by`."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):  # A container's user may have no name, and Windows has no `pwd`.
        user = str(os.getuid()) if hasattr(os, "getuid") else "unknown"
    return storable(f"{user}@{socket.gethostname()}{' (web)' if channel == 'web' else ''}")
