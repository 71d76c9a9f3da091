"""Connections to Postgres and Redis: those that the settings name, or else the local stack's."""

import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.fleet import Policy, plans_wait, pools
from mission.domain.records import Blob
from mission.errors import MissionError, Refused, Unavailable
from mission.ledger import membership, pruning, queries, schema_version, unit_of_work
from mission.ledger.connection import Ledger, LedgerSession
from mission.local import control
from mission.local.home import Home
from mission.local.operator_ledger import operator_ledger
from mission.rules.state import State
from mission.system.disk import LEAST_ROOM_BYTES, Room

if TYPE_CHECKING:
    from mission.broker import Broker

log = logging.getLogger(__name__)


class Backend:
    """Connects on first use, so that a refused file starts no server."""

    is_screened = False

    def __init__(self, settings: Settings, inherit_settings: bool) -> None:
        """With `inherit_settings`, what the settings leave unset stays as the local stack last had it."""
        if settings.broker_url and not settings.database_url:
            raise Refused("MISSION_BROKER_URL is set and MISSION_DATABASE_URL is not; set both, or neither")
        self.settings, self._inherit_settings = settings, inherit_settings
        self._home = None if settings.database_url else Home(settings.home)
        self._ledger = operator_ledger(settings)
        self._stack: control.StackHandle | None = None
        self._schema_checked = False
        self._last_warning: str | None = None
        self._agent_warnings: set[str] = set()
        self._lock = threading.Lock()

    def ledger(self, for_work: bool = False) -> Ledger:
        """Return the ledger, starting the local stack if need be. `for_work` also gives the stack these settings."""
        with self._lock:
            if self._home and (for_work or self._stack is None or self._stack.ended()):
                settings = self.settings
                if self._inherit_settings:
                    settings = control.with_last_used(settings, only_unset=True)
                self._stack = control.start(settings, apply_settings=for_work, handle=self._stack)
                if self._stack.warning not in (None, self._last_warning):
                    log.warning("%s", self._stack.warning)
                self._last_warning = self._stack.warning
            if not self._schema_checked:
                with self._ledger.transaction() as session:
                    schema_version.require_current(session)
                self._schema_checked = True
        return self._ledger

    @property
    def own_policy(self) -> Policy | None:
        """The policy that this process's settings ask for. A fleet's client has none unless its file states one."""
        inherits = self._home and self._inherit_settings
        settings = control.with_last_used(self.settings, only_unset=True) if inherits else self.settings
        own = Config.load(settings.config).policy
        return own if own.model_fields_set or self._home else None

    def start_agents(self, names: Sequence[str]) -> None:
        """Have the local stack offer these agents. A fleet has only those that its operator starts."""
        if self._home and names and (warning := control.start_agents(self.settings, names)):
            self._warn_once(warning)

    def resume_agents(self, mission_id: str) -> None:
        """Start an open mission's agents again, as the stack may have stopped since."""
        if self._home:
            with self.snapshot(mission_id) as (_, state):
                names = [] if state.mission.outcome else state.request.agents
            self.try_agents(names)

    def try_agents(self, names: Sequence[str]) -> None:
        """Start those that can be. The mission may not need the others, and blocks if it does."""
        for name in names:
            try:
                self.start_agents([name])
            except MissionError as error:
                if not self._offers(name):
                    self._warn_once(str(error))

    def _warn_once(self, text: str) -> None:
        if text not in self._agent_warnings:
            self._agent_warnings.add(text)
            log.warning("%s", text)

    def _offers(self, agent: str) -> bool:
        with self.ledger().transaction() as session:
            return any(agent in pool.agents for pool in pools(membership.members(session)))

    @property
    def role_environment(self) -> dict[str, str]:
        """The variables for a process that runs a mission's commands here, with the mounts that its roles had."""
        if self._home:
            return control.with_last_used(self.settings, only_unset=True).environment
        # It reads the ledger too, and the password for that may be in PGPASSWORD.
        return self.settings.environment | {name: value for name, value in os.environ.items() if name.startswith("PG")}

    def give_room_back(self) -> None:
        """After a prune on a small disk, shrink the local stack's files. Postgres would keep the room for itself."""
        if self._home and (room := Room.at(self._home.root)).free < 4 * LEAST_ROOM_BYTES:
            with closing(Ledger(self._home.database_url("postgres"))) as owner:
                pruning.shrink(owner, room.free)

    def require_not_stopped(self) -> None:
        if self._stack and self._stack.was_stopped():
            if self._home and not self._home.data.exists():
                remedy = "if it was moved, set MISSION_HOME to its new path, and the mission goes on"
                raise Unavailable(f"{self._home.root} was deleted or moved, so the local stack has ended; {remedy}")
            raise Unavailable("the local stack was stopped; the mission goes on when any command starts it again")

    @cached_property
    def broker(self) -> "Broker | None":
        # Celery is slow to import, and a command that only reads has no use for it.
        from mission.broker import Broker

        return Broker(url) if (url := self.settings.broker_url) else None

    @contextmanager
    def snapshot(self, id_prefix: str) -> Iterator[tuple[LedgerSession, State]]:
        """Open one mission in a read-only transaction."""
        with self.ledger().transaction(snapshot=True) as session:
            yield session, unit_of_work.read_state(session, queries.resolve(session, id_prefix))

    @contextmanager
    def locked(
        self, mission_id: str, plan_files: dict[Blob, Path] | None = None
    ) -> Iterator[tuple[LedgerSession, State]]:
        """Lock a mission, commit the caller's changes and notify the fleet. A new plan's files are stored first."""
        ledger = self.ledger(for_work=plan_files is not None)
        with ledger.transaction() as session:
            ledger.artifacts.put(session, {mission_id: plan_files or {}})
            with unit_of_work.lock_state(session, mission_id) as state:
                yield session, state
        self.notify_fleet(state)

    def plans_wait(self, session: LedgerSession) -> bool:
        """Whether the fleet's policy, or this process's own, has every untrusted plan approved."""
        return plans_wait(membership.members(session), Config.load(self.settings.config).policy)

    def notify_fleet(self, state: State) -> None:
        """Send the messages that a committed change made due."""
        if state.mission.outcome:
            return
        if self._home:
            control.wake(self._home, verify=any(each.status == "reported" for each in state.attempt_rows.values()))
        elif self.broker:
            self.broker.deliver(state)
            self.broker.request_dispatch()

    def close(self) -> None:
        self._ledger.close()
        if broker := self.__dict__.pop("broker", None):
            broker.close()
        self._stack = None
