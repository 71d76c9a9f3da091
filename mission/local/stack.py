"""Starts the local stack's processes, and restarts any that dies."""

import secrets
import time
from functools import partial

from mission.errors import MissionError
from mission.ledger import membership, privileges, queries, schema_version
from mission.ledger.connection import Ledger
from mission.local.control import Launch
from mission.local.home import Home
from mission.local.servers import Child, Postgres, Redis, accepts_connections
from mission.system import web_address
from mission.system.role_processes import command as role_command

ROLES = ("worker", "verifier", "scheduler")
DRAIN_SECONDS = 5
SERVER_STOP_SECONDS = 60
RESTART_SECONDS = 2


class Stack:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._ledger = Ledger(home.database_url("postgres"))
        self._servers: dict[str, Child] = {}
        self._roles: dict[str, Child] = {}
        self.migrated = False
        self.launch: Launch | None = None
        self.dashboard: str | None = None

    @property
    def pids(self) -> dict[str, int]:
        return {name: child.process.pid for name, child in (self._servers | self._roles).items() if child.alive}

    def start_servers(self) -> None:
        for name, server in (("postgres", Postgres), ("redis", Redis)):
            if name not in self._servers or not self._servers[name].alive:
                self._servers[name] = server(self._home)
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

    def _environment(self, role: str, launch: Launch) -> dict[str, str]:
        return launch.environment | {
            "MISSION_HOME": str(self._home.root),
            "MISSION_DATABASE_URL": self._home.database_url(f"mission_{role}"),
            "MISSION_BROKER_URL": self._home.broker_url,
        }

    def start_dashboard(self, launch: Launch) -> None:
        if self.dashboard:
            return
        with web_address.listen(web_address.LOOPBACK, None) as free:
            port = free.getsockname()[1]
        given = launch.environment.get("MISSION_WEB_TOKEN")
        token = given or web_address.new_token()
        environment = self._environment("operator", launch) | {"MISSION_WEB_TOKEN": token}
        command = [launch.python, "-P", "-m", "mission", "web", "--port", str(port)]
        child = Child("the dashboard", command, self._home.log("web"), environment)
        child.wait_until(partial(accepts_connections, (web_address.LOOPBACK, port)))
        self._servers["web"] = child
        self.dashboard = web_address.link(web_address.LOOPBACK, port, None if given else token)

    def _registered(self, role: str) -> bool:
        with self._ledger.transaction() as session:
            return any(member.role == role for member in membership.members(session))

    def busy(self) -> bool:
        with self._ledger.transaction() as session:
            return queries.any_active(session)

    def unfinished(self) -> bool:
        with self._ledger.transaction() as session:
            return queries.any_unfinished(session)

    def restart_dead(self) -> None:
        self.start_servers()
        for name, child in (self._servers | self._roles).items():
            if name in (*ROLES, "web") and not child.alive and time.monotonic() > child.started_at + RESTART_SECONDS:
                child.start()
            child.rotate_log()

    def stop_roles(self) -> None:
        self.launch = None
        _stop(self._roles, DRAIN_SECONDS)

    def stop(self) -> None:
        self.stop_roles()
        self._ledger.close()
        _stop(self._servers, SERVER_STOP_SECONDS)


def _stop(children: dict[str, Child], grace_seconds: float) -> None:
    deadline = time.monotonic() + grace_seconds
    for child in children.values():
        child.ask_to_stop()
    for child in children.values():
        child.stop(max(deadline - time.monotonic(), 0))
    children.clear()
