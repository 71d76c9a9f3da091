"""Using Mission as a user does: from a folder, by the command or the Python client."""

import json
import os
import subprocess
from unittest import mock

from mission import Client
from mission.system.linux import die_with_parent
from tests.support.forking import ForkedProcess
from tests.support.paths import MISSION
from tests.support.sandboxes import SANDBOX
from tests.support.waiting import TIMEOUT_SECONDS, eventually


class Project:
    """A user's folder and shell."""

    # A test sets this to False to run each command and role by the real executable, which takes seconds each time.
    forks = True
    # What each command's process calls before it starts.
    preexec_fn = staticmethod(die_with_parent)

    def __init__(self, folder, **variables):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MISSION_")}
        self.env |= {"MISSION_SANDBOX": SANDBOX} if SANDBOX else {}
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

    def submit(self, mission, files=None, **options):
        return self.client.submit(self.file(mission, files), **options)

    def wait(self, mission_id):
        return self.client.wait(mission_id, TIMEOUT_SECONDS)

    def run(self, mission, files=None, **options):
        return self.wait(self.submit(mission, files, **options))

    def wait_for_outcome(self, mission_id):
        eventually(lambda: self.client.status(mission_id).outcome)
        return self.client.status(mission_id)

    def wait_for_task(self, mission_id, state, task="work"):
        eventually(lambda: self.client.status(mission_id).tasks[task].status == state)

    def events(self, mission_id, kind, task=None):
        found = (event for event in self.client.events(mission_id) if event["type"] == f"mission/{kind}")
        return [event for event in found if task in (None, event.get("task"))]

    def output(self, mission_id, path="out.txt", task=None):
        self.client.result(mission_id, self.folder / "results", task)
        return (self.folder / "results" / path).read_text()

    def cli(self, *arguments, code=0, **variables):
        """Run a `mission` command to its end, and require its exit code unless `code` is None."""
        process = self.spawn(*arguments, env=self.env | variables, errors="surrogateescape")
        try:
            printed = process.communicate(timeout=TIMEOUT_SECONDS)
        finally:
            process.kill()
        done = subprocess.CompletedProcess(arguments, process.returncode, *printed)
        assert code in (None, done.returncode), f"exit code {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def python(self, file, *arguments):
        """Run a Python program in a forked process, require that it succeeds, and return what it printed."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = ForkedProcess(file, arguments, cwd=self.folder, env=self.env, **streams)
        printed, errors = process.communicate(timeout=3 * TIMEOUT_SECONDS)
        assert process.returncode == 0, errors
        return printed

    def spawn(self, *arguments, **options):
        """Start a `mission` command. `options` may name its `env`, and its streams as `subprocess.Popen` takes them."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.folder, "env": self.env, "preexec_fn": self.preexec_fn, **streams, **options}
        if self.forks:
            return ForkedProcess("mission", arguments, **options)
        return subprocess.Popen([MISSION, *map(str, arguments)], text=True, **options)


class ModelProject(Project):
    """A project whose model is a scripted server. Its shell is bare, so no real provider's key or address gets in."""

    def __init__(self, folder, model, **variables):
        super().__init__(folder)
        self.model = model
        self.env = model.environment | {name: str(value) for name, value in variables.items()}
