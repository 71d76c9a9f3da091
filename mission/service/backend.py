"""A client's way to the servers: those that the settings name, or else the local stack."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from mission.config.settings import Settings
from mission.errors import Refused, Unavailable
from mission.ledger import queries, schema_version, unit_of_work
from mission.ledger.connection import Ledger
from mission.local import control
from mission.local.home import Home
from mission.rules.state import State

if TYPE_CHECKING:
    from mission.broker import Broker

log = logging.getLogger(__name__)


class Session:
    """It connects when first used, so that a refused file starts nothing."""

    def __init__(self, settings: Settings) -> None:
        if settings.broker_url and not settings.database_url:
            raise Refused("MISSION_BROKER_URL is set and MISSION_DATABASE_URL is not; set both, or neither")
        self.settings = settings
        # For a server, whose callers must not lift the operator's policy because its own variables don't name it.
        self.inherits = False
        self._home = None if settings.database_url else Home(settings.home)
        self._ledger = Ledger(settings.database_url or Home(settings.home).database_url("mission_operator"))
        self._hold: control.Hold | None = None
        self._checked = False
        self._warned: str | None = None
        self._lock = threading.Lock()

    def ledger(self, for_work: bool = False) -> Ledger:
        """`for_work` is for a command that wants tasks run, and so wants the local stack to have its settings."""
        with self._lock:
            if self._home and (for_work or self._hold is None or self._hold.ended()):
                settings = control.as_last_used(self.settings, only_unset=True) if self.inherits else self.settings
                self._hold = control.start(settings, insists=for_work, held=self._hold)
                if self._hold.warning not in (None, self._warned):
                    log.warning("%s", self._hold.warning)
                self._warned = self._hold.warning
            if not self._checked:
                with self._ledger.transaction() as connection:
                    schema_version.require_current(connection)
                self._checked = True
        return self._ledger

    def require_not_stopped(self) -> None:
        if self._hold and self._hold.was_stopped():
            raise Unavailable("the local stack was stopped; the mission goes on when any command starts it again")

    @cached_property
    def broker(self) -> "Broker | None":
        # Celery is slow to import, and a command that only reads has no use for it.
        from mission.broker import Broker

        url = self._home.broker_url if self._home else self.settings.broker_url
        return Broker(url) if url else None

    def resolve(self, prefix: str, for_work: bool = False) -> str:
        with self.ledger(for_work).transaction() as connection:
            return queries.resolve(connection, prefix)

    @contextmanager
    def reading(self, prefix: str) -> Iterator[State]:
        with self.ledger().transaction(snapshot=True) as connection:
            yield unit_of_work.read_state(connection, queries.resolve(connection, prefix))

    @contextmanager
    def changing(self, prefix: str) -> Iterator[State]:
        with unit_of_work.change_mission(self.ledger(), self.resolve(prefix)) as state:
            yield state
        self.tell_fleet(state)

    def tell_fleet(self, state: State) -> None:
        if not state.mission.outcome and self.broker:
            self.broker.deliver(state)
            self.broker.request_dispatch()

    def close(self) -> None:
        self._ledger.close()
        if broker := self.__dict__.pop("broker", None):
            broker.close()
        self._hold = None
