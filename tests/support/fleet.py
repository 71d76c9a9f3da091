"""A fleet whose roles and servers a test starts, freezes and kills one by one."""

import shutil
import signal
import subprocess
from contextlib import suppress
from functools import cache, partial
from unittest import mock

import psutil
import psycopg
import redis

from mission.cli.main import application
from mission.local.home import Home
from mission.local.servers import Redis
from mission.system.linux import die_with_parent
from tests.support.forking import ForkedProcess
from tests.support.paths import MISSION, PLUGINS
from tests.support.project import Project
from tests.support.waiting import eventually

# Unless a test asks for more. Each slot is a process that has to start, and to open its own connections.
WORKER_SLOTS = 2


@cache
def role_command(*arguments):
    """The module, and its arguments, that `mission ARGUMENTS` replaces itself with to become a role."""
    with mock.patch("os.execv") as execv:
        application()(arguments, standalone_mode=False)
    _, command = execv.call_args.args
    module, *rest = command[command.index("-m") + 1 :]
    return module, rest


class RoleProcess:
    """A process that runs until the test ends, with its output in the file `log`."""

    def __init__(self, process, log):
        self.process, self.log = process, log

    def tree(self):
        with suppress(psutil.NoSuchProcess):
            if self.process.poll() is None:
                own = psutil.Process(self.process.pid)
                return [own, *own.children(recursive=True)]
        return []

    def signal_all(self, number):
        for process in self.tree():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()


class Fleet(Project):
    """A ledger and a broker of its own, and roles that are each started by the real command as their database role."""

    def __init__(self, folder, postgres, database, lease_seconds=3):
        self._postgres, self._database = postgres, database
        self.redis_home = Home(folder / "broker")
        self.redis_home.make()
        self.redis = Redis(self.redis_home)
        self.roles, self._connections = [], {}
        super().__init__(
            folder / "project",
            MISSION_DATABASE_URL=self.url("mission_operator"),
            MISSION_BROKER_URL=self.redis_home.broker_url,
            MISSION_HOME=folder / "home",
            MISSION_PLUGINS=PLUGINS,
            MISSION_LEASE_SECONDS=lease_seconds,
        )

    def without_ledger(self):
        return self._postgres.away(self._database)

    def url(self, user="postgres"):
        return self._postgres.url(self._database, user)

    def sql(self, statement, *parameters, user="postgres"):
        cursor = self._connection(self.url(user)).execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else cursor.rowcount

    def _connection(self, url):
        """Return the last connection to `url` if it still works. Tests poll, and Postgres forks for each new one."""
        with suppress(KeyError, psycopg.OperationalError):
            return self._connections[url].execute("").connection
        self._connections[url] = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        return self._connections[url]

    @property
    def redis_client(self):
        return redis.Redis(unix_socket_path=str(self.redis_home.sockets / "redis.sock"))

    def send(self, name, queue, *arguments):
        """Send a message, as any Celery program would."""
        self.client._service._backend.broker.app.send_task(f"mission.{name}", arguments, queue=queue)

    def launch(self, name, *arguments, prefix=(), preexec_fn=None, **variables):
        """Start `mission NAME ARGUMENTS` without waiting for it. `prefix` is a command to run it under."""
        env = self.env | {"MISSION_DATABASE_URL": self.url(f"mission_{name}")}
        env |= {key: str(value) for key, value in variables.items()}
        words = [name, *map(str, arguments)]
        if name == "worker" and "--concurrency" not in words:
            words += ["--concurrency", str(WORKER_SLOTS)]
        if prefix or not self.forks:
            return self.launch_program(name, [*prefix, MISSION, *words], env)
        return self._keep(name, partial(ForkedProcess, *role_command(*words), env=env, preexec_fn=preexec_fn))

    def launch_command(self, name, arguments, env):
        """Fork any `mission` command with just these variables, to be killed with the fleet."""
        return self._keep(name, partial(ForkedProcess, "mission", arguments, env=env))

    def launch_program(self, name, command, env=None):
        """Start any program, to be killed with the fleet."""
        return self._keep(name, partial(subprocess.Popen, command, env=env or self.env, preexec_fn=die_with_parent))

    def _keep(self, name, start):
        log = self.folder.parent / f"{name}-{len(self.roles)}.log"
        with log.open("wb") as output:
            self.roles.append(RoleProcess(start(cwd=log.parent, stdout=output.fileno(), stderr=output.fileno()), log))
        return self.roles[-1]

    def wait_until_registered(self, *roles):
        def known(role):
            assert role.process.poll() is None, role.log.read_text()
            return self.sql("SELECT id FROM mission.members WHERE id LIKE %s", f"%-{role.process.pid}-%")

        for role in roles:
            role.name = eventually(lambda role=role: known(role))[0][0]
        return roles

    def start(self, name, *arguments, **variables):
        return self.wait_until_registered(self.launch(name, *arguments, **variables))[0]

    def start_all(self, *worker_arguments, **variables):
        return self.wait_until_registered(
            self.launch("scheduler", **variables),
            self.launch("verifier", **variables),
            self.launch("worker", *worker_arguments, **variables),
        )

    def restart_redis(self):
        self.redis.stop(0)
        self.redis = Redis(self.redis_home)

    def close(self):
        super().close()
        for role in self.roles:
            role.kill()
        for connection in self._connections.values():
            connection.close()
        self.redis.stop(0)
        shutil.rmtree(self.redis_home.sockets, ignore_errors=True)
