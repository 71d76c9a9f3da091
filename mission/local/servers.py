"""Starts the local stack's processes, and restarts any that dies.

Postgres and Redis listen only on sockets in a private folder.
"""

import fcntl
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mission.domain.fleet import Contract
from mission.errors import MissionError, Refused, Unavailable
from mission.ledger import membership, privileges, queries, schedules, scheduling, schema_version
from mission.ledger.connection import Ledger
from mission.local import programs, reserve
from mission.local.control import Launch
from mission.local.home import Home
from mission.local.not_root import NOBODY
from mission.local.ownership import Ownership
from mission.system.linux import die_with_parent
from mission.system.namespaces import bubblewrap_fault
from mission.system.role_processes import command as role_command
from mission.system.web_address import LOOPBACK, listen, token_and_link

START_SECONDS = 120
LARGEST_LOG_BYTES = 16 * 2**20
LOCK_WAIT_SECONDS = 30
# Without the user's PGDATA, PGPORT and the like, which are meant for another server.
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}
ROLES = ("worker", "verifier", "scheduler")
DRAIN_SECONDS = 5
SERVER_STOP_SECONDS = 60
RESTART_SECONDS = 2

Command = Sequence[str | Path]


class Child:
    """A process with a log file. It dies with the supervisor, however that ends."""

    def __init__(
        self, name: str, command: Command, log: Path, environment: Mapping[str, str], inherit: Sequence[int] = ()
    ) -> None:
        self.name, self._log = name, log
        self._popen = partial(subprocess.Popen[bytes], command, env=environment, pass_fds=inherit)
        self.start()

    def start(self) -> None:
        with suppress(FileExistsError):
            self._log.parent.mkdir(0o700)
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            self.process = self._popen(stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=die_with_parent)
        self.started_at = time.monotonic()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def wait_until(self, ready: Callable[[], object]) -> None:
        while not ready():
            if not self.alive or time.monotonic() > self.started_at + START_SECONDS:
                self.stop(0)
                raise self.failure()
            time.sleep(0.02)

    def failure(self) -> MissionError:
        output = self._log.read_bytes()[self._log_start :].decode(errors="replace").strip()
        if self.process.returncode == 2 and "mission: " in output:
            return Refused(output.rpartition("mission: ")[2])
        return Unavailable(f"{self.name} did not start; {self._log} ends:\n{output[-800:]}")

    def rotate_log(self) -> None:
        """Rotate a large log, keeping one older file. The process appends, so it goes on in the emptied one."""
        if self._log.exists() and self._log.stat().st_size > LARGEST_LOG_BYTES:
            with suppress(OSError):
                shutil.copyfile(self._log, self._log.with_suffix(".old"))
            os.truncate(self._log, 0)
            self._log_start = 0

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)

    def stop(self, grace_seconds: float) -> None:
        try:
            self.process.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def as_user(command: Command) -> Command:
    """For root, wrap a command so that it takes itself for nobody, as Postgres refuses root. The files stay root's."""
    if os.getuid():
        return command
    if not (bwrap := programs.find("bwrap")) or bubblewrap_fault(bwrap):
        return [sys.executable, "-P", "-m", "mission.local.not_root", *command]
    user = ["--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY)]
    return [bwrap, *user, "--dev-bind", "/", "/", "--die-with-parent", *command]


class Server(Child):
    # It can't work once any of these is gone, as after a cleaning of /tmp or of the user's cache.
    needs: Sequence[Path]

    @property
    def is_usable(self) -> bool:
        return self.alive and all(path.exists() for path in self.needs)


class Postgres(Server):
    def __init__(self, home: Home) -> None:
        program = programs.ensure("postgres", home.postgres_major())
        # It loads parts of its installation as it goes.
        self.needs = [program, home.sockets / ".s.PGSQL.5432"]
        self._pid_file = home.data / "postmaster.pid"
        # Every process of the server inherits this lock. Once it is free, none is left, and a pid file is stale.
        with (home.root / "postgres.lock").open("w") as lock:
            _acquire(lock.fileno(), home)
            if home.postgres_major() is None:
                _initialise(program, home, lock.fileno())
            for stale in (self._pid_file, home.sockets / ".s.PGSQL.5432.lock"):
                stale.unlink(missing_ok=True)
            connections = 100 + 6 * (os.cpu_count() or 1)
            options = ["-k", str(home.sockets), "-p", "5432", "-c", "listen_addresses=", "-N", str(connections)]
            options += ["-c", f"max_wal_size={reserve.wal_megabytes(home)}MB", "-c", "min_wal_size=32MB"]
            # The log holds about twice this much time's writes. The default is 5 minutes.
            options += ["-c", "checkpoint_timeout=1min"]
            command = as_user([program, "-D", home.data, *options])
            super().__init__("Postgres", command, home.log("postgres"), ENVIRONMENT, [lock.fileno()])
        self.wait_until(lambda: "ready" in (line.strip() for line in self._pid_lines()[7:]))
        # Read now, as the file may later be another server's.
        self._server_pid = int(self._pid_lines()[0])

    def _pid_lines(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self._pid_file.read_text(errors="replace").splitlines()
        return []

    def ask_to_stop(self) -> None:
        # To the server itself, as its wrapper passes no signal on. SIGINT doesn't wait for clients to leave.
        with suppress(ProcessLookupError):
            if self.alive:
                os.kill(self._server_pid, signal.SIGINT)


def _acquire(lock: int, home: Home) -> None:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise Unavailable(f"an earlier Postgres still has {home.data} open; end it, and try again")


def _initialise(program: Path, home: Home, lock: int) -> None:
    """Run initdb in a temporary folder and rename it, so that an interrupted first start leaves no partial data."""
    draft = home.data.with_name("postgres.new")
    shutil.rmtree(draft, ignore_errors=True)
    options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]
    command = as_user([program.with_name("initdb"), "-D", draft, *options])
    initdb = Child("initdb", command, home.log("postgres"), ENVIRONMENT, [lock])
    if initdb.process.wait():
        raise initdb.failure()
    draft.rename(home.data)


class Redis(Server):
    def __init__(self, home: Home) -> None:
        address = home.sockets / "redis.sock"
        self.needs = [address]
        address.unlink(missing_ok=True)
        # Nothing is saved: the ledger can send every message again.
        options = ["--port", "0", "--unixsocket", str(address), "--save", "", "--dir", str(home.sockets), "--hz", "2"]
        super().__init__("Redis", [programs.ensure("redis-server"), *options], home.log("redis"), ENVIRONMENT)
        self.wait_until(lambda: accepts_connections(str(address)))


def accepts_connections(address: str | tuple[str, int]) -> bool:
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
        return probe.connect_ex(address) == 0


class Stack:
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
            reserve.tend(self._home)
            if not (isinstance(running := self._servers.get(name), Server) and running.is_usable):
                if running:
                    running.stop(0)
                self._servers[name] = server(self._home)
                self._owned.claim(self._home.data)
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
            _stop({name: child}, DRAIN_SECONDS)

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
        _stop(self._roles, DRAIN_SECONDS)

    def stop(self) -> None:
        if not self.is_displaced:
            self.stop_roles()
        self._ledger.close()
        if not self.is_displaced:
            _stop(self._servers, SERVER_STOP_SECONDS)
        # Asked to stop, a server would delete the socket at its path, which may be a new stack's.
        for child in (self._roles | self._servers).values():
            child.stop(0)


def _agent_role(name: str) -> str:
    return f"agent-{name}"


def _stop(children: dict[str, Child], grace_seconds: float) -> None:
    deadline = time.monotonic() + grace_seconds
    for child in children.values():
        child.ask_to_stop()
    for child in children.values():
        child.stop(max(deadline - time.monotonic(), 0))
    children.clear()
