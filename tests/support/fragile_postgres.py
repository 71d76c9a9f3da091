"""A Postgres of a test's own, which can fail over, turn read-only, run out of room and have its clock moved."""

import os
import shutil
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

from mission.ledger import privileges, schema_version
from mission.ledger.connection import Ledger
from mission.local import programs
from mission.local.home import Home
from mission.local.servers import ENVIRONMENT, as_user
from tests.support.fleet import RoleProcess
from tests.support.waiting import eventually

FAKETIME = "faketime/libfaketime.so.1"
PORTS = (5432, 5433)
SETTINGS = "shared_buffers = 32MB\nmin_wal_size = 32MB\nmax_wal_size = 48MB\n"


def _faketime():
    if not (found := [*Path("/usr").glob(f"lib*/{FAKETIME}"), *Path("/usr/lib").glob(f"*/{FAKETIME}")]):
        assert not os.environ.get("REQUIRE_EXTRAS"), "libfaketime is missing"
        pytest.skip("libfaketime is not installed; .ci/run installs it")
    return found[0]


class FragilePostgres:
    """It runs on `host`, at one of two ports. Only its own processes see its clock."""

    def __init__(self, host, folder, empty_cluster):
        self._host, self._home, self._program = host, Home(folder), programs.ensure("postgres")
        self._home.make()
        self.sockets = self._home.sockets
        self._clock, self._ahead_seconds = folder / "clock", 0
        self._faked = [f"LD_PRELOAD={_faketime()}", f"FAKETIME_TIMESTAMP_FILE={self._clock}", "FAKETIME_NO_CACHE=1"]
        self._faked += ["FAKETIME_DONT_FAKE_MONOTONIC=1", "FAKETIME_DISABLE_SHM=1", "NO_FAKE_STAT=1"]
        self.move_clock(0)
        self.port = PORTS[0]
        shutil.copytree(empty_cluster.data, data := host.disk.path / str(self.port))
        with (data / "postgresql.conf").open("a") as settings, (data / "pg_hba.conf").open("a") as access:
            settings.write(f"{SETTINGS}listen_addresses = '{'*' if host.network else ''}'\n")
            access.write("host all all 10.99.0.0/16 trust\n")
        self.server = self._start(self.port)
        self._wait_for(self.port, "SELECT 1")
        with closing(Ledger(self.url())) as ledger:
            schema_version.migrate(ledger)
            privileges.install(ledger, dict.fromkeys(privileges.EVENTS, "unused"))

    def url(self, database="postgres", user="postgres", address=None):
        """Name both ports, as an operator would name a primary and its replica."""
        address = address or self._home.sockets
        return f"postgresql://{user}@/{database}?host={address},{address}&port={PORTS[0]},{PORTS[1]}"

    def move_clock(self, seconds):
        self._ahead_seconds += seconds
        (draft := self._clock.with_suffix(".new")).write_text(f"{self._ahead_seconds:+d}\n")
        draft.replace(self._clock)

    def set_read_only(self, read_only):
        self._set("default_transaction_read_only", "on" if read_only else "off")

    def revive(self):
        """Start the server if it has ended, as it does when its log has no room."""
        if self.server.process.poll() is not None:
            self.server = self._start(self.port)

    def crash(self):
        self.server.kill()
        self.revive()

    def fail_over(self, meanwhile):
        """Make a synchronous replica, kill the primary, call `meanwhile`, and promote the replica."""
        old, new = self.port, next(port for port in PORTS if port != self.port)
        self._wait_for(old, "SELECT 1")
        shutil.rmtree(self._host.disk.path / str(new), ignore_errors=True)
        source = ["-h", self._home.sockets, "-p", str(old), "-U", "postgres"]
        copy = [self._program.with_name("pg_basebackup"), *source, "-D", self._host.folder / str(new), "-RN", "-cfast"]
        subprocess.run([*copy, "--no-manifest"], check=True, env=ENVIRONMENT, preexec_fn=self._host.enter)
        replica = self._start(new)
        self._wait_for(old, "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'")
        self._set("synchronous_standby_names", "*")
        self._wait_for(old, "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
        # What was committed before that has to have reached the replica too.
        ((written,),) = self._sql(old, "SELECT pg_current_wal_flush_lsn()")
        self._wait_for(new, f"SELECT 1 WHERE pg_last_wal_receive_lsn() >= '{written}'")
        self.server.kill()
        self.server, self.port = replica, new
        meanwhile()
        self._sql(new, "SELECT pg_promote()")
        shutil.rmtree(self._host.disk.path / str(old))

    def close(self):
        self.server.kill()
        shutil.rmtree(self._home.sockets, ignore_errors=True)

    def _start(self, port):
        for stale in (self._host.disk.path / f"{port}/postmaster.pid", self._home.sockets / f".s.PGSQL.{port}.lock"):
            stale.unlink(missing_ok=True)
        options = ["-D", self._host.folder / str(port), "-k", self._home.sockets, "-p", str(port)]
        command = as_user(["/usr/bin/env", *self._faked, self._program, *options])
        with (log := self._home.log("postgres")).open("ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return RoleProcess(subprocess.Popen(command, env=ENVIRONMENT, preexec_fn=self._host.enter, **streams), log)

    def _set(self, name, value):
        self._wait_for(self.port, "SELECT 1")
        self._sql(self.port, f"ALTER SYSTEM SET {name} = '{value}'")
        self._sql(self.port, "SELECT pg_reload_conf()")

    def _wait_for(self, port, query):
        def answer():
            self.revive()
            with suppress(psycopg.OperationalError):
                return self._sql(port, query)

        eventually(answer)

    def _sql(self, port, statement):
        with psycopg.connect(host=str(self._home.sockets), port=port, user="postgres", autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None
