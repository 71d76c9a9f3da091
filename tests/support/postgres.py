"""The Postgres server that fleets share, on which each test gets a database of its own."""

import secrets
import shutil
from contextlib import closing, contextmanager, suppress

import psutil
import psycopg

from mission.ledger import privileges, schema_version
from mission.ledger.connection import Ledger
from mission.local.servers import Postgres

STOP_SECONDS = 30


def make_cluster(home):
    """Run initdb in `home`, for `copy_cluster` to copy."""
    home.make()
    _stop(Postgres(home), home)
    # Only a power cut loses what isn't synced. A server that a test kills loses nothing by it.
    with (home.data / "postgresql.conf").open("a") as settings:
        settings.write("fsync = off\n")


def copy_cluster(source, target):
    """Give the home `target` an empty cluster, in a tenth of the time that initdb takes."""
    target.root.mkdir(mode=0o700, exist_ok=True)
    shutil.copytree(source.data, target.data)


def _stop(server, home):
    server.ask_to_stop()
    server.stop(STOP_SECONDS)
    shutil.rmtree(home.sockets, ignore_errors=True)


class PostgresServer:
    def __init__(self, home):
        home.make()
        self.home, self._server = home, Postgres(home)
        self._execute("CREATE DATABASE migrated")
        with closing(Ledger(self.url("migrated"))) as ledger:
            schema_version.migrate(ledger)
            privileges.install(ledger, dict.fromkeys(privileges.EVENTS, "unused"))

    def url(self, database, user="postgres"):
        return self.home.database_url(user).replace("/postgres?", f"/{database}?")

    @contextmanager
    def new_database(self):
        """Yield the name of a database that holds an empty ledger."""
        name = f"test_{secrets.token_hex(4)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE migrated")
        yield name
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def away(self, database):
        """Drop every connection to one database, and refuse new ones."""
        self._execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        self._execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{database}'")
        try:
            yield
        finally:
            self._execute(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")

    def crash_and_restart(self):
        first = psutil.Process(self._server.process.pid)
        for process in [first, *first.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._server.stop(5)
        self._server = Postgres(self.home)

    def close(self):
        _stop(self._server, self.home)

    def _execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)
