"""Starts the local stack's processes, and restarts any that dies."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING

from mission.domain.fleet import Contract
from mission.errors import MissionError, Unavailable
from mission.ledger import membership, privileges, queries, schedules, scheduling, schema_version
from mission.ledger.connection import Ledger
from mission.ledger.object_stores import HOME_FOLDER
from mission.local import reserve
from mission.local.child import Child, stop_all
from mission.local.control import Launch
from mission.local.home import Home
from mission.local.ownership import Ownership
from mission.local.servers import Postgres, Redis, Server, accepts_connections
from mission.system.role_processes import command as role_command
from mission.system.web_address import LOOPBACK, listen, token_and_link

if TYPE_CHECKING:
    from mission.broker import Broker

ROLES = ("worker", "verifier", "scheduler")
DRAIN_SECONDS = 5
SERVER_STOP_SECONDS = 60
RESTART_SECONDS = 2


class Stack:
    """The servers, the roles, a worker for each agent that was asked for, and the dashboard."""

    def __init__(self, home: Home, owned: Ownership) -> None:
        self._home, self._owned = home, owned
        self._ledger = Ledger(home.database_url("postgres"))
        self._servers: dict[str, Child] = {}
        self._roles: dict[str, Child] = {}
        # The fingerprint of each agent that has a worker of its own among the roles.
        self._agents: dict[str, str] = {}
        self.migrated = False
        self.launch: Launch | None = None
        self.dashboard: str | None = None

    @property
    def pids(self) -> dict[str, int]:
        return {name: child.process.pid for name, child in (self._servers | self._roles).items() if child.alive}

    @property
    def is_displaced(self) -> bool:
        """Whether the home's path no longer leads to this stack's files. It must then touch nothing there."""
        return self._owned.has_lost(self._home.lock, self._home.data)

    def start_servers(self) -> None:
        for name, server in (("postgres", Postgres), ("redis", Redis)):
            if self.is_displaced:
                raise Unavailable(f"{self._home.root} was deleted, moved or replaced; try again")
            reserve.adjust(self._home)
            if not (isinstance(running := self._servers.get(name), Server) and running.is_usable):
                if running:
                    running.stop(0)
                self._servers[name] = server(self._home)
                self._owned.claim(self._home.data)
        # The disk may be full, and the stack has to start for a prune even so.
        with suppress(OSError):
            (self._home.root / HOME_FOLDER).mkdir(0o700)
        if not self.migrated:
            schema_version.migrate(self._ledger)
            # The socket's folder controls access, and no password is asked for. Having one is what lets a role log in.
            privileges.install(self._ledger, {role: secrets.token_hex() for role in privileges.EVENTS})
            self.migrated = True

    def start_roles(self, launch: Launch) -> None:
        self.stop_roles()
        with self._ledger.transaction() as session:
            membership.reset_fleet(session)
        try:
            # With work to resume the scheduler comes last, or it would block that work for want of a worker.
            for group in (ROLES[:-1], ROLES[-1:]) if self.busy() else (ROLES,):
                for role in group:
                    command = role_command(role, launch.python, pool="default", local=True)
                    environment = self._environment(role, launch)
                    self._roles[role] = Child(f"the {role}", command, self._home.log(role), environment)
                for role in group:
                    self._roles[role].wait_until(partial(self._registered, role))
        except MissionError:
            self.stop_roles()
            raise
        self.launch = launch

    def wake(self, verify: bool) -> None:
        if verify:
            self._broker.wake_verifier()
        self._broker.request_dispatch()

    @cached_property
    def _broker(self) -> "Broker":
        # A stack that is started only to be read has no use for Celery.
        from mission.broker import Broker

        return Broker(self._home.broker_url)

    def start_agents(self, launches: Mapping[str, Launch]) -> list[str]:
        """Start a worker for each agent that the pool lacks. Return those that are at work with other settings."""
        pool, kept, started = self._contract("worker"), [], []
        for name, launch in launches.items():
            role = _agent_role(name)
            if (pool and name in pool.agents) or self._agents.get(name) == launch.fingerprint:
                continue
            if self._is_at_work(role):
                kept.append(name)
                continue
            self._stop_agent(name)
            command = role_command("worker", launch.python, pool="default", local=True, only_agent=name)
            environment = self._environment("worker", launch)
            self._roles[role] = Child(f"the agent `{name}`", command, self._home.log(role[:50]), environment)
            started.append(name)
        try:
            for name in started:
                self._roles[_agent_role(name)].wait_until(partial(self._contract, _agent_role(name)))
                self._agents[name] = launches[name].fingerprint
        except MissionError:
            for name in {*started} - self._agents.keys():
                self._stop_agent(name)
            raise
        return kept

    def _stop_agent(self, name: str) -> None:
        self._agents.pop(name, None)
        if child := self._roles.pop(_agent_role(name), None):
            stop_all({name: child}, DRAIN_SECONDS)

    def _contract(self, role: str) -> Contract | None:
        """Return what one of the stack's workers offers, once its present process has registered."""
        if role not in self._roles:
            return None
        start = f"worker-{self._roles[role].process.pid}-"
        with self._ledger.transaction() as session:
            return next((each.contract for each in membership.members(session) if each.id.startswith(start)), None)

    def _is_at_work(self, role: str) -> bool:
        if (pool := self._contract(role)) is None:
            return False
        with self._ledger.transaction() as session:
            return any(each.queue == pool.queue for each in scheduling.in_flight_attempts(session))

    def _environment(self, role: str, launch: Launch) -> dict[str, str]:
        return launch.environment | {
            "MISSION_HOME": str(self._home.root),
            "MISSION_DATABASE_URL": self._home.database_url(f"mission_{role}"),
            "MISSION_BROKER_URL": self._home.broker_url,
        }

    def start_dashboard(self, launch: Launch) -> None:
        if self.dashboard:
            return
        with listen(LOOPBACK, None) as free:
            port = free.getsockname()[1]
        token, link = token_and_link(LOOPBACK, port, launch.environment.get("MISSION_WEB_TOKEN"))
        environment = self._environment("operator", launch) | {"MISSION_WEB_TOKEN": token}
        command = [launch.python, "-P", "-m", "mission", "web", "--port", str(port)]
        child = Child("the dashboard", command, self._home.log("web"), environment)
        child.wait_until(partial(accepts_connections, (LOOPBACK, port)))
        self._servers["web"], self.dashboard = child, link

    def _registered(self, role: str) -> bool:
        with self._ledger.transaction() as session:
            return any(member.role == role for member in membership.members(session))

    def busy(self) -> bool:
        with self._ledger.transaction() as session:
            return queries.any_active(session)

    def scheduled(self) -> bool:
        with self._ledger.transaction() as session:
            return schedules.any_active(session)

    def unfinished(self) -> bool:
        with self._ledger.transaction() as session:
            return queries.any_unfinished(session)

    def restart_dead(self) -> None:
        self.start_servers()
        for name, child in (self._servers | self._roles).items():
            if (
                name in (*self._roles, "web")
                and not child.alive
                and time.monotonic() > child.started_at + RESTART_SECONDS
            ):
                child.start()
            child.rotate_log()

    def stop_roles(self) -> None:
        self.launch = None
        self._agents.clear()
        stop_all(self._roles, DRAIN_SECONDS)

    def stop(self) -> None:
        if not self.is_displaced:
            self.stop_roles()
        self._ledger.close()
        if not self.is_displaced:
            stop_all(self._servers, SERVER_STOP_SECONDS)
        # Asked to stop, a server would delete the socket at its path, which may be a new stack's.
        for child in (self._roles | self._servers).values():
            child.stop(0)


def _agent_role(name: str) -> str:
    return f"agent-{name}"
