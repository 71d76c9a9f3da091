"""Real servers and real processes for the tests."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import httpx2
import psutil
import psycopg
import pytest
import redis

from mission import Client
from mission.local.home import Home
from mission.local.servers import Redis
from mission.system.linux import die_with_parent

ROOT = Path(__file__).parent.parent
MISSION = str(Path(sys.executable).with_name("mission"))
PLUGINS = str(ROOT / "tests" / "sample_plugins.py")
# Only ever reached by a test that is failing.
PATIENCE_SECONDS = 90
OTHER_DOERS = {"uses", "model", "fetch", "inspect", "http"}


def eventually(condition, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def extra(program):
    """A program that CI installs and `make test` can do without."""
    if not (path := shutil.which(program)):
        assert not os.environ.get("REQUIRE_EXTRAS"), f"{program} is missing"
        pytest.skip(f"{program} is not installed; .ci/run installs it")
    return path


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def marker():
    """An argument for `sleep` that no other process has."""
    return f"600.{secrets.randbelow(10**9)}"


def sleepers(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", mark]]


def simple(run="echo ok > out.txt", checks=({"contains": "ok"},), top=None, **task):
    """A mission of one task, `work`, and one deliverable, `result`."""
    return {
        "objective": "a test",
        "deliverables": {"result": {"file": "out.txt", "checks": list(checks)}},
        "tasks": {"work": {**({} if task.keys() & OTHER_DOERS else {"run": run}), "outputs": ["out.txt"], **task}},
        **(top or {}),
    }


def graph(tasks, top=None):
    """A mission in which each task writes a file of its own name, and each is a deliverable."""
    return {
        "objective": "a test",
        "deliverables": {name: {"file": name, "checks": [{"matches": "."}]} for name in tasks},
        "tasks": {name: {"outputs": [name], **task} for name, task in tasks.items()},
        **(top or {}),
    }


def against(status, task="work"):
    """The label, result and output of the first evidence against a task."""
    return next((item.label, item.result, item.output) for item in status.tasks[task].evidence if item.against)


class Project:
    """A user's folder and shell."""

    def __init__(self, folder, **variables):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MISSION_")}
        self.env |= {name: str(value) for name, value in variables.items()}
        self._client = None

    @property
    def client(self):
        if self._client is None:
            with mock.patch.dict(os.environ, self.env, clear=True):
                self._client = Client()
        return self._client

    def close(self):
        if self._client:
            self._client.close()

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            content = json.dumps(content, indent=1) if isinstance(content, dict) else content
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def file(self, mission, files=None):
        self.write({"mission.yaml": mission, **(files or {})})
        return self.folder / "mission.yaml"

    def submit(self, mission, files=None):
        return self.client.submit(self.file(mission, files))

    def wait(self, mission_id):
        return self.client.wait(mission_id, PATIENCE_SECONDS)

    def run(self, mission, files=None):
        return self.wait(self.submit(mission, files))

    def ended(self, mission_id):
        eventually(lambda: self.client.status(mission_id).outcome)
        return self.client.status(mission_id)

    def reaches(self, mission_id, state, task="work"):
        eventually(lambda: self.client.status(mission_id).tasks[task].status == state)

    def events(self, mission_id, kind, task=None):
        found = (event for event in self.client.events(mission_id) if event["type"] == f"mission/{kind}")
        return [event for event in found if task in (None, event.get("task"))]

    def output(self, mission_id, path="out.txt", task=None):
        self.client.result(mission_id, self.folder / "results", task)
        return (self.folder / "results" / path).read_text()

    def cli(self, *arguments, code=0, **variables):
        done = subprocess.run(
            [MISSION, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=PATIENCE_SECONDS,
        )
        assert code in (None, done.returncode), f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([MISSION, *map(str, arguments)], cwd=self.folder, env=self.env, **defaults | options)


class Modelled(Project):
    """A project whose model is a scripted server. Its shell is bare, so no real provider's key or address gets in."""

    def __init__(self, folder, model, **variables):
        super().__init__(folder)
        self.model = model
        self.env = model.environment | {name: str(value) for name, value in variables.items()}


class Web(httpx2.Client):
    """`mission web`, and a client that has its token."""

    def __init__(self, project):
        self.project, self.process = project, project.spawn("web", "--port", 0, preexec_fn=die_with_parent)
        self.link = self.process.stdout.readline().split()[-1]
        self.url, _, self.token = self.link.partition("/?token=")
        super().__init__(base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, timeout=PATIENCE_SECONDS)

    def bare(self, method, path, **options):
        """With no token, and no cookie from before."""
        return self.send(httpx2.Request(method, self.url + path, **options))

    def __exit__(self, *error):
        super().__exit__(*error)
        self.process.terminate()
        assert "Traceback" not in (said := self.process.communicate()[1]), said


class Role:
    def __init__(self, command, env, log):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                command, env=env, cwd=log.parent, stdout=output, stderr=output, preexec_fn=die_with_parent
            )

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

    def __init__(self, folder, postgres_home, database, lease_seconds=3):
        self._postgres_home, self._database = postgres_home, database
        self.redis_home = Home(folder / "broker")
        self.redis_home.make()
        self.redis = Redis(self.redis_home)
        self.roles = []
        super().__init__(
            folder / "project",
            MISSION_DATABASE_URL=self.url("mission_operator"),
            MISSION_BROKER_URL=self.redis_home.broker_url,
            MISSION_HOME=folder / "home",
            MISSION_PLUGINS=PLUGINS,
            MISSION_LEASE_SECONDS=lease_seconds,
        )

    def url(self, user="postgres"):
        return self._postgres_home.database_url(user).replace("/postgres?", f"/{self._database}?")

    def sql(self, statement, *parameters, user="postgres"):
        with psycopg.connect(self.url(user), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else cursor.rowcount

    @property
    def queues(self):
        return redis.Redis(unix_socket_path=str(self.redis_home.sockets / "redis.sock"))

    def send(self, name, queue, *arguments):
        """A message, as any Celery program would send it."""
        self.client._session.broker.app.send_task(f"mission.{name}", arguments, queue=queue)

    def launch(self, name, *arguments, prefix=(), **variables):
        env = self.env | {"MISSION_DATABASE_URL": self.url(f"mission_{name}")}
        env |= {key: str(value) for key, value in variables.items()}
        log = self.folder.parent / f"{name}-{len(self.roles)}.log"
        self.roles.append(Role([*prefix, MISSION, name, *map(str, arguments)], env, log))
        return self.roles[-1]

    def registered(self, *roles):
        def known(role):
            assert role.process.poll() is None, role.log.read_text()
            return self.sql("SELECT id FROM mission.members WHERE id LIKE %s", f"%-{role.process.pid}-%")

        for role in roles:
            role.name = eventually(lambda role=role: known(role))[0][0]
        return roles

    def start(self, name, *arguments, **variables):
        return self.registered(self.launch(name, *arguments, **variables))[0]

    def start_all(self, *worker_arguments, **variables):
        return self.registered(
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
        self.redis.stop(0)
        shutil.rmtree(self.redis_home.sockets, ignore_errors=True)
