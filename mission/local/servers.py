"""The local stack's Postgres and Redis. They listen only on sockets in a private folder."""

import fcntl
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mission.errors import Unavailable
from mission.local import programs, reserve
from mission.local.child import Child, Command
from mission.local.home import Home
from mission.local.not_root import NOBODY
from mission.system.namespaces import bubblewrap_fault

LOCK_WAIT_SECONDS = 30
# Without the user's PGDATA, PGPORT and the like, which are meant for another server.
ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C"}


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
